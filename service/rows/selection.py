"""Which of a partition's rows a fit or a score uses, and their values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Literal

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import Binding
from service.features.encoder import Encoder
from service.features.faults import faulty_rows, refuse_first, unseen_level
from service.features.schema import UNKNOWN, Feature, InputSchema
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.rows.codes import Codings, with_all_levels
from service.tabular.schema import TableInfo
from service.tabular.table import Columns, Partition, Table

Filter = Callable[[Partition], Array]
"""True for the rows to use."""
Missing = Literal["drop", "impute", "error"]


@dataclass(frozen=True)
class Skipped:
    """How many rows were passed over, by reason."""

    missing: int = 0
    weightless: int = 0
    unknown: int = 0

    def __add__(self, other: "Skipped") -> "Skipped":
        return Skipped(self.missing + other.missing, self.weightless + other.weightless, self.unknown + other.unknown)


@dataclass(frozen=True)
class Picked:
    """The rows of one partition that a selection uses."""

    columns: Columns
    """features × rows."""
    y: Array
    """In the target's own units."""
    weights: Array | None
    positions: Array
    skipped: Skipped
    variables: Columns = ()
    """This and the rest are there if the selection has an encoder."""
    offset: Array | None = None
    response: Array | None = None
    """The target on the fitted scale."""
    codes: tuple[Array, ...] = ()
    """Of the selection's `codings`."""

    def take(self, rows: Array | slice) -> "Picked":
        def some(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        columns = cut(self.columns, rows)
        variables = columns if self.variables is self.columns else cut(self.variables, rows)
        return Picked(
            columns,
            self.y[rows],
            some(self.weights),
            self.positions[rows],
            self.skipped,
            variables,
            some(self.offset),
            some(self.response),
            tuple(codes[rows] for codes in self.codes),
        )

    def place(self, row: int) -> str:
        return f"Data row {self.positions[row] + 1}"


@dataclass(frozen=True)
class Selection:
    """A table's columns bound to a schema, with the rules for which rows count. It travels to where a pass runs."""

    features: tuple[Binding, ...]
    target: Binding
    weights: Binding | None
    missing: Missing
    encoder: Encoder | None = None
    skip_unknown: bool = False
    """Pass over rows with a level that the model lacks, instead of refusing them."""
    filters: tuple[Filter, ...] = ()
    codings: Codings = field(default_factory=Codings)

    @staticmethod
    def of(info: TableInfo, schema: InputSchema, missing: Missing, encoder: Encoder | None = None) -> "Selection":
        def bind(*features: Feature) -> tuple[Binding, ...]:
            return tuple(map(Binding.of, features, info.usable([f.name for f in features]), repeat(info.rows)))

        weights = bind(Feature(schema.weights.name, "boolean"))[0] if schema.weights else None
        return Selection(bind(*schema.features), bind(schema.target)[0], weights, missing, encoder)

    def where(self, *filters: Filter) -> "Selection":
        return replace(self, filters=self.filters + filters)

    def lenient(self) -> "Selection":
        return replace(self, skip_unknown=True)

    def usable(self, partition: Partition) -> Array:
        """This selection as a `Filter`, by the features alone."""
        keep = self._sift(partition)[2]
        return np.ones(partition.rows, bool) if keep is None else keep

    def read(self, partition: Partition) -> Picked:
        columns, others, keep, skipped = self._sift(partition)
        positions = np.arange(partition.first_row, partition.first_row + partition.rows)
        codes = tuple(key.codes(partition) for key in self.codings.every) if self.encoder else ()
        picked = Picked(columns, others[0], others[1] if self.weights else None, positions, skipped, codes=codes)
        if keep is not None and not keep.all():
            picked = picked.take(np.flatnonzero(keep))
        return picked if self.encoder is None or not len(picked.y) else self._with_variables(picked, self.encoder)

    def _with_variables(self, picked: Picked, encoder: Encoder) -> Picked:
        variables, offset, faults = encoder.variables(picked.columns, len(picked.y))
        response, undefined = encoder.response(picked.y)
        unknown = [fault for fault in faults if self.skip_unknown and fault.code == "unknown_category"]
        refuse_first(
            [fault for fault in faults + undefined if not any(fault is other for other in unknown)], picked.place
        )
        picked = replace(picked, variables=variables, offset=offset, response=response)
        if not unknown:
            return picked
        bad = faulty_rows(unknown, len(picked.y))
        return replace(picked.take(np.flatnonzero(~bad)), skipped=picked.skipped + Skipped(unknown=int(bad.sum())))

    def _sift(self, partition: Partition) -> tuple[Columns, Columns, Array | None, Skipped]:
        """The features, and the target with any weights, in every row; then the rows to keep, and the others' count."""
        kept = _KeptRows(partition)
        required = [self.target, *([self.weights] if self.weights else [])]
        columns = self._values(self.features, kept, self.missing == "impute")
        others = self._values(required, kept, False)
        for key in self.codings.every:
            if key.gaps:
                self._leave_gaps(key.column, key.is_missing(partition), kept)
        missing = kept.left()
        if self.weights:
            if (negative := others[1] < 0).any():
                message = f"{kept.place(negative)}: the weight in {quoted(self.weights.column)} is negative."
                raise Invalid("negative_weight", message)
            kept.leave(others[1] == 0)
        weightless = kept.left()
        for keep in self.filters:
            kept.leave(~keep(partition))
        kept.left()
        for index, binding in enumerate([*self.features, self.target]):
            if binding.feature.type == "category" and not binding.feature.is_open:
                self._leave_unknown(binding, columns[index] if index < len(columns) else others[0], kept)
        return columns, others, kept.keep, Skipped(missing, weightless, kept.left())

    def _values(self, bindings: Sequence[Binding], kept: "_KeptRows", keep_gaps: bool) -> Columns:
        values = kept.partition.read([binding.column for binding in bindings])
        special = [(at, b) for at, b in enumerate(bindings) if b.gaps or b.feature.type == "category"]
        if converted := [(at, binding) for at, binding in special if not binding.takes_as_stored]:
            values = list(values)
            for index, binding in converted:
                values[index] = binding.convert(values[index])
        for index, binding in special:
            closed = binding.feature.fill is None or self.missing == "error"
            if binding.gaps and closed and (binding.feature.is_key or not keep_gaps):
                self._leave_gaps(binding.column, np.isnan(values[index]), kept)
        # Of many short columns, one copy costs less than a call for each in every later step.
        if isinstance(values, list) and kept.partition.rows < len(values) and self.target.feature.type != "complex":
            return np.array(values)
        return values

    def _leave_gaps(self, column: str, gaps: Array, kept: "_KeptRows") -> None:
        if self.missing == "error" and gaps.any():
            raise Invalid(
                "missing_value",
                f"{kept.place(gaps)}: {quoted(column)} is missing. Fill it in, or set `missing` to drop or impute.",
            )
        kept.leave(gaps)

    def _leave_unknown(self, binding: Binding, column: Array, kept: "_KeptRows") -> None:
        unknown = kept.among_kept(column == UNKNOWN)
        if not unknown.any():
            return
        if not (self.skip_unknown or binding.feature.is_key):
            value = binding.spell(kept.partition.read([binding.column])[0][unknown.argmax()])
            message = unseen_level(binding.feature.name, value, binding.feature.levels)
            raise Invalid("unknown_category", f"{kept.place(unknown)}: {message}")
        kept.leave(unknown)


def cut(columns: Columns, rows: Array | slice) -> Columns:
    if not isinstance(columns, np.ndarray):
        return [column[rows] for column in columns]
    return columns[:, rows] if isinstance(rows, slice) else columns.take(rows, axis=1)


def no_rows() -> Invalid:
    return Invalid(
        "no_usable_rows",
        "No row is usable: each has a missing value or a weight of zero. "
        "Leave the sparse columns out of `features`, or set `missing` to impute.",
    )


class _KeptRows:
    """The rows still kept; None while that is all of them."""

    def __init__(self, partition: Partition) -> None:
        self.keep: Array | None = None
        self.partition = partition
        self._count = partition.rows

    def leave(self, rows: Array) -> None:
        self.keep = self.among_kept(~rows)

    def among_kept(self, rows: Array) -> Array:
        return rows if self.keep is None else self.keep & rows

    def left(self) -> int:
        """How many rows went since the last call."""
        before = self._count
        self._count = before if self.keep is None else int(np.count_nonzero(self.keep))
        return before - self._count

    def place(self, rows: Array) -> str:
        return f"Data row {self.partition.first_row + int(rows.argmax()) + 1}"


def select_for(model: FittedModel, table: Table, encoded: bool = False) -> Selection:
    """The rows of a table that the model can be scored on, weighted if the table has its weights.

    The table is the model's own, or was read through its schema. Rows that are not `encoded` are for a predictor, and
    keep the gaps that it fills, as each group has its own fills. Any other gap costs the row.
    """
    schema = model.schema
    if schema.weights and table.info.find(schema.weights.name) is None:
        schema = replace(schema, weights=None)
    if not encoded:
        schema = replace(
            schema, features=tuple(f if f.fill is None else f._replace(fill=math.nan) for f in schema.features)
        )
    info = with_all_levels(table, [*model.report.absorbed, *(key.name for key in schema.keys)])
    refuses = (model.request or {}).get("missing") == "error"
    return Selection.of(info, schema, "error" if refuses else "drop", model.encoder if encoded else None)
