"""The next version of a time series: its own rows and the new ones, fitted as its request asks."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid
from service.features.encoder import Encoder
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.series.timeline import shown_times
from service.numerics.arrays import Array
from service.tabular.table import Table
from service.training.passes import Passes
from service.training.request import request_of
from service.training.resolve import resolve
from service.training.series.fit import fit_series
from service.training.series.ordering import first_gap
from service.training.series.reading import timeline_features
from service.training.series.scoring import forecast_rows, joined, read_rows, series_of
from service.training.series.tables import Cells, read_cells, table_of
from service.training.update_guards import FORCE, refuse_implausible


def update_series(
    model: FittedModel, table: Table, passes: Passes, limits: Limits, forgetting: float, force: bool
) -> FittedModel:
    """`table` was read through the model's schema."""
    if forgetting != 1:
        raise Invalid(
            "not_for_time_series", "A time series takes no `forgetting`. To drop old rows, fit again without them."
        )
    features, timeline = timeline_features(model.schema), series_of(model).timeline
    with np.errstate(all="ignore"):
        columns, series, rows = read_rows(model, table, limits)
        if not np.isfinite(columns[-2:]).all(axis=0).any():
            raise Invalid("no_usable_rows", "No row has both a time and a target.")
        _check_later(model, columns[-2], series, rows)
        if not force:
            _check_plausible(model, columns, series, rows, limits)
        # The new rows go first, so that a message about one counts as the caller does.
        new, old = read_cells(table, features), map(Cells.of, features, timeline.columns)
        whole = table_of(
            {f.name: first.followed_by(second) for f, first, second in zip(features, new, old, strict=True)}
        )
        request = request_of(model)
        updated = _spelled_as(model, fit_series(resolve(request, whole, passes, limits), whole, passes))
    updated.report.formula = request.formula
    return replace(updated, request=model.request, updates=model.updates + 1)


def _check_later(model: FittedModel, times: Array, series: Array, rows: Array) -> None:
    timeline = series_of(model).timeline
    last = timeline.times[timeline.stops - 1][series[rows]]
    if (early := times[rows] <= last).any():
        row = rows[early.argmax()]
        given, known = shown_times(timeline.calendar, np.array([times[row], last[early.argmax()]]))
        raise Invalid(
            "repeated_observations",
            f"Data row {row + 1} is for {given}, and its series already runs to {known}. A time series takes "
            "only later rows. To correct one, roll back to an earlier version or fit again.",
        )


def _check_plausible(model: FittedModel, columns: Array, series: Array, rows: Array, limits: Limits) -> None:
    """A slip in a date would move the whole series on, and a slip in a value would start every forecast."""
    ordered = joined(model, columns, series, rows)
    timeline, is_new = ordered.timeline, ordered.rows >= 0
    missing = timeline.missing(timeline.calendar.ticks(timeline.times)) * is_new
    if missing.any():
        row = int((missing > 0).argmax())
        detail = f"{ordered.place(row)}: the series would have no row {first_gap(timeline, missing)}."
        raise Invalid("missing_periods", f"{detail} Check the dates, and send the rows between too. {FORCE}")
    found = forecast_rows(model, timeline, np.flatnonzero(is_new), limits)
    old = series_of(model).timeline
    low, high = (farthest.reduceat(old.target, old.starts)[found.series] for farthest in (np.fmin, np.fmax))
    refuse_implausible(model.target, found.actual, found.predicted, low, high, lambda at: ordered.place(found.rows[at]))


def _spelled_as(before: FittedModel, model: FittedModel) -> FittedModel:
    """A table in memory has no text, so its columns do not say how later rows are written."""
    pairs = zip(timeline_features(model.schema), timeline_features(before.schema), strict=True)
    *features, time, target = (new._replace(spelling=old.spelling) for new, old in pairs)
    schema = replace(model.schema, features=tuple(features), time=time, target=target)
    groups = model.groups and replace(model.groups, features=schema.features[-len(model.groups.features) :])
    return replace(model, encoder=Encoder(schema, model.spec), groups=groups)
