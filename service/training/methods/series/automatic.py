"""Fits and backtests the automatic equation of each series."""

from dataclasses import replace
from itertools import pairwise, starmap

import numpy as np

from service.errors import Invalid, listed
from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores
from service.features.encoder import Encoder
from service.features.schema import InputSchema
from service.model.estimators.series.automatic import AutomaticEquation, input_terms
from service.model.estimators.series.timeline import Timeline
from service.model.estimators.stack import level_starts, own_terms
from service.model.prediction import LEVEL
from service.model.results import GroupWarning, Results
from service.numerics.arrays import Array
from service.numerics.timeseries.automatic import LONGEST_WINDOW, fewest_rows, fit_equations
from service.numerics.timeseries.equation import Equations
from service.numerics.timeseries.panel import Panel, ranges
from service.rows.passes import Passes, in_threads
from service.rows.series.limit import check_cells
from service.rows.series.ordering import Ordered
from service.training.methods.regression.preparation import with_feature_levels
from service.training.methods.series.equations import SeriesFit, folds_for, too_few_rows
from service.training.methods.series.request import MOST_AUTOMATIC_TERMS
from service.training.methods.series.terms import coefficient_table
from service.training.resolve import Plan


def fit_automatic(plan: Plan, schema: InputSchema, ordered: Ordered, passes: Passes) -> SeriesFit:
    """`schema` is the plan's as it was learned, and then any keys."""
    inputs, timeline = InputSchema(schema.inputs, schema.target), ordered.timeline
    encoder = Encoder(inputs, replace(with_feature_levels(plan.spec, inputs), centred_products=False))
    if (terms := encoder.spec.count_terms()) > MOST_AUTOMATIC_TERMS:
        detail = f"The features make {terms:,} terms, and a time series without a formula takes {MOST_AUTOMATIC_TERMS}."
        raise Invalid("too_many_terms", f"{detail} Name fewer, or give a `formula`.")
    batches = timeline.calendars.batches(timeline.given_season)
    reach = max(max(cycles.season, cycles.week or 0) for cycles, _ in batches) + 8
    check_cells(timeline.count_steps(reach), len(timeline.names), plan.limits)
    steps = timeline.steps(reach)
    own = _own_terms(encoder, timeline)
    values = input_terms(encoder, steps.columns) * own.T.repeat(steps.stops - steps.starts, axis=0)
    panel, fewest = (
        Panel(steps.columns[-1], values, steps.ticks, steps.starts, steps.stops),
        fewest_rows(own.sum(axis=0)),
    )
    if np.nanmax(np.abs(np.append(panel.inputs, panel.values)), initial=0) > 1e150:
        raise Invalid("out_of_range", "The values are too far from 1 to compute with. Change their units.")
    usable = panel.present & np.append(False, panel.present[:-1])
    usable[steps.starts] = False
    recent = np.maximum(steps.starts, steps.stops - LONGEST_WINDOW)
    failures = too_few_rows(panel.complete_rows([1], recent, steps.stops), fewest + 2)
    fitted = np.setdiff1d(np.arange(len(steps.starts)), list(failures))

    passes.stage("fitting and backtesting")
    folds = folds_for(plan.request.validation, usable, steps, fewest)
    series, origins, stops = (
        part[np.isin(folds.series, fitted)] for part in (folds.series, folds.origins, folds.stops)
    )
    owners, ends = np.append(fitted, series), np.append(steps.stops[fitted], origins)
    windows = {cycles: some for cycles, own in batches if len(some := np.flatnonzero(np.isin(owners, own)))}
    parts = [
        fit_equations(panel, steps.starts[owners[at]], ends[at], cycles, in_threads) for cycles, at in windows.items()
    ]
    equations = Equations.joined(parts)[np.concatenate(list(windows.values())).argsort()]
    edges = np.cumsum([0, *(len(part.frequencies) for part in parts)])
    frequencies = dict(zip(windows, starmap(slice, pairwise(edges)), strict=True))
    positions, fold = ranges(origins, stops)
    positions, fold = positions[usable[positions]], fold[usable[positions]]
    figures = AutomaticEquation(encoder, equations).one_step(steps, positions, series[fold], len(fitted) + fold, LEVEL)
    tested = np.searchsorted(steps.positions, positions)

    # A series that failed gets another's equation, which is never used.
    places = np.minimum(np.searchsorted(fitted, np.arange(len(steps.starts))), len(fitted) - 1)
    recurrence = AutomaticEquation(encoder, equations[places].without_unused_lags())
    positions, series = ranges(recent[fitted], steps.stops[fitted])
    predicted = recurrence.one_step(steps, positions, fitted[series], fitted[series], None)[0]
    known = np.flatnonzero(np.isfinite(panel.values[positions] - predicted))
    scores = Scores.of(
        Predicted(panel.values[positions], predicted, positions=positions, groups=fitted[series]).take(known),
        len(places),
    )
    train, warnings = scores.columns(None), []
    exact = (
        ~recurrence.equations.ar.any(axis=1)
        & (train["mse"] < 1e-16 * scores.variation / scores.weight)
        & own.any(axis=0)
    )
    if exact.any():
        message = f"{listed(inputs.names)} give the target exactly. Leave out whatever is not known ahead of it."
        warnings.append(GroupWarning("target_leak", message, np.flatnonzero(exact)))
    results = Results(coefficient_table(recurrence, timeline, frequencies, fitted), {"train": train}, warnings)
    return SeriesFit(recurrence, tested, figures, results, scores.metrics((), None), failures)


def _own_terms(encoder: Encoder, timeline: Timeline) -> Array:
    """The terms × series that each series would have alone, given the levels that it has had."""
    spec, starts = encoder.spec, level_starts(encoder.spec)
    seen = np.zeros((starts[-1], len(timeline.stops)), bool)
    for variable, start, codes in zip(spec.variables, starts, timeline.columns, strict=False):
        if variable.levels:
            known = ~np.isnan(codes)
            seen[start + codes[known].astype(np.intp), timeline.series[known]] = True
    return own_terms(spec, spec.effects, seen)
