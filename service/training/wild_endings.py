"""Finds a series that ends in rows which are wildly unlike those before them, as a broken export does."""

from dataclasses import dataclass

import numpy as np

from service.features.schema import Feature
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.runs import taken
from service.tabular.table import Table
from service.training.table_dates import date_feature, latest_rows

# So many rows are looked at, at the ends of so many series. A broken export spoils most series alike.
_MOST_CELLS, _FEWEST_STEPS, _MOST_STEPS = 1_000_000, 800, 20_000
_FEWEST_BEFORE, _SHORTEST_RUN, _CHANCE_OF_RUN = 10, 7, 1e-5
# Groups with fewer rows than this say too little alone, and are taken as one series.
_LONG_GROUP = 100
_HOW = (
    "fall to under a quarter of anything before them",
    "lie far outside the range of those before them",
    "repeat one value for far longer than any before them",
)


@dataclass(frozen=True)
class WildEndings:
    """The series that end wildly, and the first of them in words."""

    share: float
    description: str


def wild_endings(model: FittedModel, table: Table | None) -> WildEndings | None:
    """Those of a time series or, from the `table` that another model was fitted on, of its target in order of date."""
    if timeline := model.estimator.kept_timeline:
        time, has_groups = model.schema.columns[-2], True
        times, values, starts, stops = timeline.times, timeline.target, timeline.starts, timeline.stops
    elif table and model.last_date and (rows := latest_rows(model, table)) and len(rows.times):
        time, has_groups = (
            date_feature(table, model.last_date.column),
            len(rows.times) >= _LONG_GROUP * len(model.groups),
        )
        order, counts = (rows.groups * has_groups).argsort(stable=True), np.bincount(rows.groups * has_groups)
        times, values, starts, stops = rows.times[order], rows.targets[order], counts.cumsum() - counts, counts.cumsum()
    else:
        return None
    width = min(max(_MOST_CELLS // len(stops), _FEWEST_STEPS), _MOST_STEPS, int((stops - starts).max()))
    if width <= _FEWEST_BEFORE:
        return None
    series = np.arange(0, len(stops), -(-len(stops) * width // _MOST_CELLS))
    lengths = _ending_lengths(taken(values, stops[series, None] + np.arange(-width, 0), starts[series, None]))
    if not (wild := np.flatnonzero(lengths.any(axis=0))).size:
        return None
    first, how, count = series[wild[0]], int(lengths[:, wild[0]].argmax()), int(lengths[:, wild[0]].max())
    start, end = times[stops[first] - count], times[stops[first] - 1]
    where = model.groups.where(int(first)) if has_groups else ""
    ending = f"last {count:,} rows{where}, from {_written(time, start)} to {_written(time, end)},"
    others = f", and {len(wild) / len(series):.0%} of the series end so" if len(series) > 1 else ""
    return WildEndings(len(wild) / len(series), f"the {ending} {_HOW[how]}{others}")


def _written(time: Feature, value: float) -> str:
    return str(time.show(value)).removesuffix(".0")


def _ending_lengths(values: Array) -> Array:
    """ways × series: how many of the last steps are wild in each of the ways in `_HOW`. `values` is series × steps."""
    steps, before, after = np.arange(values.shape[1]), values[:, :-1], values[:, :0:-1]
    # Each column is one place to cut the series in two.
    rows, lengths = (~np.isnan(before)).cumsum(axis=1), steps[:0:-1]
    low, high = np.fmin.accumulate(before, axis=1), np.fmax.accumulate(before, axis=1)
    end_high = np.fmax.accumulate(after, axis=1)[:, ::-1]
    changes = np.diff(values, axis=1, prepend=np.nan)
    runs = steps + 1 - np.maximum.accumulate(np.where(changes == 0, 0, steps), axis=1)
    longest_run = np.maximum.accumulate(runs[:, :-1], axis=1)
    with np.errstate(all="ignore"):
        # One low row must also be a long way down. A few days of closure earlier do not excuse a long ending.
        usual_change = np.nancumsum(np.abs(changes[:, :-1]), axis=1) / rows
        sudden = (low > 0) & (end_high < low / 4) & (before - end_high > 4 * usual_change)
        least_open = np.fmin.accumulate(np.where(before == 0, np.nan, before), axis=1)
        lasting = (lengths >= 3 * longest_run) & ((before == 0).cumsum(axis=1) < 0.03 * rows) & (least_open > 0)
        collapsed = sudden | (lasting & (end_high < least_open / 4))
        reach = np.minimum(3 * np.maximum(high - low, np.maximum(high, -low)), 10 * (high - low))
        # By its first row and its mean, as the zeros among rare sales are the same in any unit.
        first, mean = values[:, 1:], (np.nancumsum(after, axis=1) / (~np.isnan(after)).cumsum(axis=1))[:, ::-1]
        beyond = (reach > 0) & ((np.minimum(first, mean) > high + reach) | (np.maximum(first, mean) < low - reach))
    alike = before == values[:, -1:]
    longest_alike = np.maximum.accumulate(runs[:, :-1] * alike, axis=1)
    stuck = (lengths == runs[:, -1:]) & (lengths >= np.maximum(3 * longest_alike, 2 * longest_run).clip(_SHORTEST_RUN))
    # The commonest value, as zero is of rare sales, has long runs by chance.
    stuck &= alike.cumsum(axis=1) <= rows * _CHANCE_OF_RUN ** (1 / lengths)
    possible = (rows >= _FEWEST_BEFORE) & (lengths <= rows)
    return np.array([(lengths * (way & possible)).max(axis=1) for way in (collapsed, beyond, stuck)])
