"""Finds each series' calendar from its times, as it would be found from them alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from service.clocks import clock_named
from service.numerics.arrays import Array
from service.numerics.calendars.by_series import Calendars
from service.numerics.calendars.calendar import (
    DAY,
    HOUR,
    LONGEST_SEASON,
    MONDAY,
    UNITS,
    WEEK,
    Calendar,
    DayOfMonth,
    day_in_month,
    milliseconds,
    months_of,
)
from service.numerics.calendars.opening import EVERY_STEP, find_open_steps

# A series with fewer rows says too little of its step, and takes that of the others.
_FEWEST_ROWS = 6
# Between the steps that people keep: seconds, 1, 5, 10, 15 and 30 minutes, hours, days, weeks, months and years.
_STEP_EDGES = np.concatenate(
    [
        60_000 * np.array([0.01, 0.05, 0.7, 1.5, 3.5, 7, 12, 22, 45, 90, 150, 270, 540]),
        DAY * np.array([0.75, 1.5, 2.5, 4.5, 10.5, 21, 45, 75, 135, 270, 550]),
    ]
)
_HALF_MONTH = 15 * DAY


@dataclass(frozen=True)
class _Times:
    """Times that rise within each series. The series are numbered from 0, and each has a row."""

    times: Array
    series: Array
    timezone: str | None

    @cached_property
    def moments(self) -> Array:
        """In milliseconds on the local clock."""
        return milliseconds(clock_named(self.timezone).local(self.times) if self.timezone else self.times)

    @cached_property
    def follows(self) -> Array:
        return np.asarray(np.diff(self.series) == 0)

    @cached_property
    def starts(self) -> Array:
        return np.flatnonzero(np.append(True, ~self.follows))

    @cached_property
    def gap_series(self) -> Array:
        return np.asarray(self.series[1:][self.follows])

    def gaps(self, values: Array) -> Array:
        """The change to each row from the one before it in its series."""
        return np.asarray(np.diff(values)[self.follows])

    def count(self, marked_gaps: Array) -> Array:
        return np.bincount(self.gap_series[marked_gaps], minlength=len(self.starts))

    def commonest(self, values: Array) -> Array:
        """Each series' commonest value, and the least of those that tie."""
        found = values[self.starts]
        if len(varied := np.unique(self.series[values != found[self.series]])):
            rows = np.isin(self.series, varied)
            distinct, codes = np.unique(values[rows], return_inverse=True)
            pairs, counts = np.unique(self.series[rows] * len(distinct) + codes, return_counts=True)
            pairs = pairs[np.argsort(-counts, kind="stable")]
            found[varied] = distinct[pairs[np.unique(pairs // len(distinct), return_index=True)[1]] % len(distinct)]
        return np.asarray(found)

    def of_series(self, kept: Array) -> "_Times":
        rows = kept[self.series]
        return self if kept.all() else _Times(self.times[rows], kept.cumsum()[self.series[rows]] - 1, self.timezone)


def find_calendars(
    times: Array, series: Array, dated: bool, timezone: str | None = None, step: Calendar | None = None
) -> Calendars:
    """The calendar that fits most of each series' times. Unless its `step` is given, some series needs two rows."""
    every = _Times(times, series, timezone)
    if not dated:
        return _numbered(every)
    kinds = np.zeros(len(every.starts), int) if step else _kinds_of_step(every)
    calendars, chosen = list[Calendar](), np.zeros(len(kinds), np.intp)
    for kind in np.unique(kinds):
        some = every.of_series(kinds == kind)
        found = _monthly(some, step) or _evenly_spaced(some, step)
        chosen[kinds == kind] = len(calendars) + found.chosen
        calendars += found.distinct
    return Calendars.of(calendars, chosen)


def with_local_clock(calendar: Calendar, timezone: str | None) -> Calendar:
    """Steps that have no part in a daily cycle need not follow the clock, and stay evenly spaced."""
    within_day = calendar.unit == "millisecond" and calendar.step < DAY
    elapsed = within_day and (DAY % calendar.step != 0 or DAY // calendar.step > LONGEST_SEASON)
    return replace(calendar, timezone=timezone, elapsed=bool(timezone) and elapsed)


def _numbered(rows: _Times) -> Calendars:
    numbers = rows.times.astype(np.int64)
    own = np.gcd.reduceat(numbers - numbers[rows.starts][rows.series], rows.starts)
    steps = np.where(np.bincount(rows.series) >= _FEWEST_ROWS, own, np.gcd.reduce(own))
    pairs, chosen = np.unique([steps, numbers[rows.starts] % steps], axis=1, return_inverse=True)
    return Calendars.of([Calendar("number", step, origin) for step, origin in pairs.T.tolist()], chosen)


def _kinds_of_step(rows: _Times) -> Array:
    """Each series' usual gap, roughly. One with few or scattered rows is put with the commonest kind."""
    count, kinds = len(rows.starts), len(_STEP_EDGES) + 1
    if count == 1:
        return np.zeros(1, int)
    cells = rows.gap_series * kinds + _STEP_EDGES.searchsorted(rows.gaps(rows.moments))
    counts = np.bincount(cells, minlength=count * kinds).reshape(count, kinds)
    gaps = counts.sum(axis=1)
    own = (4 * counts.cumsum(axis=1) >= gaps[:, None]).argmax(axis=1)
    enough = gaps >= _FEWEST_ROWS - 1
    usual = np.bincount(own, enough if enough.any() else gaps).argmax()
    return np.where(enough & ((own < usual) | (counts[np.arange(count), own] >= 0.75 * gaps)), own, usual)


def _evenly_spaced(rows: _Times, given: Calendar | None) -> Calendars:
    gaps = rows.gaps(rows.moments)
    plain = with_local_clock(given or Calendar("millisecond", _step(gaps[gaps > 0]), MONDAY), rows.timezone)
    step, instants = plain.step, milliseconds(rows.times)
    # Readings every three hours of UTC keep their spacing when the clock changes.
    if rows.timezone and step < DAY and (rows.gaps(instants) % step == 0).sum() > (gaps % step == 0).sum():
        plain = replace(plain, elapsed=True)
    moments = instants if plain.elapsed else rows.moments
    phases = rows.commonest((moments - MONDAY) % step)
    weeks: list[tuple[int, ...]] = [()]
    week = np.zeros(len(phases), np.intp)
    if DAY % step == 0:
        ticks = (moments - MONDAY - phases[rows.series] + step // 2) // step
        weeks, week = find_open_steps(ticks, rows.series, DAY // step, EVERY_STEP)
        # A series of a few days has seen no weekend yet, and keeps the week of the others if its rows allow.
        new = np.maximum.reduceat(moments, rows.starts) - moments[rows.starts] < 3 * WEEK
        if usual := np.bincount(week[~new], minlength=1).argmax():
            fits = np.logical_and.reduceat(np.isin(ticks % (WEEK // step), weeks[usual]), rows.starts)
            week = np.where(new & fits & (week == 0), usual, week)
    pairs, chosen = np.unique([phases, week], axis=1, return_inverse=True)
    calendars = [replace(plain, origin=MONDAY + phase, open_steps=weeks[at]) for phase, at in pairs.T.tolist()]
    return Calendars.of(calendars, chosen)


def _step(gaps: Array) -> int:
    """The usual gap, in the roundest unit that is close to it, since clocks jitter."""
    usual = int(np.quantile(gaps, 0.25, method="lower"))
    usual = int(np.quantile(gaps[gaps < 1.5 * usual], 0.5, method="lower"))
    if 2 * (gaps % usual == 0).sum() > len(gaps) + 1 and usual % 1000 == 0:
        # Sparse rows may seldom be neighbours, yet all lie on a finer calendar.
        finest = int(gaps.min())
        return finest if not (gaps % finest).any() and (gaps == finest).mean() > 0.05 else usual
    return next(
        round(usual / unit) * unit for unit in UNITS.values() if abs(round(usual / unit) * unit / usual - 1) < 0.05
    )


def _monthly(rows: _Times, given: Calendar | None) -> Calendars | None:
    """Calendars of whole months, if the times are on such."""
    moments, series = rows.moments, rows.series
    gaps = rows.gaps(moments)
    # Months and years differ in length, so five times with equal gaps are not on such a calendar.
    if given.unit != "month" if given else np.median(gaps) < 28 * DAY - HOUR:
        return None
    if not given and np.ptp(gaps) <= HOUR and len(np.unique(moments)) >= 5:
        return None
    leads = _leads(rows)
    months = months_of(moments + leads[series])
    spans = rows.gaps(months)
    if not given and not spans.all():
        return None
    step = given.step if given else int(np.gcd.reduce(spans))
    offsets = rows.commonest(np.where(leads[series] > 0, 0, moments - day_in_month(months, 0, "fixed")))
    clock = offsets % DAY
    rules: list[tuple[Array, DayOfMonth]] = [
        (30 * DAY + clock, "fixed"),
        (offsets, "fixed"),
        (clock, "first_weekday"),
        (30 * DAY + clock, "last_weekday"),
    ]
    kept = [np.abs(day_in_month(months, offset[series], day) - moments) < DAY / 2 for offset, day in rules]
    best = np.where(leads > 0, 1, np.argmax([np.bincount(series, each) for each in kept], axis=0))
    traits = [rows.commonest(months % step), np.choose(best, [offset for offset, _ in rules]), best, leads]
    distinct, chosen = np.unique(traits, axis=1, return_inverse=True)
    calendars = [
        Calendar("month", step, origin, (), offset, rules[rule][1], lead, rows.timezone)
        for origin, offset, rule, lead in distinct.T.tolist()
    ]
    return Calendars.of(calendars, chosen)


def _leads(rows: _Times) -> Array:
    """Half a month for the series that are read around the first, a few days early or late; otherwise 0."""
    plain, early = (months_of(rows.moments + lead) for lead in (0, _HALF_MONTH))
    distance = np.maximum.reduceat(np.abs(rows.moments - day_in_month(early, 0, "fixed")), rows.starts)
    spans = rows.gaps(early)
    usual = np.median(spans) if len(spans) else 1
    steadier = rows.count(spans != usual) < rows.count(rows.gaps(plain) != usual)
    # Periods of whole weeks wander around the first too, but differ too much in length to pass for months.
    in_weeks = rows.count(rows.gaps(rows.moments // DAY) % 7 != 0) == 0
    return np.asarray(_HALF_MONTH * (steadier & (distance <= 10 * DAY) & ~in_weeks))
