"""The rows of a time series' next version: those that it keeps, and later ones."""

from dataclasses import dataclass, replace

import numpy as np

from service.clocks import AS_WRITTEN, clock_named, find_clock
from service.errors import Invalid, Notice
from service.model.estimators.series.estimator import series_of
from service.model.estimators.series.rows import Aggregation, SeriesRows
from service.model.estimators.series.timeline import Timeline
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.calendars.aggregation import Activity
from service.numerics.calendars.spacing import with_local_clock
from service.rows.series.filling import LONGEST_HOLIDAY, idle_days, pauses
from service.rows.series.joining import continues, joined, read_rows
from service.rows.series.notices import as_zeros, first_gap, no_transaction
from service.rows.series.ordering import Ordered
from service.rows.series.tables import ROWS, Cells, read_cells, read_columns, table_of
from service.tabular.table import Table
from service.training.methods.base import Observations
from service.training.update_guards import FORCE

# So many of a series' times stand for all in the search for its zone.
_SAMPLED_TIMES = 500
_SEND_THOSE_BETWEEN = f"Check the dates, and send the rows between too. {FORCE}"


@dataclass(frozen=True)
class Extended:
    """A table with the new rows first, so that a message about one counts as the caller does."""

    table: Table
    given: int
    """How many rows are new."""
    aggregation: Aggregation | None = None
    """If set, the rows are steps of transactions, with `ROWS` among their columns."""
    notices: tuple[Notice, ...] = ()


def extended_table(model: FittedModel, new: Observations) -> Extended:
    if new.forgetting != 1:
        detail = "A time series takes no `forgetting`. To drop old rows, fit it with a `window`."
        raise Invalid("not_for_time_series", detail)
    features, timeline = model.schema.columns, series_of(model).timeline
    later, notices = read_rows(model, new.table, new.limits), tuple[Notice, ...]()
    cells = read_cells(later.table, features)
    if np.isnan(cells[-2].values).all() or (np.isnan(cells[-1].values).all() and not model.schema.inputs):
        raise Invalid("no_usable_rows", "No row has both a time and a target.")
    cells[-2] = _on_known_clock(timeline, new.table, cells[-2])
    if (aggregation := timeline.aggregation) and later.activity:
        notices = _check_transactions(timeline, aggregation, later.rows, later.activity, new.force)
        aggregation = _followed_by(aggregation, later.activity, cells[-2].timezone)
    else:
        _check_later(timeline, later.rows, cells[-2].timezone)
        if not new.force:
            _check_no_gap(joined(model, later), cells[-2].timezone)
    kept = _kept(timeline, later.rows)
    pairs = zip(features, cells, kept.columns, strict=True)
    columns = {feature.name: own.followed_by(Cells.of(feature, values)) for feature, own, values in pairs}
    if aggregation:
        columns[ROWS] = Cells("number", np.append(read_columns(later.table, [ROWS])[0], kept.counts))
    return Extended(table_of(columns), later.table.info.rows, aggregation, notices)


def caught_up(model: FittedModel, earlier: FittedModel) -> Extended | None:
    """A model's rows, and those that an `earlier` version has from after each series' last; None if there are none."""
    ours, theirs = series_of(model).timeline, series_of(earlier).timeline
    if ours.names != theirs.names or ours.calendars.usual.step != theirs.calendars.usual.step:
        return None
    own, other = (_kept(timeline, timeline.aside[np.zeros(0, np.intp)]) for timeline in (ours, theirs))
    pairs = zip(model.schema.columns, own.columns, earlier.schema.columns, other.columns, strict=True)
    cells = [Cells.of(feature, values).followed_by(Cells.of(same, later)) for feature, values, same, later in pairs]
    keys = [np.zeros(len(own) + len(other)), *(key.values for key in cells[len(model.schema.inputs) : -2])]
    series = np.unique(np.array(keys), axis=1, return_inverse=True)[1]
    both, count = replace(own + other, series=series), int(series.max()) + 1
    is_own = np.arange(len(both)) < len(own)
    # The table's last step may be incomplete, and a series that it lacks goes on only if it has run past the table.
    end, known = (both.latest(count, side & both.has_target) for side in (is_own, ~is_own))
    whole = both.latest(count, is_own & both.has_target & (both.times <= ours.end))
    behind = (known > np.where(np.isinf(end), end.max(), end))[series]
    replaced = behind & (both.times > whole[series]) & (both.times <= known[series])
    if not (added := np.count_nonzero(replaced & ~is_own)):
        return None
    kept = replaced != is_own
    columns = {name: each._replace(values=each.values[kept]) for name, each in zip(ours.names, cells, strict=True)}
    if (aggregation := ours.aggregation) and theirs.aggregation:
        last, old = aggregation.bins.containing(ours.times).max(), theirs.aggregation.activity
        parts = [aggregation.activity[aggregation.activity.ticks <= last], old[old.ticks > last]]
        aggregation = replace(aggregation, activity=Activity.merged(parts)) if parts[1].ticks.size else aggregation
        columns[ROWS] = Cells("number", both.counts[kept])
    notice = Notice("observations_kept", f"{added:,} rows that are later than the dataset's came from /observations.")
    return Extended(table_of(columns), 0, aggregation, (notice,))


def _kept(timeline: Timeline, later: SeriesRows) -> SeriesRows:
    """The model's rows, less those that it made itself, and those planned for a step that now has a row."""
    rows, aside = timeline.rows, timeline.aside
    is_first = np.isin(np.arange(len(rows)), timeline.starts)
    stands_in = timeline.is_empty[rows.series] & np.isin(rows.series, aside.series[aside.has_target])
    rows = rows[~stands_in & ((rows.counts > 0) | is_first | ~rows.has_target)] + aside
    planned, kept = np.flatnonzero(~rows.has_target), np.ones(len(rows), bool)
    steps = [some.series + 1j * timeline.calendars.ticks(some.times, some.series) for some in (rows[planned], later)]
    kept[planned] = ~np.isin(steps[0], steps[1])
    return rows[kept]


