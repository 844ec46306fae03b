"""A look at a table before a fit: its first rows, and the features that a fit would choose."""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from service.errors import Notice
from service.features.schema import Feature
from service.numerics.arrays import Array
from service.tabular.schema import Column
from service.tabular.table import Table
from service.training.request import SolverName

Cell = float | str | bool | None


class FirstRows(BaseModel):
    columns: list[str] = Field(description="Those that could be read.")
    rows: list[list[Cell]] = Field(description="Null is missing. Dates and complex numbers are text.")


class FeaturesQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    target: str = Field(examples=["price"])
    exclude: list[str] = Field(default=[], description="Also any column with another role, such as the weights.")
    categorical: list[str] = []
    missing: Literal["drop", "impute", "error"] = "drop"
    where: str | None = None
    solver: SolverName = "auto"


class ChosenFeatures(BaseModel):
    features: list[str]
    categorical: list[str] = Field(description="Those of them whose numbers are codes, and so are taken as levels.")
    warnings: list[Notice] = Field(description="Why each other column is left out.")


def first_rows(table: Table, count: int) -> FirstRows:
    columns = [column for column in table.info.columns if not column.problem]
    rows: list[list[Cell]] = []
    for partition in table.partitions if columns else ():
        stored = partition.read([column.name for column in columns])
        cells = [_cells(column, values[: count - len(rows)]) for column, values in zip(columns, stored, strict=True)]
        rows += map(list, zip(*cells, strict=True))
        if len(rows) == count:
            break
    return FirstRows(columns=[column.name for column in columns], rows=rows)


def _cells(column: Column, values: Array) -> list[Cell]:
    if column.type == "category":
        return [column.levels[code] if column.levels and code >= 0 else None for code in values.tolist()]
    show = bool if column.type == "boolean" else Feature(column.name, column.type).show
    return [None if math.isnan(value.real) else show(value) for value in values.tolist()]
