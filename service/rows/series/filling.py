"""Steps of transactions put on calendars: the days on which each series is shut, the zeros, and the incomplete ends."""

from dataclasses import replace

import numpy as np

from service.model.estimators.series.rows import Aggregation, SeriesRows
from service.numerics.arrays import Array
from service.numerics.calendars.aggregation import Activity
from service.numerics.calendars.by_series import Calendars
from service.numerics.calendars.calendar import DAY, WEEK, Calendar
from service.numerics.calendars.opening import TRANSACTIONS, find_open_steps
from service.numerics.runs import ranges

# Where fewer steps than this have any row, a run of empty ones is believed if chance gives it once in a thousand.
_BUSY, _CHANCE = 0.9, 1e-3
# A shop is shut for so many days at most over a holiday. A longer run without transactions may be a lost file.
LONGEST_HOLIDAY = 3


def open_calendars(rows: SeriesRows, count: int, bins: Calendar) -> Calendars:
    """The calendars of so many series, from their steps that have transactions, in order.

    A series is shut when its own rows prove that, or those of the whole table do.
    """
    if bins.unit != "millisecond" or DAY % bins.step:
        return Calendars((bins,), np.zeros(count, np.intp))
    # Weeks are counted from the Monday at or before the origin.
    ticks, daily, chosen = bins.containing(rows.times), DAY // bins.step, np.zeros(count, np.intp)
    present, series = np.flatnonzero(np.bincount(rows.series)), np.append(0, np.diff(rows.series) > 0).cumsum()
    weeks, chosen[present] = find_open_steps(ticks, series, daily, TRANSACTIONS)
    every = np.flatnonzero(np.bincount(ticks - ticks.min())) + ticks.min()
    shared, (own,) = find_open_steps(every, np.zeros(len(every), int), daily, TRANSACTIONS)
    whole = range(WEEK // bins.step)
    both = [tuple(sorted({*(week or whole)} & {*(shared[own] or whole)})) or week for week in weeks] if own else weeks
    return Calendars.of([replace(bins, open_steps=week) for week in both], chosen)


def complete_steps(
    aggregation: Aggregation, activity: Activity, first: int = 0, by_count: bool = True
) -> tuple[int, int]:
    """The first and the last tick that the transactions cover in whole, from the activity's step at `first` on."""
    ticks, (starts_late, ends_early) = activity.ticks, activity.partial_ends(aggregation.bins, first, by_count)
    # A mean of a step's end is as good a start as none, but a sum is not.
    return int(ticks[first]) + (starts_late and aggregation.fills), int(ticks[-1]) - ends_early


def pauses(calendar: Calendar, aggregation: Aggregation, before: Array, after: Array) -> tuple[Array, Array]:
    """Of runs without any transaction, each between two ticks: which are out of the ordinary, and which of those are
    too long for a holiday.
    """
    bins = aggregation.bins
    had = np.unique(calendar.ticks(bins.times(aggregation.sound.ticks)))
    counts = calendar.ticks(bins.times(after)) - calendar.ticks(bins.times(before + 1))
    # The longest pause may be the one in question, and must not vouch for itself.
    share = len(had) / (np.ptp(had) + 2 - np.diff(had).max(initial=1))
    unusual = (counts > 0) & ((share >= _BUSY) | ((1 - share) ** counts.clip(0) < _CHANCE / max(len(counts), 1)))
    days = np.minimum(counts * max(bins.step / DAY, 1), (after - before - 1) * bins.step / DAY)
    return unusual, unusual & ((bins.unit != "millisecond") | (days > LONGEST_HOLIDAY))


def idle_days(old: Activity, new: Activity) -> int:
    """The whole days without a transaction between two tables that share a step, unless chance may explain them."""
    days = int(np.floor(new.earliest[0]) - np.floor(old.latest[-1])) - 1
    rate = old.rows.sum() / (old.latest[-1] - old.earliest[0] + 1)
    return days if new.ticks[0] == old.ticks[-1] and days * rate > -np.log(_CHANCE) else 0


def steps_between(calendars: Calendars, since: Array, until: float) -> tuple[Array, Array]:
    """The ticks at which each series' open steps start and stop: from its time in `since`, to before `until`."""
    every = np.arange(len(since))
    return calendars.ticks(np.minimum(since, until), every), calendars.ticks(np.full(len(since), until), every)


def with_zeros(rows: SeriesRows, calendars: Calendars, starts: Array, stops: Array) -> SeriesRows:
    """The rows, in order, and a zero in each step between those ticks that has none. Each series has an earlier row.

    Such a step takes its inputs from the one before, as a price holds until the next sale shows another.
    """
    ticks, series = ranges(starts, np.maximum(starts, stops))
    own, lengths = calendars.ticks(rows.times, rows.series), np.maximum(stops - starts, 0)
    within = (own >= starts[rows.series]) & (own < stops[rows.series])
    empty = ~calendars.each(Calendar.is_skipped, ticks, series)
    empty[((lengths.cumsum() - lengths - starts)[rows.series] + own)[within]] = False
    ticks, series = ticks[empty], series[empty]
    low = min(own.min(), ticks.min(initial=own.min()))
    span = max(own.max(), ticks.max(initial=own.max())) - low + 1
    before = np.searchsorted(rows.series * span + own - low, series * span + ticks - low) - 1
    # Each row is repeated for the empty steps that follow it.
    repeats = 1 + np.bincount(before, minlength=len(rows))
    filled, added = rows[np.repeat(np.arange(len(rows)), repeats)], np.ones(repeats.sum(), bool)
    added[repeats.cumsum() - repeats] = False
    filled.columns[-2, added], filled.columns[-1, added] = calendars.times(ticks, series), 0
    filled.counts[added], filled.places[added] = 0, 0
    return filled
