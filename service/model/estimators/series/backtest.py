"""A time series' backtest, kept as the equations that were fitted for it. Its forecasts follow from those."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from service.features.faults import faulty_rows
from service.features.schema import InputSchema
from service.model.checks import Checks, is_array
from service.model.estimators.series.recurrence import Origins, Recurrence
from service.model.estimators.series.timeline import Steps, Timeline
from service.model.prediction import LEVEL
from service.numerics.arrays import Array
from service.numerics.runs import ranges
from service.numerics.timeseries.panel import GOLDEN, every_tick

# The origins of each series over the horizon. A formula's interval costs the square of a long one, which gets fewer.
_ORIGINS, _FEWEST_ORIGINS, _MOST_PATH_STEPS = 12, 2, 20_000_000
MOST_HORIZON = 10_000
"""The longest horizon for which a model can be chosen and backtested."""


class Tested(NamedTuple):
    """Forecasts of a timeline's rows, with their lower and upper bounds, in order of series, origin and step."""

    origins: Array
    """The last row before each was made."""
    rows: Array
    steps: Array
    """How far ahead it was, from 1."""
    figures: Array


@dataclass(frozen=True)
class Folds:
    """Equations, each fitted on its series' rows before the row `first`, to forecast those from there up to `stops`."""

    recurrence: Recurrence
    equations: Array
    first: Array
    stops: Array


@dataclass(frozen=True)
class Backtest:
    """The folds, and the horizon over which each series is tested."""

    folds: tuple[Folds, ...]
    horizons: Array

    @property
    def reach(self) -> int:
        """The longest gap that its forecasts or their lags can span."""
        return max([int(self.horizons.max()), *(folds.recurrence.reach for folds in self.folds)])

    def one_step(self, timeline: Timeline) -> Tested:
        """Each row of each fold, from the true rows before it."""
        parts = []
        for folds in self.folds:
            steps, (rows, fold) = timeline.steps(folds.recurrence.reach), ranges(folds.first, folds.stops)
            found = folds.recurrence.one_step(
                steps, steps.positions[rows], timeline.series[rows], folds.equations[fold], LEVEL
            )
            parts.append(Tested(rows - 1, rows, np.ones(len(rows), np.int64), found))
        return _in_order(parts)

    def over_horizon(self, timeline: Timeline, steps: Steps) -> Tested:
        """Whole paths from some of those rows, with the true inputs. No gap in the `steps` is cut below a horizon."""
        first, horizon = timeline.stops.copy(), int(self.horizons.max())
        for folds in self.folds:
            np.minimum.at(first, timeline.series[folds.first], folds.first)
        work = max((folds.recurrence.paths(horizon, True) for folds in self.folds), default=1) * horizon
        most = int(np.clip(_MOST_PATH_STEPS // (work * len(first)), _FEWEST_ORIGINS, _ORIGINS))
        origins = _spread_origins(first, timeline.stops, self.horizons, most)
        return _in_order([part for folds in self.folds for part in self._paths(folds, timeline, steps, origins)])

    def _paths(self, folds: Folds, timeline: Timeline, steps: Steps, origins: Array) -> Iterator[Tested]:
        places, fold = ranges(*np.searchsorted(origins, [folds.first, folds.stops]))
        if not len(origins := origins[places]):
            return
        series, starts = timeline.series[origins], steps.positions[origins - 1] + 1
        lengths = np.minimum(self.horizons[series], steps.stops[series] - starts)
        ahead = np.arange(lengths.max())
        positions = np.minimum(starts[:, None] + ahead, steps.stops[series, None] - 1)
        rows = np.full(len(steps.ticks), -1)
        rows[steps.positions] = np.arange(len(steps.positions))
        future, ticks = steps.carried.columns[:, positions], every_tick(steps.ticks, rows >= 0)[positions]
        future[-1] = np.nan
        start = folds.recurrence.start(Origins(steps, True, starts, series, folds.equations[fold], ticks[:, 0]))
        outlook = folds.recurrence.ahead(start, future, ticks, LEVEL)
        is_known = np.isfinite(steps.columns[:, positions]).all(axis=0) & (ahead < lengths[:, None])
        kept = np.flatnonzero(is_known.ravel() & ~faulty_rows(outlook.faults, ticks.size))
        path, step = np.divmod(kept, len(ahead))
        yield Tested(origins[path] - 1, rows[positions[path, step]], step + 1, outlook.figures[:, kept])

    def of_series(self, timeline: Timeline, series: int, names: tuple[str, ...]) -> "Backtest":
        """One series' backtest, for a timeline of its own with these columns."""
        start, alone = timeline.starts[series], np.zeros(1, np.int64)
        folds = (
            Folds(f.recurrence.of_series(f.equations[at], names), alone, f.first[[at]] - start, f.stops[[at]] - start)
            for f in self.folds
            for at in np.flatnonzero(timeline.series[f.first] == series)
        )
        return replace(self, folds=tuple(folds), horizons=self.horizons[[series]])

    def checks(self, schema: InputSchema, timeline: Timeline) -> Checks:
        yield "horizon", is_array(self.horizons, timeline.stops.shape, "i")
        yield "horizon", bool(((self.horizons >= 1) & (self.horizons <= MOST_HORIZON)).all())
        for folds in self.folds:
            first, stops, count = folds.first, folds.stops, folds.recurrence.spreads()[0].size
            yield from folds.recurrence.checks(schema, timeline.names, count)
            yield "backtest", all(is_array(part, (first.size,), "i") for part in (first, stops, folds.equations))
            yield "backtest", bool(((first > 0) & (first < stops) & (stops <= timeline.stops[-1])).all())
            series = timeline.series[first]
            yield "backtest", bool(((first > timeline.starts[series]) & (stops <= timeline.stops[series])).all())
            yield "backtest", bool(((folds.equations >= 0) & (folds.equations < count)).all())
            yield "backtest", bool((first[1:] >= stops[:-1]).all())


def _spread_origins(first: Array, stops: Array, horizons: Array, most: int) -> Array:
    """Up to so many origins in each series, from `first` on and half a horizon before its stop.

    They are uneven, so that they do not all fall at one place in the season.
    """
    spans = np.where(stops > first, np.maximum(stops - first - (horizons - 1) // 2, 1), 0)
    counts = np.minimum(spans, most)
    each, series = ranges(np.zeros_like(counts), counts)
    begins, ends = (spans[series] * (each + more) // counts[series] for more in (0, 1))
    return np.asarray(first[series] + begins + ((ends - begins) * (each * GOLDEN % 1)).astype(np.int64))


def _in_order(parts: list[Tested]) -> Tested:
    """The parts as one, without the rows that have no forecast."""
    none = np.zeros(0, np.int64)
    columns = zip(Tested(none, none, none, np.zeros((3, 0))), *parts, strict=True)
    joined = Tested(*(np.concatenate(column, axis=-1) for column in columns))
    order = np.argsort(joined.origins, kind="stable")
    order = order[np.isfinite(joined.figures[:, order]).all(axis=0)]
    return Tested(*(column[..., order] for column in joined))
