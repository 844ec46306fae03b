"""Times that are not what they seem: a mistyped year, and spacings that no calendar has."""

from typing import Literal

import numpy as np

from service.numerics.arrays import Array
from service.numerics.calendars.calendar import DAY, day_in_month, milliseconds, months_of
from service.numerics.runs import ranges, run_ends

_MOST_MISTYPED = 3
# How many times longer than any other gap of its series the gap to a mistyped time is.
_APART = 8
# Fewer other times than this show little of their gaps, and are set against the gap as a whole.
_FEW_OTHERS = 8
# A date that is a year out lies at least so many days from a series that is shorter than that.
_HALF_YEAR = 182


def far_times(times: Array, series: Array, dated: bool) -> Array:
    """Which of the times, rising within each series, are one of a few at an end that a slip has put far from the rest.

    Such a time is further off than the rest is long, or would fill a gap of the rest in another year.
    """
    far, (starts, stops) = np.zeros(len(times), bool), run_ends(series)
    gaps, outer = np.diff(times, prepend=times[:1]), np.minimum(_MOST_MISTYPED, (stops - starts - 1) // 2)
    gaps[starts] = 0
    inner, middle = np.zeros(len(times)), ranges(starts + outer + 1, stops - outer)[0]
    inner[middle] = gaps[middle]
    usual = np.maximum(np.maximum.reduceat(inner, starts), np.minimum.reduceat(np.where(gaps, gaps, np.inf), starts))
    suspects = np.maximum.reduceat(gaps, starts) > np.maximum(_APART * usual, 31 * dated)
    for start, stop, most, longest in zip(*(part[suspects] for part in (starts, stops, outer, usual)), strict=True):
        own, breaks = times[start:stop], np.flatnonzero(gaps[start:stop] > _APART * longest)
        first, last = breaks[breaks <= most].max(initial=0), breaks[breaks > most].min(initial=len(own))
        rest = own[first:last]
        reach = np.ptp(rest) * (_APART if len(rest) < _FEW_OTHERS else 1)
        for row in (*range(first), *range(last, len(own))) if 2 * len(rest) > len(own) else ():
            beyond = max(rest[0] - own[row], own[row] - rest[-1]) > max(reach, _HALF_YEAR * dated)
            far[start + row] = beyond or (dated and _fills_gap(own[row], rest))
    return far


def stragglers(ticks: Array, rows: Array) -> Array:
    """Which steps of transactions lie beyond a longer pause than the bulk has, with under half a step's rows in all.

    So a mistyped month is found too, and any number of slips in a large table.
    """
    sizes = np.sort(rows)
    few = sizes[sizes.cumsum().searchsorted(rows.sum() / 2)] / 2
    bulk = np.flatnonzero((rows.cumsum() > few) & (rows[::-1].cumsum()[::-1] > few))
    gaps = np.diff(ticks)
    runs = np.append(0, gaps > gaps[bulk[0] : bulk[-1]].max(initial=1)).cumsum()
    return np.asarray(runs != runs[bulk[0]])


def _fills_gap(time: float, others: Array) -> bool:
    """Whether the same date in some other year is a step that the others lack, or the next at either end."""
    moment, step = milliseconds(np.array([time])), float(np.median(np.diff(others)))
    month, (first, last) = months_of(moment), months_of(milliseconds(others[[0, -1]]))
    months = np.arange(first // 12 - 1, last // 12 + 2) * 12 + month % 12
    moved = day_in_month(months[months != month], moment - day_in_month(month, 0, "fixed"), "fixed") / DAY
    # A weekend may lie between.
    distance, reach = np.abs(moved[:, None] - others).min(axis=1), max(1.5 * step, 3.0 * (step >= 1))
    return bool(((distance > step / 2) & (distance <= reach)).any())


def uneven_spacing(local_times: Array) -> Literal["twice_monthly", "4-4-5"] | None:
    """The name of the spacing of one series' dates, if it is one that people keep and no calendar has."""
    days = np.floor(local_times).astype(np.int64)
    gaps = np.diff(days)
    if len(gaps) < 5 or gaps.min() == gaps.max():
        return None
    halves = np.bincount(months_of(days * DAY) - months_of(days[:1] * DAY))[1:-1]
    if 12 <= np.median(gaps) <= 18 and (halves == 2).mean() >= 0.9 and halves.max() == 2 and (gaps % 7).any():
        return "twice_monthly"
    quarters = gaps[:-2] + gaps[1:-1] + gaps[2:]
    if np.isin(gaps, (28, 35, 42)).all() and (quarters == 91).mean() >= 0.75:
        return None if (np.diff(months_of(days * DAY)) == 1).all() else "4-4-5"
    return None
