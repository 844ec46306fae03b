"""What either way of fitting a time series gives."""

from dataclasses import dataclass

from service.errors import Invalid, Notice
from service.model.groups.results import CoefficientTable
from service.model.report import Report
from service.model.series.recurrence import Recurrence
from service.numerics.arrays import Array
from service.training.series.backtest import OneStep


@dataclass(frozen=True)
class SeriesFit:
    """The equations, their backtest, and a report that lacks only what every time series has."""

    recurrence: Recurrence
    backtest: OneStep
    report: Report
    failures: dict[int, Notice]
    """Why a series has no equation."""
    coefficients: CoefficientTable | None
    """Of each group, where there are groups."""
    train: dict[str, Array]
    """Each series' own training metrics, by name."""


def too_few_rows(usable: Array, needed: int) -> dict[int, Notice]:
    """The series with fewer usable rows than they need. Refuses the fit if that is all of them."""

    def reason(rows: int) -> Notice:
        message = f"The equation needs {needed:,} rows with their values and the steps before them, and has {rows:,}."
        return Notice("too_few_rows", f"{message} Add rows, or fill in the missing steps.")

    if (usable < needed).all():
        notice = reason(int(usable.max()))
        raise Invalid(notice.code, notice.message)
    return {series: reason(int(usable[series])) for series in (usable < needed).nonzero()[0].tolist()}
