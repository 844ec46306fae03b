"""Reads a version's coefficients in a work process: a large model has enough to hold up predictions."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from service.errors import Invalid, listed, quoted
from service.jobs.context import TaskContext
from service.model.groups import ONE_GROUP, Groups
from service.model.report import FIGURES, Coefficient, KeyValue
from service.model.results import CoefficientTable
from service.serving.batch.request import OutputFormat
from service.serving.choosing import GroupQuery, check_fitted, choose_groups, withheld_groups

if TYPE_CHECKING:
    import pyarrow as pa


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
    groups, table, withheld = _chosen(context, reference, keys, term, page)
    pairs = zip(table.entries(), table.groups.tolist(), strict=True)
    return [ListedCoefficient(**asdict(entry), group=groups.show(group) or None) for entry, group in pairs], withheld


def write_coefficients(
    context: TaskContext, reference: str, keys: GroupQuery, term: str | None, path: Path, output: OutputFormat
) -> int:
    """Gives how many groups are withheld."""
    import pyarrow as pa

    from service.serving.batch.output import inert, table_writer

    groups, table, withheld = _chosen(context, reference, keys, term, slice(None))
    columns = _columns(groups, table)
    for name, column in columns.items():
        if output == "csv" and column.type == pa.string() and name != "estimate":
            columns[name] = inert(column)
    with table_writer(path, output) as write:
        write(list(columns), list(columns.values()))
    return withheld


def _chosen(
    context: TaskContext, reference: str, keys: GroupQuery, term: str | None, page: slice
) -> tuple[Groups, CoefficientTable, int]:
    report = context.store.models.get(reference, term, page)
    if report.groups is None:
        if term is not None and not report.coefficients:
            _check_term(term, [entry.term for entry in context.store.models.get(reference).coefficients])
        return ONE_GROUP, CoefficientTable.of(report.coefficients), 0
    model = context.served.get(reference).predictor.model
    groups, table, chosen = model.groups, model.results.coefficients, choose_groups(model, keys)
    if keys and np.count_nonzero(chosen) == 1:
        check_fitted(groups, int(chosen.argmax()))
    _check_term(term, [name for name, _ in table.names])
    wanted = np.array([term in (None, name) for name, _ in table.names], bool)
    table = table.take(chosen[table.groups] & wanted[table.terms]).take(page)
    return groups, table, int(withheld_groups(model, keys).sum())


def _check_term(term: str | None, terms: list[str]) -> None:
    if term is not None and term not in terms:
        raise Invalid("unknown_term", f"The model has no term {quoted(term)}. It has {listed(dict.fromkeys(terms))}.")


def _columns(groups: Groups, table: CoefficientTable) -> "dict[str, pa.Array]":
    """The keys come first. One that is named like another column gets `group_` before its name."""
    import pyarrow as pa

    columns = {"term": pa.array([term for term, _ in table.names], pa.string()).take(table.terms)}
    if any(label for _, label in table.names):
        columns["label"] = pa.array([label for _, label in table.names], pa.string()).take(table.terms)
    for name, row in zip(FIGURES, table.figures.real, strict=True):
        columns[name] = pa.array(row, mask=~np.isfinite(row))
    if table.figures.dtype.kind == "c":
        columns["estimate"] = pa.array([entry.estimate for entry in table.entries()], pa.string())
    keys: dict[str, pa.Array] = {}
    for name, values in groups.key_columns().items():
        while name in columns or name in keys:
            name = f"group_{name}"
        keys[name] = pa.array(values).take(table.groups)
    return keys | columns
