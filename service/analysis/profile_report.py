"""What a dataset's profile says."""

from pydantic import BaseModel, Field

from service.errors import Notice
from service.model.report import Scalar
from service.tabular.schema import ColumnType


class LevelCount(BaseModel):
    level: str
    count: int


class ColumnProfile(BaseModel):
    """A figure that does not apply to the column is null. Dates and complex numbers are text."""

    name: str
    type: ColumnType
    missing: int
    minimum: Scalar | None = None
    maximum: Scalar | None = None
    mean: Scalar | None = None
    std: float | None = Field(default=None, description="The sample standard deviation; for dates, in days.")
    levels: list[LevelCount] | None = None
    problem: Notice | None = Field(default=None, description="Why the column has no figures.")


class Correlation(BaseModel):
    columns: list[str]
    matrix: list[list[float | None]] = Field(
        description="Pearson's r over the rows that have both values; null where either does not vary there."
    )


class Profile(BaseModel):
    rows: int
    columns: list[ColumnProfile]
    correlation: Correlation
    warnings: list[Notice]
