"""The days and hours at which each series is open, found from the steps that have rows."""

from dataclasses import dataclass

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.calendars.calendar import LONGEST_SEASON
from service.numerics.runs import ranges, run_ends

_BLOCK_CELLS = 1 << 21
# A day or an hour is shut only if it was passed over this often. A weekend is believed at first sight.
_FEWEST_CLOSURES = 3
# The share of open steps with rows at which the closed ones need no further proof.
_DENSE = 0.95
# Otherwise, how seldom chance may give such a pattern: once among 100,000 slow sellers.
_CHANCE = 1e-5
# A day may have opened in the last so many weeks. Advent has four Sundays.
_OPENED_WEEKS = 5


@dataclass(frozen=True)
class Evidence:
    """What it takes to call a step closed, which depends on what a step without rows means."""

    stray_share: float
    """The most rows that a closed day may have, as a share of an open day's."""
    weeks_for_one: int
    """From how many weeks on a single row is a stray all the same."""
    least_filled: float
    """The least share of the open steps that must have rows."""
    weekend_filled: float
    """The share at which a weekend is believed."""
    opened_share: float
    """The share of an open day's rows, in the last weeks, at which a day has opened."""


EVERY_STEP = Evidence(0.15, 4, 0.75, 0.75, 0.9)
"""For a table that means to have a row for each open step."""
TRANSACTIONS = Evidence(0.05, 8, 0, _DENSE, 0.3)
"""For one in which an open step may well have none."""


def find_open_steps(ticks: Array, series: Array, daily: int, evidence: Evidence) -> tuple[list[tuple[int, ...]], Array]:
    """Sets of the week's open steps, and which is each series'. The first is empty, and means always open.

    Ticks count from a Monday, `daily` to the day, and rise within each of the series, which all have rows.
    """
    starts, stops = run_ends(series)
    found, chosen = {b"": 0}, np.zeros(len(starts), np.intp)
    gappy = np.flatnonzero((ticks[stops - 1] - ticks[starts] >= stops - starts) & (daily <= LONGEST_SEASON))
    for block in np.array_split(gappy, len(gappy) * 7 * daily // _BLOCK_CELLS + 1) if len(gappy) else ():
        rows, owners = ranges(starts[block], stops[block])
        is_open = _open(ticks[rows], owners, ticks[starts[block]], ticks[stops[block] - 1], daily, evidence)
        shut = ~is_open.all(axis=1)
        chosen[block[shut]] = [found.setdefault(week.tobytes(), len(found)) for week in is_open[shut]]
    return [tuple(np.flatnonzero(np.frombuffer(week, bool)).tolist()) for week in found], chosen


def _open(ticks: Array, series: Array, first: Array, last: Array, daily: int, evidence: Evidence) -> Array:
    """series × the week's steps."""
    week, shape = 7 * daily, (len(first), 7, daily)
    cells, slots = series * week + ticks % week, np.arange(week)
    counts = np.bincount(cells, minlength=len(first) * week).reshape(shape)
    recent = np.bincount(cells[ticks > (last - _OPENED_WEEKS * week)[series]], minlength=counts.size).reshape(shape)
    chances = ((last[:, None] - slots) // week - (first[:, None] - 1 - slots) // week).reshape(shape)

    def seldom(axis: int, among: Array | bool) -> Array:
        """The days, or the hours, with no rows or only strays."""
        rows, could, lately = (part.sum(axis, where=among, keepdims=True) for part in (counts, chances, recent))
        expected = could * (rows / np.maximum(could, 1)).max(3 - axis, keepdims=True)
        rare = (rows <= evidence.stray_share * expected) | ((rows == 1) & (expected >= evidence.weeks_for_one))
        opened = (lately > 1) & (lately >= evidence.opened_share * lately.max(3 - axis, keepdims=True))
        return np.asarray(rare & ~opened & (could > (_FEWEST_CLOSURES - 1) * (daily if axis == 2 else 1)))

    def filled(closed: Array) -> Array:
        return np.asarray(counts.sum((1, 2), where=~closed) / np.maximum(chances.sum((1, 2), where=~closed), 1))

    days = seldom(2, True)
    hours = seldom(1, ~days)
    weekend = (np.arange(7) >= 5)[:, None]
    passed = chances[:, 5:].all((1, 2)) | hours.any((1, 2))
    plain_week = passed & ~counts[:, 5:].any((1, 2)) & (filled(days | hours | weekend) >= evidence.weekend_filled)
    days |= weekend & plain_week[:, None, None]
    closed = days | hours
    # Some days have shorter hours than the others.
    shorter = closed | ((counts == 0) & (chances > _FEWEST_CLOSURES))
    closed = np.where((filled(shorter) >= _DENSE)[:, None, None], shorter, closed)

    rows, could, strays, shut = (part.sum((1, 2), where=w) for w in (True, closed) for part in (counts, chances))
    # The hypergeometric chance of so few rows on the closed steps, times the ways to choose those.
    chance = _log_ways(shut, strays) + _log_ways(could - shut, rows - strays) - _log_ways(could, rows)
    chance += _log_ways(7, days.sum((1, 2))) + _log_ways(daily, hours.sum((1, 2)))
    share = filled(closed)
    proven = (plain_week | (share >= _DENSE) | (chance < np.log(_CHANCE))) & (share >= evidence.least_filled)
    proven &= strays <= np.maximum(evidence.stray_share * rows, 1)
    return np.asarray(~(closed & proven[:, None, None]).reshape(len(first), week))


def _log_ways(among: Array | int, chosen: Array) -> Array:
    return np.asarray(-np.log1p(among) - scipy.special.betaln(among - chosen + 1, chosen + 1))