def _on_known_clock(timeline: Timeline, table: Table, times: Cells) -> Cells:
    """The new times. If the model knows one offset and they bring another, they are on the zone that has both."""
    clock, column = clock_named(times.timezone or "UTC"), table.info.find(timeline.names[-2])
    offsets = column and column.offsets
    if clock.fixed_offset is None or not offsets or offsets in ("UTC", AS_WRITTEN, clock.name):
        return times
    own = clock_named(offsets)
    instants = own.instants(clock.local(times.values))
    old, new = (np.unique(some[~np.isnan(some)]) for some in (timeline.times, instants))
    old, new = (some[np.linspace(0, len(some) - 1, _SAMPLED_TIMES).astype(int)] for some in (old, new))
    found = clock_named(find_clock(np.append(old, new), np.append(clock.offsets(old), own.offsets(new))))
    return times._replace(values=instants, timezone=found.name) if len(found.changes[0]) else times


def _followed_by(aggregation: Aggregation, new: Activity, timezone: str | None) -> Aggregation:
    """The aggregation with the new transactions' activity, on the clock that they may have made known."""
    bins = aggregation.bins
    if timezone != bins.timezone:
        bins = with_local_clock(bins, timezone)
        first, last = (bins.clock.instants(aggregation.bins.clock.local(own)) for own in (new.earliest, new.latest))
        new = replace(new, earliest=first, latest=last)
    return Aggregation(aggregation.how, bins, Activity.merged([aggregation.activity, new]))


def _check_later(timeline: Timeline, rows: SeriesRows, timezone: str | None) -> None:
    """Refuses a row that is not after its series' last. In an hour that the clock repeats, it may be the second."""
    clock, last, times = clock_named(timezone or "UTC"), timeline.latest[rows.series], rows.times
    if len(clock.changes[0]):
        times = clock.instants(timeline.calendars.usual.clock.local(times), second_time=True)
    _refuse_early(timeline, rows, (times <= last) & ~timeline.is_empty[rows.series], last)


def _refuse_early(timeline: Timeline, rows: SeriesRows, early: Array, last: Array) -> None:
    if early.any():
        row = early.argmax()
        given, known = timeline.calendars[rows.series[row]].written(np.array([rows.times[row], last[row]]))
        place = "A row" if timeline.aggregation else f"Data row {rows.places[row] + 1}"
        raise Invalid(
            "repeated_observations",
            f"{place} is for {given}, and its series already runs to {known}. A time series takes only later rows. "
            "To correct one, roll back to an earlier version or fit again.",
        )


def _check_no_gap(ordered: Ordered, timezone: str | None) -> None:
    """A slip in a date would move the whole series on."""
    timeline = ordered.timeline
    if timezone != timeline.calendars.usual.timezone:
        # The hour that the newly known zone skips is no gap.
        distinct = tuple(replace(calendar, timezone=timezone) for calendar in timeline.calendars.distinct)
        columns = timeline.columns.copy()
        columns[-2] = distinct[0].clock.instants(timeline.calendars.usual.clock.local(timeline.times))
        timeline = replace(timeline, calendars=replace(timeline.calendars, distinct=distinct), columns=columns)
    last = np.full(len(timeline.stops), -1)
    np.maximum.at(last, timeline.series[known := np.flatnonzero(~np.isnan(timeline.target))], known)
    missing = timeline.absent * ((ordered.rows >= 0) & (np.arange(len(ordered.rows)) <= last[timeline.series]))
    if missing.any():
        place = ordered.place(int((missing > 0).argmax()))
        detail = f"{place}: the series would have no row {first_gap(timeline, missing)}."
        raise Invalid("missing_periods", f"{detail} {_SEND_THOSE_BETWEEN}")


def _check_transactions(
    timeline: Timeline, aggregation: Aggregation, rows: SeriesRows, new: Activity, force: bool
) -> tuple[Notice, ...]:
    """Refuses those of a step that their series has had, and those after a long run of steps without any."""
    bins, had = aggregation.bins, timeline.rows + timeline.aside
    old = aggregation.sound
    end = old.ticks[-1:]
    last = had.latest(len(timeline.stops), (had.counts > 0) & (had.times <= bins.times(end)[0]))[rows.series]
    adds_to_last = force or continues(timeline, aggregation, new)
    _refuse_early(timeline, rows, (rows.times < last) | ((rows.times == last) & (not adds_to_last)), last)
    if aggregation.fills and bins.unit != "number" and (days := idle_days(old, new)) > LONGEST_HOLIDAY and not force:
        detail = f"The step {bins.written(bins.times(end))[0]} would have no transaction for {days:,} days."
        raise Invalid("missing_periods", f"{detail} {_SEND_THOSE_BETWEEN}")
    ticks = np.append(end, new.ticks[new.ticks > end])
    before = np.flatnonzero(np.diff(ticks) > 1)
    unusual, long = pauses(timeline.calendars.usual, aggregation, ticks[before], ticks[before + 1])
    if long.any() and not force:
        pause = no_transaction(bins, *ticks[before[long][0] :][:2])
        raise Invalid("missing_periods", f"{pause} {_SEND_THOSE_BETWEEN}")
    # The fit itself speaks of a long one.
    short = before[unusual & ~long & aggregation.fills][:1]
    return tuple(as_zeros(no_transaction(bins, *ticks[at:][:2])) for at in short)
