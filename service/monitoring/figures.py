"""The figures of some scored rows: as sums that merge, and as callers read them."""

import math
from dataclasses import astuple, dataclass
from typing import Self

from pydantic import BaseModel, Field

FEWEST_ROWS = 5
"""A figure of fewer rows is as good as one row's own, which a `read` key is not shown."""


class Figures(BaseModel):
    """Errors on rows that the model had not seen, in the target's own units. What does not apply is null."""

    rows: int
    rmse: float | None = None
    mae: float | None = None
    bias: float | None = Field(default=None, description="The mean of actual less predicted.")
    coverage: float | None = Field(default=None, description="The share of rows inside their 95% prediction interval.")
    naive_rmse: float | None = Field(default=None, description="Of a time series: the naive forecast's error.")
    log_loss: float | None = None
    accuracy: float | None = None
    out_of_range: float | None = Field(default=None, description="The share of rows outside the training range.")

    def of_at_least(self, rows: int) -> Self:
        """The record, without its figures if it has fewer rows."""
        hidden = Figures.model_fields.keys() - {"rows"}
        return self if self.rows >= rows else self.model_copy(update=dict.fromkeys(hidden))


@dataclass(frozen=True)
class Sums:
    """What is stored of some rows' scores: errors by their weights, and the others as counts, or NaN."""

    rows: int
    weight: float
    outside: float = math.nan
    squares: float = math.nan
    absolute: float = math.nan
    errors: float = math.nan
    covered: float = math.nan
    naive_squares: float = math.nan
    expected_squares: float = math.nan
    """What the fit's spread comes to in the target's units, where that depends on the row."""
    neg_log_likelihood: float = math.nan
    correct: float = math.nan

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(first + second for first, second in zip(astuple(self), astuple(other), strict=True)))

    def at_most(self, rows: int) -> "Sums":
        """The same figures, with the say of no more than that many rows."""
        share = min(rows / self.rows, 1)
        return Sums(min(rows, self.rows), *(share * total for total in astuple(self)[1:]))

    def root_mean(self, squares: float) -> float | None:
        return _finite(math.sqrt(squares / self.weight))

    def figures(self) -> Figures:
        return Figures(
            rows=self.rows,
            rmse=self.root_mean(self.squares),
            mae=_finite(self.absolute / self.weight),
            bias=_finite(self.errors / self.weight),
            coverage=_finite(self.covered / self.rows),
            naive_rmse=self.root_mean(self.naive_squares),
            log_loss=_finite(self.neg_log_likelihood / self.weight),
            accuracy=_finite(self.correct / self.weight),
            out_of_range=_finite(self.outside / self.rows),
        )


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
