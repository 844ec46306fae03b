"""A time series' fit from start to end: order the rows, fit, backtest, report."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid, Notice, listed, quoted
from service.features.encoder import Encoder
from service.features.schema import InputSchema
from service.features.spec import ModelSpec, Variable
from service.features.transforms import Expression
from service.model.fitted import FittedModel
from service.model.groups.results import Groups
from service.model.report import Comparison, TimeAxis
from service.model.series.estimator import Series
from service.model.series.timeline import Timeline, shown_times
from service.numerics.arrays import Array
from service.numerics.losses import RMSE
from service.tabular.table import Table
from service.training.comparison import cannot_compare, verdict
from service.training.groups.keys import Grouping, find_groups, with_key_levels
from service.training.groups.summary import with_groups
from service.training.passes import Passes
from service.training.request import request_of
from service.training.resolve import Plan, resolve
from service.training.series.automatic import fit_automatic
from service.training.series.backtest import about_backtest
from service.training.series.ordering import Ordered, about_gaps, arrange
from service.training.series.reading import read_values, refuse_missing, timeline_features, with_ranges
from service.training.series.regression import fit_formula
from service.training.series.result import SeriesFit


def fit_series(plan: Plan, table: Table, passes: Passes, live_model: FittedModel | None = None) -> FittedModel:
    """With a `live_model`, the report compares the two backtests."""
    model, rows = _fit(plan, table, passes)
    if live_model:
        model.report.comparison = _compare(plan, model, rows, live_model, table, passes)
    return model


def _fit(plan: Plan, table: Table, passes: Passes) -> tuple[FittedModel, Array]:
    """With the row of the table that each row of the model's timeline was."""
    passes.stage("ordering the rows")
    schema, grouping, ordered = _read(plan, table, passes)
    timeline = ordered.timeline
    found = (
        fit_formula(plan, schema, ordered, passes)
        if plan.request.formula
        else fit_automatic(plan, schema, timeline, passes)
    )
    report, backtest = found.report, found.backtest
    report.target, report.features, report.time = schema.target.name, plan.schema.names, _time_axis(schema, timeline)
    report.metrics.test, report.fitted_on = backtest.metrics(), "all_rows"
    report.rows_dropped = table.info.rows - int(np.isfinite(timeline.columns).all(axis=0).sum())
    if report.rows_dropped:
        gappy = listed(f.name for f in timeline_features(schema) if (c := table.info.find(f.name)) and c.missing)
        message = f"Left out for a missing value in {gappy}: {report.rows_dropped:,} rows, and any that lag them."
        report.warnings.append(Notice("rows_dropped", message))
    report.warnings += about_gaps(timeline)
    target = Variable(schema.target.name, Expression.column(schema.target.name))
    series = Series(timeline, found.recurrence, backtest.rows, backtest.predicted)
    model = FittedModel(report, Encoder(schema, ModelSpec((), (), target)), series)
    if grouping:
        model = with_groups(model, _groups(grouping, found))
    fitted = ~np.isin(np.arange(len(timeline.stops)), list(found.failures))
    report.warnings += about_backtest(backtest, fitted, model.groups.describe if model.groups else None)
    return model, ordered.rows


def _read(plan: Plan, table: Table, passes: Passes) -> tuple[InputSchema, Grouping | None, Ordered]:
    request, schema = plan.request, plan.schema
    grouping = find_groups(request.group_by, table, passes, plan.limits) if request.group_by else None
    if grouping:
        schema = replace(schema, features=schema.features + grouping.features)
    columns = read_values(schema, with_key_levels(table, request.group_by))
    if request.missing == "error":
        refuse_missing(schema, columns)
    series = (
        grouping.keys.find(columns[len(plan.schema.features) : -2]) if grouping else np.zeros(columns.shape[1], int)
    )
    ordered = arrange(schema, columns, series, request.season)
    return with_ranges(schema, ordered.timeline.columns), grouping, ordered


def _time_axis(schema: InputSchema, timeline: Timeline) -> TimeAxis:
    assert schema.time
    calendar, last = timeline.calendar, timeline.times.max(keepdims=True)
    times = np.concatenate([timeline.times.min(keepdims=True), last, calendar.times(calendar.ticks(last) + 1)])
    first, latest, following = shown_times(calendar, times).tolist()
    return TimeAxis(
        column=schema.time.name, step=calendar.name, season=timeline.season, first=first, last=latest, next=following
    )


def _groups(grouping: Grouping, found: SeriesFit) -> Groups:
    assert found.coefficients
    scores = found.backtest.scores
    test = {
        name: np.asarray(getattr(scores, name), np.float64)
        for name in ("rows", "rmse", "mae", "coverage", "naive_rmse")
    }
    return Groups(
        grouping.features, grouping.keys, found.failures, found.coefficients, {"train": found.train, "test": test}
    )


def _compare(
    plan: Plan, model: FittedModel, rows: Array, live: FittedModel, table: Table, passes: Passes
) -> Comparison:
    """The live version's request is backtested on the same table, and the rows that both forecast decide."""
    if live.schema.time is None or live.request is None or live.target.name != model.target.name:
        raise cannot_compare(f"It is not a time series of {quoted(model.target.name)}.")
    request = request_of(live).model_copy(update={"validation": plan.request.validation})
    try:
        sides = (model, rows), _fit(resolve(request, table, passes, plan.limits), table, passes)
    except Invalid as error:
        raise cannot_compare(error.detail) from None
    errors = np.full((2, table.info.rows), np.nan)
    for own, (fitted, places) in zip(errors, sides, strict=True):
        series = fitted.estimator
        assert isinstance(series, Series)
        own[places[series.tested]] = series.timeline.target[series.tested] - series.backtest
    errors = errors[:, np.isfinite(errors).all(axis=0)]
    return verdict(RMSE, np.array([errors.shape[1], errors.shape[1], *np.square(errors).sum(axis=1)]))
