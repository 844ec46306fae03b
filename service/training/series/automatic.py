"""Fits and backtests the automatic equation of each series."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid, Notice, listed
from service.features.encoder import Encoder
from service.features.schema import InputSchema
from service.model.report import Metrics, ModelMetrics, Report
from service.model.series.automatic import AutomaticEquation, input_terms
from service.model.series.timeline import Timeline
from service.numerics.timeseries.automatic import LONGEST_WINDOW, fewest_rows, fit_equations
from service.numerics.timeseries.panel import Panel, ranges
from service.training.passes import Passes, in_threads
from service.training.preparation import with_feature_levels
from service.training.resolve import Plan
from service.training.scores import finite
from service.training.series.backtest import LEVEL, OneStep, folds_for
from service.training.series.ordering import check_cells
from service.training.series.request import MOST_AUTOMATIC_TERMS
from service.training.series.result import SeriesFit, too_few_rows
from service.training.series.terms import Terms


def fit_automatic(plan: Plan, schema: InputSchema, timeline: Timeline, passes: Passes) -> SeriesFit:
    """`schema` is the plan's as it was learned, and then any keys."""
    inputs = InputSchema(schema.features[: len(plan.schema.features)], schema.target)
    encoder = Encoder(inputs, replace(with_feature_levels(plan.spec, inputs), centred_products=False))
    if (terms := encoder.spec.count_terms()) > MOST_AUTOMATIC_TERMS:
        detail = f"The features make {terms:,} terms, and a time series without a formula takes {MOST_AUTOMATIC_TERMS}."
        raise Invalid("too_many_terms", f"{detail} Name fewer, or give a `formula`.")
    cycles = timeline.calendar.cycles(plan.request.season)
    reach = max(cycles.season, cycles.week or 0) + 8
    check_cells(timeline.count_steps(reach), len(timeline.names), plan.limits)
    steps = timeline.steps(reach)
    panel = Panel(steps.columns[-1], input_terms(encoder, steps.columns), steps.ticks, steps.starts, steps.stops)
    if np.nanmax(np.abs(np.append(panel.inputs, panel.values)), initial=0) > 1e150:
        raise Invalid("out_of_range", "The values are too far from 1 to compute with. Change their units.")
    usable = panel.present & np.append(False, panel.present[:-1])
    usable[steps.starts] = False
    recent = np.maximum(steps.starts, steps.stops - LONGEST_WINDOW)
    failures = too_few_rows(panel.complete_rows([1], recent, steps.stops), fewest_rows(terms) + 2)
    fitted = np.setdiff1d(np.arange(len(steps.starts)), list(failures))

    passes.stage("fitting and backtesting")
    folds = folds_for(plan.request.validation, usable, steps, fewest_rows(terms))
    series, origins, stops = (
        part[np.isin(folds.series, fitted)] for part in (folds.series, folds.origins, folds.stops)
    )
    windows = steps.starts[np.append(fitted, series)], np.append(steps.stops[fitted], origins)
    equations = fit_equations(panel, *windows, cycles, in_threads)
    positions, fold = ranges(origins, stops)
    positions, fold = positions[usable[positions]], fold[usable[positions]]
    figures = AutomaticEquation(encoder, equations).one_step(steps, positions, series[fold], len(fitted) + fold, LEVEL)
    backtest = OneStep.of(timeline, np.searchsorted(steps.positions, positions), figures)

    # A series that failed gets another's equation, which is never used.
    own = np.minimum(np.searchsorted(fitted, np.arange(len(steps.starts))), len(fitted) - 1)
    recurrence = AutomaticEquation(encoder, equations[own].without_unused_lags())
    positions, series = ranges(recent[fitted], steps.stops[fitted])
    predicted = recurrence.one_step(steps, positions, fitted[series], fitted[series], None)[0]
    known = np.isfinite(errors := panel.values[positions] - predicted)
    rows, rss, absolute = (
        np.bincount(fitted[series[known]], w, len(own)) for w in (None, errors[known] ** 2, np.abs(errors[known]))
    )
    train = Metrics(
        rows=rows.sum(),
        rss=finite(rss.sum()),
        mse=finite(rss.sum() / rows.sum()),
        rmse=finite(np.sqrt(rss.sum() / rows.sum())),
        mae=finite(absolute.sum() / rows.sum()),
    )
    written = Terms.of(recurrence, schema, timeline, cycles)
    grouped = bool(plan.request.group_by)
    report = Report(
        solver="autoregression",
        target=schema.target.name,
        features=[],
        coefficients=[] if grouped else written.coefficients(0),
        metrics=ModelMetrics(train=train),
        equation=None if grouped else written.equation(0),
    )
    if terms and not recurrence.equations.lags.size and (train.rmse or 0) < 1e-8 * np.nanstd(panel.values):
        message = f"{listed(inputs.names)} give the target exactly. Leave out whatever is not known ahead of it."
        report.warnings.append(Notice("target_leak", message))
    per_series = {"rows": rows.astype(np.float64), "rmse": np.sqrt(rss / rows), "mae": absolute / rows}
    return SeriesFit(recurrence, backtest, report, failures, written.table(fitted) if grouped else None, per_series)
