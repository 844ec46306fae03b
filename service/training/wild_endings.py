"""Finds a series that ends in rows which are wildly unlike those before them, as a broken export does."""

from dataclasses import dataclass, replace

import numpy as np

from service.features.schema import Feature
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.runs import taken
from service.rows.series.tables import read_columns
from service.tabular.table import Table
from service.training.table_dates import date_feature

# So many rows are looked at, at the ends of so many series. A broken export spoils most series alike.
_MOST_CELLS, _FEWEST_STEPS, _MOST_STEPS = 1_000_000, 800, 20_000
_FEWEST_BEFORE, _SHORTEST_RUN = 10, 7
_HOW = (
    "fall to under a quarter of anything before them",
    "lie far outside the range of those before them",
    "repeat one value for far longer than any before them",
)


@dataclass(frozen=True)
class WildEndings:
    """The series that end wildly, and the first of them in words."""

    share: float
    start: float
    """The time of that ending's first row."""
    last_value: float
    description: str


def wild_endings(model: FittedModel, table: Table | None) -> WildEndings | None:
    """Those of a time series or, from the `table` that another model was fitted on, of its target in order of date."""
    if timeline := model.estimator.kept_timeline:
        time = model.schema.columns[-2]
        times, values, starts, stops = timeline.times, timeline.target, timeline.starts, timeline.stops
    elif table and (date := model.last_date) and date.first < date.last and model.target.type == "number":
        time = date_feature(table, date.column)
        times, values = read_columns(_ends_of(table), [date.column, table.info.column(model.target.name).name])
        known = np.flatnonzero(~np.isnan(times + values))
        known = known[times[known].argsort(stable=True)]
        times, values, starts, stops = times[known], values[known], np.array([0]), np.array([len(known)])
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
    where = model.groups.where(int(first)) if timeline else ""
    rows = f"last {count:,} rows{where}, from {_written(time, start)} to {_written(time, end)},"
    others = f", and {len(wild) / len(series):.0%} of the series end so" if len(series) > 1 else ""
    return WildEndings(len(wild) / len(series), start, values[stops[first] - 1], f"the {rows} {_HOW[how]}{others}")


def _ends_of(table: Table) -> Table:
    """Of a large table, the first and the last rows. Either may be the latest, or both a sample of all."""
    late = table.info.rows - _MOST_CELLS
    return replace(table, partitions=[p for p in table.partitions if not _MOST_CELLS <= p.first_row <= late - p.rows])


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
    longest_alike = np.maximum.accumulate(runs[:, :-1] * (before == values[:, -1:]), axis=1)
    stuck = (lengths == runs[:, -1:]) & (lengths >= np.maximum(3 * longest_alike, 2 * longest_run).clip(_SHORTEST_RUN))
    possible = (rows >= _FEWEST_BEFORE) & (lengths <= rows)
    return np.array([(lengths * (way & possible)).max(axis=1) for way in (collapsed, beyond, stuck)])
