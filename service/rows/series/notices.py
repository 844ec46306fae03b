"""The warnings about how a table's rows became a timeline: its gaps, and the rows that were set aside."""

from collections.abc import Callable, Iterator

import numpy as np

from service.clocks import changing_zone
from service.errors import Notice
from service.model.estimators.series.rows import SeriesRows
from service.model.estimators.series.timeline import Timeline
from service.numerics.arrays import Array
from service.numerics.calendars.calendar import DAY, Calendar
from service.rows.series.filling import pauses
from service.rows.series.ordering import Ordered

_MOST_NAMED = 5
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def first_gap(timeline: Timeline, missing: Array) -> str:
    """Where the first of the steps that are missing before each row is."""
    row = int((missing > 0).argmax())
    before, after = timeline.written([row - 1, row])
    return f"between {before} and {after}"


def about_gaps(timeline: Timeline) -> Iterator[Notice]:
    if total := int(timeline.absent.sum()):
        steps = "1 step has no row," if total == 1 else f"{total:,} steps have no row, the first"
        zero = "" if timeline.aggregation else " If a missing row means zero, set `aggregate` to sum."
        yield Notice(
            "missing_periods",
            f"{steps} {first_gap(timeline, timeline.absent)}. No lag reaches across a gap, so the rows that would need "
            f"one were left out.{zero}",
        )


def about_pauses(timeline: Timeline) -> Iterator[Notice]:
    """The warning that a long run of steps became zeros, as no series had a transaction in it."""
    if (aggregation := timeline.aggregation) and aggregation.fills:
        bins = aggregation.bins
        ticks = aggregation.sound.ticks
        before = np.flatnonzero((np.diff(ticks) > 1) & (bins.times(ticks[1:]) > timeline.times.min()))
        long = before[pauses(timeline.calendars.usual, aggregation, ticks[before], ticks[before + 1])[1]]
        if len(long):
            yield as_zeros(no_transaction(bins, *ticks[long[-1] :][:2]))


def no_transaction(bins: Calendar, before: int, after: int) -> str:
    return "There is no transaction between {} and {}.".format(*bins.written(bins.times(np.array([before, after]))))


def as_zeros(pause: str) -> Notice:
    return Notice("missing_periods", f"{pause} Those steps count as zero.")


def about_clock(timeline: Timeline) -> Iterator[Notice]:
    """The warning that a day's hours are known by one offset, which summer time may change."""
    calendar, times = timeline.calendars.usual, timeline.times
    offset = calendar.clock.fixed_offset if calendar.unit == "millisecond" and calendar.step < DAY else None
    if offset and (zone := changing_zone(offset, np.linspace(times.min(), times.max(), 20))):
        yield Notice(
            "unknown_zone",
            f"All the times have the offset {calendar.timezone}, and forecasts keep it. If summer time starts or "
            f"ends, they will be an hour off. Upload the table with its `timezone`, such as `timezone={zone}`.",
        )


def about_odd_rows(ordered: Ordered, given: int, where: Callable[[int], str]) -> Iterator[Notice]:
    """Only the table's first rows, so many as are `given`, are the caller's. `where` names a series."""
    timeline = ordered.timeline

    def named(rows: SeriesRows, weekday: bool = False) -> str:
        some, names = rows[np.argsort(-rows.times, kind="stable")[:_MOST_NAMED]], []
        for time, text, series, place in zip(
            some.times, timeline.calendars.written(some.times, some.series), some.series, some.places, strict=True
        ):
            day = int(timeline.calendars[series].clock.local(np.array(time)) // 1 + 3) % 7
            name = f"{_WEEKDAYS[day]} {text}" if weekday else str(text)
            name += where(series)
            names.append(name + (f" (data row {place + 1})" if place < given and not timeline.aggregation else ""))
        return "; ".join(names) + (f"; and {len(rows) - len(some):,} more" if len(rows) > len(some) else "")

    if far := ordered.odd.get("far"):
        advice = "If the date is mistyped, correct it and fit again."
        yield Notice("unusual_value", f"Left out for a time far from all the others: {named(far)}. {advice}")
    if closed := ordered.odd.get("closed"):
        cause = "Left out as rare rows at times when the series is otherwise closed"
        yield Notice(
            "unusual_value", f"{cause}: {named(closed, True)}. Such a time opens once it has rows week after week."
        )
    for end, outcome in (("first", "starts within it"), ("last", "ends within it; later rows will complete it")):
        if rows := ordered.odd.get(end):
            (time,) = timeline.calendars.written(rows.times[:1], rows.series[:1])
            yield Notice(
                "partial_step", f"The {end} step, {time}, is incomplete and was left out. The table {outcome}."
            )
