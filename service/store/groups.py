"""A grouped version's groups, coefficients and metrics as plain rows, for users' own SQL.

An update writes only the groups that have changed. Views give each version all of its rows.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
import orjson
from sqlalchemy import Connection, Table, bindparam, func, select
from xxhash import xxh3_64_intdigest

from service.model.groups import Groups
from service.model.report import FIGURES
from service.model.results import MetricColumns, Results, nullable
from service.numerics.arrays import Array
from service.numerics.hashing import uniform_hash
from service.store.backend import Backend
from service.store.lines import OPEN, Place
from service.store.tables import storable, stored_group_coefficients, stored_group_metrics, stored_groups

# Python's objects for this many rows stay in the processor's cache until the driver has read them.
_ROWS_AT_ONCE = 2_000
_IS_OPEN = (
    (stored_groups.c.model == bindparam("name"))
    & (stored_groups.c.line == bindparam("root"))
    & (stored_groups.c.last_version == OPEN)
)
_STORED = select(
    stored_groups.c.group_key,
    stored_groups.c.group_number,
    stored_groups.c.digest,
    func.coalesce(stored_groups.c.test_digest, 0),
).where(_IS_OPEN)
_CLOSE = (
    stored_groups.update()
    .where(_IS_OPEN, stored_groups.c.group_number.in_(bindparam("numbers", expanding=True)))
    .values(last_version=bindparam("last"))
)

StoredGroups = dict[str, Sequence[int]]
"""By key, a group's number and its two digests."""


def read_groups(connection: Connection, name: str, line: int) -> StoredGroups:
    """Of the line's newest version."""
    return {row[0]: row[1:] for row in connection.execute(_STORED, {"name": name, "root": line})}


class GroupRows:
    """The rows that store `groups`, given those of the version before it. A group keeps its number along a line."""

    def __init__(self, groups: Groups, results: Results, before: StoredGroups) -> None:
        self._groups, self._results, self._keys, table = groups, results, _keys(groups), results.coefficients
        starts = table.groups.searchsorted(np.arange(len(groups) + 1))
        self._positions = np.arange(len(table.groups)) - starts[table.groups]
        self._digests = {"digest": _digests(groups, results, self._positions, starts)}
        # An update of a validated fit has no held-out rows. The view then hides them, and its groups stay as they are.
        self.has_test = "test" in results.metrics
        if self.has_test:
            self._digests["test_digest"] = _metric_digests(results.metrics["test"]).view(np.int64)
        self._numbers, self._changed, self._dropped = np.arange(len(groups)), np.ones(len(groups), bool), []
        if before:
            numbers, *digests = np.array(list(map(before.get, self._keys, repeat((-1, 0, 0))))).T
            earlier, is_new = np.array([stored[0] for stored in before.values()]), numbers < 0
            self._numbers = np.where(is_new, earlier.max() + is_new.cumsum(), numbers)
            self._changed = is_new
            for was, now in zip(digests, self._digests.values(), strict=False):
                self._changed = self._changed | (was != now)
            self._dropped = earlier[~np.isin(earlier, numbers[~self._changed])].tolist()

    def insert(self, backend: Backend, connection: Connection, place: Place) -> None:
        def insert(table: Table, owners: Array, rows: Array, columns: dict[str, Array], **constants: object) -> None:
            """Those of `rows` whose group, in `owners`, has changed."""
            # Drivers are slow to bind a null, so an empty column is left out.
            columns = {column: values for column, values in columns.items() if _has_values(values)}
            constants |= {"model": place.model, "version": place.version}
            chosen = np.flatnonzero(rows & self._changed[owners])
            for start in range(0, len(chosen), _ROWS_AT_ONCE):
                some = chosen[start : start + _ROWS_AT_ONCE]
                part = {column: _cells(values[some]) for column, values in columns.items()}
                part["group_number"] = self._numbers[owners[some]].tolist()
                backend.insert_columns(connection, table, part, constants)

        closed = {"name": place.model, "root": place.line, "last": place.before}
        for start in range(0, len(self._dropped), _ROWS_AT_ONCE):
            connection.execute(_CLOSE, closed | {"numbers": self._dropped[start : start + _ROWS_AT_ONCE]})
        groups, each, table = self._groups, np.arange(len(self._groups)), self._results.coefficients
        listed = {"group_key": self._keys} | self._digests | _failures(groups)
        insert(stored_groups, each, np.ones(len(each), bool), listed, line=place.line, last_version=OPEN)
        texts = np.array([[text and storable(text) for text in named] for named in table.names], object).reshape(-1, 2)
        named = {"term": texts[table.terms, 0]} | ({"label": texts[table.terms, 1]} if texts[:, 1].any() else {})
        entries = {"position": self._positions} | named | dict(zip(FIGURES, table.figures, strict=True))
        insert(stored_group_coefficients, table.groups, np.ones(len(table.groups), bool), entries)
        for split, metrics in self._results.metrics.items():
            columns = {metric: values for metric, values in metrics.items() if metric in stored_group_metrics.c}
            rows = np.nan_to_num(metrics["rows"]).astype(int)
            insert(stored_group_metrics, each, rows > 0, columns | {"rows": rows}, split=split)


def _digests(groups: Groups, results: Results, positions: Array, starts: Array) -> Array:
    """For each group, a hash of all that its rows hold, but for its held-out metrics."""
    table, failures = results.coefficients, np.zeros(len(groups), np.uint64)
    entries = _mixed(_hashed(*table.names)[table.terms] + positions.astype(np.uint64), *table.figures)
    failures[list(groups.failures)] = _hashed(*groups.failures.values())
    digests: Array = np.diff(np.append(np.uint64(0), entries.cumsum())[starts]) + failures
    return (digests + _metric_digests(results.metrics.get("train", {}))).view(np.int64)


def _metric_digests(metrics: MetricColumns) -> Array:
    """A null adds nothing, so that a metric which only some other group has makes no difference."""
    each = (np.where(np.isfinite(v), _mixed(_hashed(name), v.astype(float)), 0) for name, v in metrics.items())
    return sum(each, np.zeros(1, np.uint64))


def _mixed(digests: Array, *columns: Array) -> Array:
    for column in columns:
        digests = uniform_hash(digests ^ column.view(np.uint64)).view(np.uint64)
    return digests


def _hashed(*things: object) -> Array:
    return np.array([xxh3_64_intdigest(ascii(thing).encode()) for thing in things], np.uint64)


def _keys(groups: Groups) -> Array:
    """Each group's keys, as a JSON object."""
    columns = groups.key_columns()
    template = b"{%s}" % b",".join(orjson.dumps(name).replace(b"%", b"%%") + b":%s" for name in columns)
    keys = map(template.__mod__, zip(*(map(orjson.dumps, values) for values in columns.values()), strict=True))
    return np.array(list(map(bytes.decode, keys)), object)


def _failures(groups: Groups) -> dict[str, Array]:
    codes, details = np.full((2, len(groups)), None)
    for group, notice in groups.failures.items():
        codes[group], details[group] = storable(notice.code), storable(notice.message)
    return {"error_code": codes, "error_detail": details} if groups.failures else {}


def _has_values(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(np.isfinite(values).any())


def _cells(values: Array) -> list[Any]:
    return nullable(values) if values.dtype.kind == "f" else values.tolist()
