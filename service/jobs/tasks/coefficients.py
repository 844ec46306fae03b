"""Reads a version's coefficients in a work process: a large model has enough to hold up predictions."""

from dataclasses import asdict, dataclass, fields
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from service.errors import Invalid, listed, quoted
from service.jobs.context import TaskContext
from service.model.groups import Groups
from service.model.report import FIGURES, Coefficient, KeyValue
from service.model.results import CoefficientTable
from service.serving.batch.request import OutputFormat
from service.serving.choosing import (
    GroupQuery,
    check_fitted,
    choose_groups,
    withheld_groups,
)

if TYPE_CHECKING:
    import pyarrow as pa

_FIELDS = [field.name for field in fields(Coefficient)]


@dataclass(slots=True)
class ListedCoefficient(Coefficient):
    group: Annotated[
        dict[str, KeyValue] | None,
        Field(description="Only in a model with `group_by`.", exclude_if=lambda group: group is None),
    ] = None


def read_coefficients(
    context: TaskContext, reference: str, keys: GroupQuery, term: str | None, page: slice
) -> tuple[list[ListedCoefficient], int]:
    """A page, and how many groups are withheld."""
    found, withheld = _chosen(context, reference, keys, term, page)
    if isinstance(found, list):
        return [ListedCoefficient(**asdict(entry)) for entry in found], withheld
    groups, table = found
    pairs = zip(table.entries(), table.groups.tolist(), strict=True)
    return [ListedCoefficient(**asdict(entry), group=groups.show(group)) for entry, group in pairs], withheld


def write_coefficients(
    context: TaskContext, reference: str, keys: GroupQuery, term: str | None, path: Path, output: OutputFormat
) -> int:
    """Gives how many groups are withheld."""
    import pyarrow as pa

    from service.serving.batch.output import inert, table_writer

    found, withheld = _chosen(context, reference, keys, term, slice(None))
    columns = _plain_columns(found) if isinstance(found, list) else _grouped_columns(*found)
    for name, column in columns.items():
        if output == "csv" and column.type == pa.string() and name != "estimate":
            columns[name] = inert(column)
    with table_writer(path, output) as write:
        write(list(columns), list(columns.values()))
    return withheld


def _chosen(
    context: TaskContext, reference: str, keys: GroupQuery, term: str | None, page: slice
) -> tuple[list[Coefficient] | tuple[Groups, CoefficientTable], int]:
    report = context.store.models.get(reference, term, page)
    if report.groups is None:
        if term is not None and not report.coefficients:
            _check_term(term, [entry.term for entry in context.store.models.get(reference).coefficients])
        return report.coefficients, 0
    model = context.served.get(reference).predictor.model
    groups, table, chosen = model.groups, model.results.coefficients, choose_groups(model, keys)
    if keys and np.count_nonzero(chosen) == 1:
        check_fitted(groups, int(chosen.argmax()))
    _check_term(term, [name for name, _ in table.names])
    wanted = np.array([term in (None, name) for name, _ in table.names], bool)
    return (groups, table.take(chosen[table.groups] & wanted[table.terms]).take(page)), int(
        withheld_groups(model, keys).sum()
    )


def _check_term(term: str | None, terms: list[str]) -> None:
    if term is not None and term not in terms:
        raise Invalid("unknown_term", f"The model has no term {quoted(term)}. It has {listed(dict.fromkeys(terms))}.")


def _plain_columns(entries: list[Coefficient]) -> "dict[str, pa.Array]":
    import pyarrow as pa

    columns = {}
    for field in _FIELDS:
        values = list(map(attrgetter(field), entries))
        if field == "term" or str in set(map(type, values)):
            columns[field] = pa.array(values, pa.string())
        elif field != "label":
            columns[field] = pa.array(values, pa.float64())
    return columns


def _grouped_columns(groups: Groups, table: CoefficientTable) -> "dict[str, pa.Array]":
    """The keys come first. One that is named like another column gets `group_` before its name."""
    import pyarrow as pa

    columns = {"term": pa.array([term for term, _ in table.names], pa.string()).take(table.terms)}
    if any(label for _, label in table.names):
        columns["label"] = pa.array([label for _, label in table.names], pa.string()).take(table.terms)
    columns |= {name: pa.array(row, mask=~np.isfinite(row)) for name, row in zip(FIGURES, table.figures, strict=True)}
    keys: dict[str, pa.Array] = {}
    for name, values in groups.key_columns().items():
        while name in columns or name in keys:
            name = f"group_{name}"
        keys[name] = pa.array(values).take(table.groups)
    return keys | columns
