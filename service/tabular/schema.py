"""What is known about a table once it has been read."""

import unicodedata
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, Field

from service.errors import Invalid, Notice, listed, quoted

ColumnType = Literal["number", "category", "boolean", "datetime", "complex"]


def fold_name(name: str) -> str:
    """The form in which two spellings of a column name are the same."""
    return unicodedata.normalize("NFC", name).strip().casefold()


class Column(BaseModel):
    name: str
    type: ColumnType
    missing: int
    levels: list[str] | None = Field(
        default=None, description="A category's values in sorted order; null past the limit on levels."
    )
    identifier: bool = Field(default=False, description="Text with a new value in (nearly) every row.")
    problem: Notice | None = Field(default=None, description="Why no fit can use this column as it was read.")


class TableInfo(BaseModel):
    rows: int
    columns: list[Column]
    warnings: list[Notice] = []

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        folded = {fold_name(column.name): column for column in self.columns}
        return folded | {column.name: column for column in self.columns}

    def find(self, name: str) -> Column | None:
        return self._by_name.get(name) or self._by_name.get(fold_name(name))

    def column(self, name: str) -> Column:
        """The column of that name, fit for use."""
        column = self.find(name)
        if column is None:
            known = listed(column.name for column in self.columns)
            raise Invalid("unknown_column", f"The table has no column {quoted(name)}. It has {known}.")
        if column.problem:
            raise Invalid(column.problem.code, column.problem.message)
        return column
