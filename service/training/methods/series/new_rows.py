"""The rows of a time series' next version: those that it keeps, and later ones."""

import numpy as np

from service.errors import Invalid
from service.model.estimators.series.estimator import series_of
from service.model.estimators.series.timeline import Timeline, shown_times
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.rows.series.joining import joined, read_rows
from service.rows.series.ordering import Ordered, first_gap
from service.rows.series.tables import Cells, read_cells, table_of
from service.tabular.table import Table
from service.training.methods.base import Observations
from service.training.update_guards import FORCE


def extended_table(model: FittedModel, new: Observations) -> Table:
    if new.forgetting != 1:
        raise Invalid(
            "not_for_time_series", "A time series takes no `forgetting`. To drop old rows, fit again without them."
        )
    features, timeline = model.schema.columns, series_of(model).timeline
    columns, series, rows = read_rows(model, new.table, new.limits)
    if not np.isfinite(columns[-2:]).all(axis=0).any():
        raise Invalid("no_usable_rows", "No row has both a time and a target.")
    _check_later(timeline, columns[-2], series, rows)
    if not new.force:
        _check_no_gap(joined(model, columns, series, rows))
    # The new rows go first, so that a message about one counts as the caller does.
    later, kept = read_cells(new.table, features), map(Cells.of, features, timeline.columns)
    return table_of({f.name: first.followed_by(second) for f, first, second in zip(features, later, kept, strict=True)})


def _check_later(timeline: Timeline, times: Array, series: Array, rows: Array) -> None:
    last = timeline.times[timeline.stops - 1][series[rows]]
    if (early := times[rows] <= last).any():
        row = rows[early.argmax()]
        given, known = shown_times(timeline.calendar, np.array([times[row], last[early.argmax()]]))
        raise Invalid(
            "repeated_observations",
            f"Data row {row + 1} is for {given}, and its series already runs to {known}. A time series takes "
            "only later rows. To correct one, roll back to an earlier version or fit again.",
        )


def _check_no_gap(ordered: Ordered) -> None:
    """A slip in a date would move the whole series on."""
    timeline = ordered.timeline
    missing = timeline.missing(timeline.calendar.ticks(timeline.times)) * (ordered.rows >= 0)
    if missing.any():
        place = ordered.place(int((missing > 0).argmax()))
        detail = f"{place}: the series would have no row {first_gap(timeline, missing)}."
        raise Invalid("missing_periods", f"{detail} Check the dates, and send the rows between too. {FORCE}")
