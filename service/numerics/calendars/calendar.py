"""A series' calendar: the step between its times, the steps that are missing, its seasons and the times to come.

Times are days since 1970 in UTC, or whole numbers. A tick is a step's number on the calendar. Ticks follow the local
clock, so 24 hourly ticks back is always the same hour of the day before.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from service.clocks import AS_WRITTEN, Clock, clock_named, is_clock
from service.numerics.arrays import Array

DAY = 86_400_000  # Dates are counted in milliseconds, which float days still hold exactly enough.
HOUR, WEEK = DAY // 24, 7 * DAY
_YEAR = 365.2425 * DAY
MONDAY = 4 * DAY
UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60_000, "second": 1000, "millisecond": 1}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
STEP_PATTERN = rf"^(?:([1-9][0-9]{{0,3}}) ?)?({'|'.join([*_MONTHS, *UNITS])})s?$"
LONGEST_SEASON = 1440
_LONGEST_WEEK = 672

# The days by which each day of the week, from Monday, moves to be a weekday.
_TO_WEEKDAY = {"first_weekday": (0, 0, 0, 0, 0, 2, 1), "last_weekday": (0, 0, 0, 0, 0, -1, -2)}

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
    its last day if that is sooner, and then move to a weekday if `day` says so. One that is up to `lead` before the
    month counts for it, as a meter that is read around the first.

    Steps are counted on the clock of `timezone` or, if they are `elapsed` time, only shown on it.
    """

    unit: Literal["number", "millisecond", "month"]
    step: int
    origin: int
    open_steps: tuple[int, ...] = ()
    offset: int = 0
    day: DayOfMonth = "fixed"
    lead: int = 0
    timezone: str | None = None
    elapsed: bool = False

    @property
    def clock(self) -> Clock:
        return clock_named(self.timezone or "UTC")

    @property
    def skips_hours(self) -> bool:
        """Whether a change of the clock takes steps away in spring, and shows some twice in autumn."""
        return self._is_local and self.unit == "millisecond" and self.step <= HOUR and len(self.clock.changes[0]) > 0

    def ticks(self, times: Array) -> Array:
        """The nearest tick to each time. One at which the calendar is closed gets the next that is open."""
        ticks = self._nearest(times)
        if self.open_steps:
            weeks, within = np.divmod(ticks, WEEK // self.step)
            ticks = weeks * len(self.open_steps) + np.searchsorted(self.open_steps, within)
        return ticks

    def containing(self, times: Array) -> Array:
        """The step that each time falls in, on a calendar that is never closed."""
        counts = self._counts(times)
        return np.asarray(
            ((months_of(counts + self.lead) if self.unit == "month" else counts) - self.origin) // self.step
        )

    def starts(self, ticks: Array) -> Array:
        """When each of those steps begins."""
        return replace(self, offset=0, day="fixed").times(ticks) - self.lead / DAY

    def times(self, ticks: Array) -> Array:
        return self._instants(self._counts_at(ticks))

    def local_times(self, ticks: Array) -> Array:
        """What the calendar's clock shows at each tick."""
        return np.asarray(self._counts_at(ticks) / (1 if self.unit == "number" else DAY))

    def is_closed(self, times: Array) -> Array:
        """Which times are on a day, or at an hour, that the calendar skips."""
        if not self.open_steps:
            return np.zeros(times.shape, bool)
        return np.isin(self._nearest(times) % (WEEK // self.step), self.open_steps, invert=True)

    def is_repeat(self, times: Array) -> Array:
        """Which times are the second that a step has, in the hour that the clock repeats."""
        return self.clock.is_repeat(times) if self.skips_hours else np.zeros(times.shape, bool)

    def days(self, times: Array, after: bool) -> Array:
        """The first local day of the step at each time or, with `after`, the first day after it."""
        local = milliseconds(self.clock.local(times))
        if self.unit == "month":
            months = months_of(local + self.lead) + after * self.step
            return np.asarray(months.astype("M8[M]").astype("M8[D]").astype(np.int64))
        return np.asarray(local // DAY + after * max(self.step // DAY, 1))

    def is_off(self, times: Array) -> Array:
        """Which times belong to no step. A date may be a little off, as with summer time or a week's last holiday."""
        if self.unit == "month":
            return np.asarray((months_of(self._counts(times) + self.lead) - self.origin) % self.step != 0)
        slack = 0 if self.unit == "number" else self.step * (0.45 if self.step >= WEEK else 0.25)
        return np.asarray(np.abs(self._counts(times) - self._counts_at(self.ticks(times))) > slack)

    def missing(self, ticks: Array) -> Array:
        """How many steps are missing after each tick but the last. Up to two weeks of whole days are holidays."""
        missing = np.diff(ticks) - 1
        if not self.open_steps:
            return missing
        if self._steps_a_day:
            whole_days = missing % self._steps_a_day == 0
        else:
            days = np.array(self.open_steps) * self.step // DAY
            opens = np.append(True, np.diff(days) > 0)
            whole_days = opens[(ticks[:-1] + 1) % len(days)] & opens[ticks[1:] % len(days)]
        return np.where((missing > 0) & (missing <= 2 * len(self.open_steps)) & whole_days, 0, missing)

    def absent(self, times: Array) -> Array:
        """How many steps are `missing` after each time but the last, without those that the clock skips in spring."""
        missing = self.missing(self.ticks(times))
        elapsed = np.rint(np.diff(times) * DAY / self.step).astype(np.int64) - 1
        return elapsed.clip(0, missing) if self.skips_hours else missing

    def is_skipped(self, ticks: Array) -> Array:
        """Which steps never happen, as the clock goes forward over them."""
        if not self.skips_hours:
            return np.zeros(ticks.shape, bool)
        return np.asarray(self._counts(self.times(ticks)) != self._counts_at(ticks))

    def following(self, last: Array, count: int) -> tuple[Array, Array]:
        """The next so many times after each of the `last`, and how many ticks ahead each is.

        That is 1, 2, 3 … but across a change of the clock, where a tick is passed over or has two times.
        """
        ahead = np.tile(np.arange(1, count + 1), (len(last), 1))
        times = self.times(self.ticks(last)[:, None] + ahead)
        if self.skips_hours:
            changes, margin = self.clock.changes[0], 2 * HOUR / DAY
            near = changes.searchsorted(last - margin) < changes.searchsorted(times[:, -1] + margin)
            for time in np.unique(last[near]):
                times[last == time], ahead[last == time] = self._across_change(time, count)
        return times, ahead

    def written(self, times: Array) -> Array:
        """Whole numbers, or ISO dates that are as precise as the calendar needs."""
        if self.unit == "number":
            return times.astype(np.int64)
        distinct, places = np.unique(milliseconds(times), return_inverse=True)
        step = DAY if self.unit == "month" else self.step
        finest = step if self.timezone and step % DAY == 0 else np.gcd.reduce(np.append(distinct, step))
        unit = "D" if finest % DAY == 0 else "s" if finest % 1000 == 0 else "ms"
        return np.asarray(clock_named(self.timezone or AS_WRITTEN).written(distinct / DAY, unit)[places])

    def is_sound(self) -> bool:
        """Whether a calendar from outside can be used."""
        if not (0 < self.step < 2**53 and abs(self.origin) < 2**53 and 0 <= self.offset < 31 * DAY):
            return False
        if not (0 <= self.lead < 31 * DAY and is_clock(self.clock.name)):
            return False
        within_week = (np.diff([-1, *self.open_steps, WEEK // self.step]) > 0).all()
        return not self.open_steps or bool(self.unit == "millisecond" and DAY % self.step == 0 and within_week)

    def cycles(self, season: int | None = None) -> Cycles:
        """The cycles that people keep at this spacing, or only the `season` that is given, if it is another."""
        usual = self._usual_cycles()
        return usual if season in (None, usual.season) else Cycles(season or 1, season or 1)

    @property
    def name(self) -> str:
        """The step in words: "day", "15 minutes", "trading day"."""
        if self.unit == "number":
            return str(self.step)
        if self.open_steps and self.step == DAY:
            return "trading day"
        units = _MONTHS if self.unit == "month" else UNITS
        unit, size = next((unit, size) for unit, size in units.items() if self.step % size == 0)
        return unit if self.step == size else f"{self.step // size} {unit}s"

    @cached_property
    def _steps_a_day(self) -> int:
        """The open steps of each open day, or 0 if the days differ in that."""
        counts = set(Counter(step * self.step // DAY for step in self.open_steps).values())
        return counts.pop() if len(counts) == 1 else 0

    @property
    def _is_local(self) -> bool:
        return self.timezone not in (None, "UTC") and not self.elapsed

    def _counts(self, times: Array) -> Array:
        """Times in the calendar's own measure: whole numbers, or milliseconds on its clock."""
        if self.unit == "number":
            return times.astype(np.int64)
        counts = milliseconds(self.clock.local(times) if self._is_local else times)
        if self.timezone and self.unit == "millisecond" and self.step % DAY == 0 and self.origin % DAY:
            # Such a step is shown as its date alone, so the date must lead back to it.
            counts = np.where(counts % DAY == 0, counts + self.origin % DAY, counts)
        return counts

    def _nearest(self, times: Array) -> Array:
        counts = self._counts(times)
        counts = months_of(counts + self.lead) if self.unit == "month" else counts
        return np.asarray((counts - self.origin + self.step // 2) // self.step)

    def _counts_at(self, ticks: Array) -> Array:
        if self.open_steps:
            weeks, within = np.divmod(ticks, len(self.open_steps))
            ticks = weeks * (WEEK // self.step) + np.array(self.open_steps)[within]
        counts = self.origin + ticks * self.step
        return day_in_month(counts, self.offset, self.day) if self.unit == "month" else counts

    def _instants(self, counts: Array, second_time: bool = False) -> Array:
        times = np.asarray(counts / (1 if self.unit == "number" else DAY))
        return self.clock.instants(times, second_time) if self._is_local else times

    def _across_change(self, last: float, count: int) -> tuple[Array, Array]:
        (tick,), spare = self.ticks(np.array([last])), 2 * HOUR // self.step
        ticks = tick + np.arange(-spare, 2 * count + spare)
        counts = self._counts_at(ticks[~self.is_skipped(ticks)])
        times = np.union1d(self._instants(counts), self._instants(counts, second_time=True))
        times = times[times > last + self.step / DAY / 2][:count]
        return times, np.maximum(self.ticks(times) - tick, 1)

    def _usual_cycles(self) -> Cycles:
        if self.unit == "number":
            return Cycles()
        if self.unit == "month":
            return Cycles(12 // self.step, 12 / self.step) if 12 % self.step == 0 else Cycles()
        week = len(self.open_steps) or WEEK // self.step
        if self.step == DAY:
            return Cycles(week, week, year=None if self.open_steps else _YEAR / DAY)
        if self.step > DAY:
            return Cycles(round(_YEAR / self.step), _YEAR / self.step) if self.step in (WEEK, 2 * WEEK) else Cycles()
        for cycle in (DAY, UNITS["hour"], UNITS["minute"]):
            if cycle % self.step == 0 and 1 < (season := cycle // self.step) <= LONGEST_SEASON:
                season = (self._steps_a_day or week) if self.open_steps else season
                return Cycles(season, season, week=week if season < week <= _LONGEST_WEEK else None)
        return Cycles()


def milliseconds(times: Array) -> Array:
    return np.asarray(np.rint(times * DAY), np.int64)


def months_of(moments: Array) -> Array:
    """The whole months since January 1970, of times in milliseconds."""
    return _converted(moments // DAY, "M8[D]", "M8[M]")


def day_in_month(months: Array, offset: Array | int, rule: DayOfMonth) -> Array:
    """The time in each month, in milliseconds, that a monthly calendar with that `offset` and rule has."""
    first, following = (_converted(months + more, "M8[M]", "M8[D]") for more in (0, 1))
    days = np.minimum(first + offset // DAY, following - 1)
    if rule != "fixed":
        days = days + np.array(_TO_WEEKDAY[rule])[(days + 3) % 7]
    return np.asarray(days * DAY + offset % DAY)


def _converted(counts: Array, unit: str, to_unit: str) -> Array:
    """Counts of one of NumPy's units of time as counts of another."""
    # Many series share few dates, and looking one up is several times as fast as working it out.
    if counts.size > 1000 and np.ptp(counts) < counts.size // 4:
        return np.asarray(_converted(np.arange(counts.min(), counts.max() + 1), unit, to_unit)[counts - counts.min()])
    return counts.astype(unit).astype(to_unit).astype(np.int64)


def named_step(name: str) -> Calendar | None:
    """The calendar of such as "month" or "15 minutes". Weeks start on Monday, and quarters in January."""
    if not (match := re.fullmatch(STEP_PATTERN, name)):
        return None
    count, unit = int(match[1] or 1), match[2]
    if unit in _MONTHS:
        return Calendar("month", count * _MONTHS[unit], 0)
    return Calendar("millisecond", count * UNITS[unit], MONDAY)
