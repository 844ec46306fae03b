"""What gives a series' next values from its last ones, and the forecasts that follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, Self

import numpy as np

from service.features.faults import RowFault, faulty_rows
from service.features.schema import InputSchema
from service.model.checks import Checks
from service.model.estimators.series.timeline import Steps
from service.model.report import Coefficient
from service.numerics.arrays import Array
from service.numerics.timeseries.forecast import Forecast, summed_up
from service.numerics.timeseries.stacked import Stacked

_CHUNK_CELLS = 1 << 21
Paths = tuple[Forecast, list[RowFault]]


@dataclass(frozen=True)
class Origins(Stacked):
    """Where some paths start: before `positions` in the `steps`, each in its series and by its equation.

    With `carry`, a missing value before an origin is taken to be the one before it.
    """

    shared: ClassVar[tuple[str, ...]] = ("steps", "carry")

    steps: Steps
    carry: bool
    positions: Array
    series: Array
    equations: Array
    ticks: Array
    """Of each path's first step."""


@dataclass
class Outlook:
    """Forecasts in the target's own units, NaN where one needs a missing value. Bounds are NaN unless asked for.

    `figures` has three rows: the forecasts, and their lower and upper bounds. Each holds one path after another.
    """

    figures: Array
    centres: Array
    """The forecasts on the fitted scale."""
    totals: Array
    """Like `figures`, for the sum of each path."""
    faults: list[RowFault] = field(default_factory=list)

    def take(self, places: Array) -> "Outlook":
        """The forecasts at those places, which never fall."""

        def among(fault: RowFault) -> list[RowFault]:
            return RowFault.where(np.isin(places, fault.rows), fault.code, lambda at: fault.describe(places[at]))

        return Outlook(
            self.figures[:, places], self.centres[places], self.totals, [own for f in self.faults for own in among(f)]
        )


class Recurrence(ABC):
    """The equations of one or more series. Arrays of columns are in the order of a `Timeline`'s."""

    @property
    @abstractmethod
    def inputs(self) -> list[str]:
        """The names of the timeline's first columns, which a caller supplies."""

    @property
    @abstractmethod
    def width(self) -> int:
        """How many terms the inputs make."""

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many past steps a forecast needs."""

    @property
    @abstractmethod
    def response(self) -> str:
        """The function of the target that the equations give."""

    @property
    @abstractmethod
    def step_work(self) -> int:
        """What one more step costs however few the paths, in multiplications."""

    @abstractmethod
    def _ahead(self, origins: Origins, future: Array, ticks: Array, level: float | None) -> Paths:
        """The forecasts, paths × steps on the fitted scale, and the faults among them."""

    @abstractmethod
    def in_own_units(self, fitted: Array, equations: Array) -> Array: ...

    @abstractmethod
    def input_slopes(self) -> Array | None:
        """The slopes, inputs × series, if each input only adds a multiple of itself to its own step's fitted value."""

    @abstractmethod
    def checks(self, schema: InputSchema, names: tuple[str, ...], series: int) -> Checks: ...

    @abstractmethod
    def of_series(self, series: int, names: tuple[str, ...]) -> Self:
        """One series' equation, for a timeline with these columns."""

    @abstractmethod
    def spreads(self) -> tuple[Array, Array]:
        """Each series' residual spread, and a number for the scale that it is on: an update may choose another."""

    def equation(self, origin: Callable[[], Origins], coefficients: list[Coefficient]) -> str | None:
        """One series' equation as text, where no formula states it. Its forecasts start from the `origin`."""
        return None

    def paths(self, horizon: int, interval: bool) -> int:
        """How many paths it follows for one forecast."""
        return 1

    def start(self, origins: Origins) -> Origins:
        """The origins, with all that can be worked out before the steps to come are known."""
        return origins

    def unbounded(self, fitted: Array, equations: Array) -> Array:
        """`in_own_units`, for taking means: a floor that merely cuts an interval off is not applied."""
        return self.in_own_units(fitted, equations)

    def without_holidays(self) -> Self:
        """The equations as if no step to come were a holiday."""
        return self

    def ahead(
        self, origins: Origins, future: Array, ticks: Array, level: float | None, summed: Array | None = None
    ) -> Outlook:
        """A path from each origin that `start` gave. `future` is columns × paths × steps.

        With a `level`, it has totals, in which each of the paths × steps is `summed` so many times.
        """
        count, horizon = ticks.shape
        cells = (len(future) * self.reach + (len(future) + self.width) * horizon) * self.paths(horizon, bool(level))
        size = max(_CHUNK_CELLS // cells, 1)
        outlook = Outlook(np.full((3, ticks.size), np.nan), np.empty(ticks.size), np.full((3, count), np.nan))
        for start in range(0, count, size):
            some, places = slice(start, start + size), slice(start * horizon, (start + size) * horizon)
            equations = origins.equations[some, None]
            with np.errstate(all="ignore"):
                forecast, faults = self._ahead(origins[some], future[:, some], ticks[some], level)
                outlook.figures[:, places] = self._figures(forecast, equations, level)
                if level and summed is not None:
                    outlook.totals[:, some] = self._totals(forecast, equations, level, summed[some])
            outlook.centres[places] = forecast.centre.ravel()
            outlook.faults += [fault.among(start * horizon + np.arange(forecast.centre.size)) for fault in faults]
        return outlook

    def one_step(self, steps: Steps, positions: Array, series: Array, equations: Array, level: float | None) -> Array:
        """The `figures` of each position's forecast from the true values before it; NaN where there is none."""
        future, ticks = steps.columns[:, positions, None], steps.ticks[positions]
        future[-1] = np.nan
        origins = self.start(Origins(steps, False, positions, series, equations, ticks))
        outlook = self.ahead(origins, future, ticks[:, None], level)
        outlook.figures[:, faulty_rows(outlook.faults, len(positions))] = np.nan
        return outlook.figures

    def _figures(self, forecast: Forecast, equations: Array, level: float | None) -> Array:
        figures = np.full((3, forecast.centre.size), np.nan)
        for row, each in zip(figures, [forecast.centre, *(forecast.bounds(level) if level else ())], strict=False):
            row[:] = self.in_own_units(each, equations).ravel()
        return figures

    def _totals(self, forecast: Forecast, equations: Array, level: float, summed: Array) -> Array:
        totals = forecast.total(level, partial(self.unbounded, equations=equations), summed)
        # A mean is no less than its median, which is cut off at the floor, and nor is a sum less than the floors'.
        medians, floors = (self.in_own_units(forecast.centre - fall, equations) for fall in (0, np.inf))
        totals += np.maximum(summed_up(medians, summed) - totals[0], 0)
        return np.asarray(np.fmax(totals, summed_up(floors, summed)))
