"""A series' calendar: the step between its times, the steps that are missing, its seasons and the times to come.

Times are days since 1970 in UTC, or whole numbers. A tick is a step's number on the calendar.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from service.numerics.arrays import Array

_DAY = 86_400_000  # Dates are counted in milliseconds, which float days still hold exactly enough.
_WEEK = 7 * _DAY
_YEAR = 365.2425 * _DAY
_MONDAY = 4 * _DAY
_UNITS = {"week": _WEEK, "day": _DAY, "hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
_LONGEST_SEASON = 1440
_LONGEST_WEEK = 672

DayOfMonth = Literal["fixed", "first_weekday", "last_weekday"]


@dataclass(frozen=True)
class Cycles:
    """The cycles that a series may have, in steps.

    `season` is the main one, or 1, and `period` its exact length: a year is 52.18 weeks. `week` is a longer cycle for
    steps within a day, and `year` one for days.
    """

    season: int = 1
    period: float = 1.0
    week: int | None = None
    year: float | None = None

    @property
    def harmonics(self) -> int:
        """How many waves describe the season: all that it has, or enough for a smooth one."""
        return min(self.season // 2, 12)


@dataclass(frozen=True)
class Calendar:
    """Times that are `step` units apart, counted from `origin`.

    With `open_steps`, only those steps of each week occur, counted from Monday: trading days, or opening hours. A day
    that is missing from such a calendar is a holiday. Monthly times fall `offset` milliseconds into their month, or on
    its last day if that is sooner, and then move to a weekday if `day` says so.
    """

    unit: Literal["number", "millisecond", "month"]
    step: int
    origin: int
    open_steps: tuple[int, ...] = ()
    offset: int = 0
    day: DayOfMonth = "fixed"

    def ticks(self, times: Array) -> Array:
        """The nearest tick to each time. One at which the calendar is closed gets the next that is open."""
        counts = _months(times) if self.unit == "month" else self._counts(times)
        ticks: Array = (counts - self.origin + self.step // 2) // self.step
        if self.open_steps:
            weeks, within = np.divmod(ticks, _WEEK // self.step)
            ticks = weeks * len(self.open_steps) + np.searchsorted(self.open_steps, within)
        return ticks

    def times(self, ticks: Array) -> Array:
        if self.open_steps:
            weeks, within = np.divmod(ticks, len(self.open_steps))
            ticks = weeks * (_WEEK // self.step) + np.array(self.open_steps)[within]
        counts = self.origin + ticks * self.step
        if self.unit != "month":
            return np.asarray(counts / (1 if self.unit == "number" else _DAY))
        first, following = ((counts + more).astype("M8[M]").astype("M8[D]") for more in (0, 1))
        days = np.minimum(first + self.offset // _DAY, following - 1)
        if self.day != "fixed":
            days = np.busday_offset(days, 0, "forward" if self.day == "first_weekday" else "backward")
        result: Array = days.astype(np.int64) + self.offset % _DAY / _DAY
        return result

    def is_off(self, times: Array) -> Array:
        """Which times belong to no step. A date may be a little off, as with summer time or a week's last holiday."""
        if self.unit == "month":
            result: Array = (_months(times) - self.origin) % self.step != 0
        else:
            slack = 0 if self.unit == "number" else self.step * (0.45 if self.step >= _WEEK else 0.25)
            result = np.abs(self._counts(times) - self._counts(self.times(self.ticks(times)))) > slack
        return result

    def missing(self, ticks: Array) -> Array:
        """How many steps are missing after each tick but the last. Up to two weeks of whole days are holidays."""
        missing = np.diff(ticks) - 1
        if not self.open_steps:
            return missing
        holidays = (missing > 0) & (missing <= 2 * len(self.open_steps)) & (missing % self._steps_a_day == 0)
        return np.where(holidays, 0, missing)

    def is_sound(self) -> bool:
        """Whether a calendar from outside can be used."""
        if not (0 < self.step < 2**53 and abs(self.origin) < 2**53 and 0 <= self.offset < 31 * _DAY):
            return False
        within_week = (np.diff([-1, *self.open_steps, _WEEK // self.step]) > 0).all()
        return not self.open_steps or bool(self.unit == "millisecond" and _DAY % self.step == 0 and within_week)

    def cycles(self, season: int | None = None) -> Cycles:
        """The cycles that people keep at this spacing, or only the `season` that is given, if it is another."""
        usual = self._usual_cycles()
        return usual if season in (None, usual.season) else Cycles(season or 1, season or 1)

    @property
    def name(self) -> str:
        """The step in words: "day", "15 minutes", "trading day"."""
        if self.unit == "number":
            return str(self.step)
        if self.open_steps and self.step == _DAY:
            return "trading day"
        units = {"year": 12, "quarter": 3, "month": 1} if self.unit == "month" else _UNITS
        unit, size = next((unit, size) for unit, size in units.items() if self.step % size == 0)
        return unit if self.step == size else f"{self.step // size} {unit}s"

    @property
    def _steps_a_day(self) -> int:
        return len({step % (_DAY // self.step) for step in self.open_steps})

    def _counts(self, times: Array) -> Array:
        return times.astype(np.int64) if self.unit == "number" else _milliseconds(times)

    def _usual_cycles(self) -> Cycles:
        if self.unit == "number":
            return Cycles()
        if self.unit == "month":
            return Cycles(12 // self.step, 12 / self.step) if 12 % self.step == 0 else Cycles()
        week = len(self.open_steps) or _WEEK // self.step
        if self.step == _DAY:
            return Cycles(week, week, year=None if self.open_steps else _YEAR / _DAY)
        if self.step > _DAY:
            return Cycles(round(_YEAR / self.step), _YEAR / self.step) if self.step in (_WEEK, 2 * _WEEK) else Cycles()
        for cycle in (_DAY, _UNITS["hour"], _UNITS["minute"]):
            if cycle % self.step == 0 and 1 < (season := cycle // self.step) <= _LONGEST_SEASON:
                season = self._steps_a_day or season
                return Cycles(season, season, week=week if season < week <= _LONGEST_WEEK else None)
        return Cycles()


def find_calendar(times: Array, follows: Array, dated: bool) -> Calendar:
    """The calendar that fits most of the times, which rise within each series.

    `follows` marks each time but the first that is in the same series as the one before it; there must be one.
    """
    if not dated:
        numbers = times.astype(np.int64)
        step = int(np.gcd.reduce(numbers - numbers[0]))
        return Calendar("number", step, int(numbers[0] % step))
    moments = _milliseconds(times)
    gaps = np.diff(moments)[follows]
    # Months and years differ in length, so five times with equal gaps are not on such a calendar.
    if np.median(gaps) >= 28 * _DAY and (gaps.min() < gaps.max() or len(np.unique(moments)) < 5):
        months = _months(times)
        if (spans := np.diff(months)[follows]).all():
            step = _commonest(spans)
            step = int(np.gcd.reduce(spans)) if (spans % step).any() else step
            return _monthly(times, step, _commonest(months % step))
    step = _step(gaps)
    phase = _commonest((moments - _MONDAY) % step)
    calendar = Calendar("millisecond", step, _MONDAY + phase)
    return (
        replace(calendar, open_steps=_open_steps(calendar.ticks(times), follows, step))
        if _DAY % step == 0
        else calendar
    )


def _milliseconds(times: Array) -> Array:
    return np.round(times * _DAY).astype(np.int64)


def _months(times: Array) -> Array:
    return _milliseconds(times).astype("M8[ms]").astype("M8[M]").astype(np.int64)


def _commonest(values: Array) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _step(gaps: Array) -> int:
    """The usual gap, in the roundest unit that is close to it, since clocks jitter."""
    usual = int(np.quantile(gaps, 0.25, method="lower"))
    usual = int(np.quantile(gaps[gaps < 1.5 * usual], 0.5, method="lower"))
    if 2 * (gaps % usual == 0).sum() > len(gaps) + 1 and usual % 1000 == 0:
        # Sparse rows may seldom be neighbours, yet all lie on a finer calendar.
        finest = int(gaps.min())
        return finest if not (gaps % finest).any() and (gaps == finest).mean() > 0.05 else usual
    return next(
        round(usual / unit) * unit for unit in _UNITS.values() if abs(round(usual / unit) * unit / usual - 1) < 0.05
    )


def _open_steps(ticks: Array, follows: Array, step: int) -> tuple[int, ...]:
    """The weekdays and times of day that occur, if the others are absent too regularly for chance; else nothing."""
    daily = _DAY // step
    if daily > _LONGEST_SEASON:
        return ()
    days, hours = np.divmod(ticks % (7 * daily), daily)
    is_open = (np.isin(np.arange(7), days)[:, None] & np.isin(np.arange(daily), hours)).ravel()
    weeks, within = np.divmod(ticks, 7 * daily)
    open_ticks = weeks * is_open.sum() + is_open.cumsum()[within]
    spans, open_spans = np.diff(ticks)[follows], np.diff(open_ticks)[follows]
    closures = int((spans > open_spans).sum())
    is_weekend = np.flatnonzero(~is_open).tolist() == list(range(5 * daily, 7 * daily))
    # Most open steps must be there, or these are only sparse rows. A weekend is believed at first sight.
    regular = closures >= (1 if is_weekend else 3) and len(open_spans) >= 0.75 * open_spans.sum()
    return tuple(np.flatnonzero(is_open).tolist()) if regular else ()


def _monthly(times: Array, step: int, origin: int) -> Calendar:
    """The rule for the day of the month that most of the times keep."""
    moments = _milliseconds(times)
    offset = _commonest(moments - _months(times).astype("M8[M]").astype("M8[ms]").astype(np.int64))
    clock = offset % _DAY
    rules: list[tuple[int, DayOfMonth]] = [
        (30 * _DAY + clock, "fixed"),
        (offset, "fixed"),
        (clock, "first_weekday"),
        (30 * _DAY + clock, "last_weekday"),
    ]
    calendars = [Calendar("month", step, origin, (), *rule) for rule in rules]
    distinct = np.unique(times)
    return max(
        calendars, key=lambda calendar: (np.abs(calendar.times(calendar.ticks(distinct)) - distinct) < 0.5).sum()
    )
