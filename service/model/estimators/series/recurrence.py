"""What gives a series' next values from its last ones, and the forecasts that follow from it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from service.features.faults import RowFault, faulty_rows
from service.features.schema import InputSchema
from service.model.checks import Checks
from service.model.estimators.series.timeline import Steps
from service.model.report import Coefficient
from service.numerics.arrays import Array
from service.numerics.timeseries.equation import Forecast

_CHUNK_CELLS = 1 << 21
Paths = tuple[Forecast, list[RowFault]]


@dataclass
class Outlook:
    """Forecasts in the target's own units, NaN where one needs a missing value. Bounds are NaN unless asked for.

    `figures` has three rows: the forecasts, and their lower and upper bounds. Each holds one path after another.
    """

    figures: Array
    centres: Array
    """The forecasts on the fitted scale."""
    faults: list[RowFault] = field(default_factory=list)

    def take(self, places: Array) -> "Outlook":
        """The forecasts at those places, which never fall."""

        def among(fault: RowFault) -> list[RowFault]:
            return RowFault.where(np.isin(places, fault.rows), fault.code, lambda at: fault.describe(places[at]))

        return Outlook(self.figures[:, places], self.centres[places], [own for f in self.faults for own in among(f)])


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

    @abstractmethod
    def _ahead(self, equations: Array, past: Array, future: Array, ticks: Array, level: float | None) -> Paths:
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

    def equation(self, series: int, coefficients: list[Coefficient]) -> str | None:
        """One series' equation as text, where no formula states it."""
        return None

    def paths(self, horizon: int, interval: bool) -> int:
        """How many paths it follows for one forecast."""
        return 1

    @property
    def step_work(self) -> int:
        """What one more step costs however few the paths, in multiplications."""
        return 20_000

    def ahead(
        self,
        steps: Steps,
        origins: Array,
        series: Array,
        equations: Array,
        future: Array,
        ticks: Array,
        level: float | None,
    ) -> Outlook:
        """A path from each origin, a position in `steps`, by that equation. `future` is columns × paths × steps."""
        horizon = ticks.shape[1]
        cells = (len(future) * self.reach + (len(future) + self.width) * horizon) * self.paths(horizon, bool(level))
        size = max(_CHUNK_CELLS // cells, 1)
        outlook = Outlook(np.full((3, ticks.size), np.nan), np.empty(ticks.size))
        for start in range(0, len(origins), size):
            some, places = slice(start, start + size), slice(start * horizon, (start + size) * horizon)
            past = steps.before(origins[some], series[some], self.reach)
            with np.errstate(all="ignore"):
                forecast, faults = self._ahead(equations[some], past, future[:, some], ticks[some], level)
                fitted = [forecast.centre, *(forecast.bounds(level) if level else ())]
                for figures, each in zip(outlook.figures, fitted, strict=False):
                    figures[places] = self.in_own_units(each, equations[some, None]).ravel()
            outlook.centres[places] = forecast.centre.ravel()
            outlook.faults += [fault.among(start * horizon + np.arange(forecast.centre.size)) for fault in faults]
        return outlook

    def one_step(self, steps: Steps, positions: Array, series: Array, equations: Array, level: float | None) -> Array:
        """The `figures` of each position's forecast from the true values before it; NaN where there is none."""
        future = steps.columns[:, positions, None]
        future[-1] = np.nan
        outlook = self.ahead(steps, positions, series, equations, future, steps.ticks[positions, None], level)
        outlook.figures[:, faulty_rows(outlook.faults, len(positions))] = np.nan
        return outlook.figures
