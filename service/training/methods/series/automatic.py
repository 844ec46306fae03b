"""Fits and backtests the automatic equation of each series."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid, listed, quoted
from service.evaluation.backtest import MOST_QUOTED_SERIES
from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores
from service.features.encoder import Encoder
from service.features.functions.holidays import holidays_of
from service.features.schema import InputSchema
from service.model.estimators.by_group.stack import level_starts, own_terms
from service.model.estimators.series.automatic import AutomaticEquation, Inputs
from service.model.estimators.series.backtest import Backtest, Folds
from service.model.estimators.series.timeline import Timeline
from service.model.results import GroupWarning, Results
from service.numerics.arrays import Array
from service.numerics.runs import ranges
from service.numerics.timeseries.automatic import LONGEST_WINDOW, fewest_rows, fit_equations, simple_equations
from service.numerics.timeseries.equation import Equations, Replaced
from service.rows.passes import Passes, in_threads
from service.rows.series.limit import steps_within
from service.rows.series.ordering import Ordered
from service.training.methods.regression.preparation import with_feature_levels
from service.training.methods.series.equations import SeriesFit, folds_for, horizons_for, too_few_rows
from service.training.methods.series.request import MOST_AUTOMATIC_TERMS
from service.training.methods.series.terms import coefficient_table
from service.training.resolve import Plan

# Choosing is most of the work, so the backtest does it twice. From so many rows, once does as well.
_LONG_SERIES = 300
_NAMED_ROWS = 10
_SHORT = (
    "There are too few rows to choose an equation, so the forecast repeats the last value, whatever the inputs, with a "
    "wide interval."
)


def fit_automatic(plan: Plan, schema: InputSchema, ordered: Ordered, passes: Passes) -> SeriesFit:
    """`schema` is the plan's as it was learned, and then any keys."""
    inputs, timeline = InputSchema(schema.inputs, schema.target), ordered.timeline
    encoder = Encoder(inputs, replace(with_feature_levels(plan.spec, inputs), centred_products=False))
    if (width := encoder.spec.count_terms()) > MOST_AUTOMATIC_TERMS:
        detail = f"The features make {width:,} terms, and a time series without a formula takes {MOST_AUTOMATIC_TERMS}."
        raise Invalid("too_many_terms", f"{detail} Name fewer, or give a `formula`.")
    request, horizons = plan.request, horizons_for(plan.request, timeline)
    # A month's holidays are counted from its first day, whichever day its row has.
    span = timeline.times.min() - 31, timeline.times.max()
    terms = Inputs(encoder, holidays_of(request.holidays).since(*span) if request.holidays else None)
    batches = timeline.calendars.batches(timeline.given_season)
    reach = max(max(cycles.season, cycles.week or 0) for cycles, _ in batches) + 8
    steps, own = steps_within(timeline, reach, plan.limits), _own_terms(encoder, timeline)
    panel, fewest = terms.panel(steps), fewest_rows(own.sum(axis=0))
    panel.inputs[:, : len(own)] *= own.T.repeat(steps.stops - steps.starts, axis=0)
    if np.nanmax(np.abs(np.append(panel.inputs, panel.values)), initial=0) > 1e150:
        raise Invalid("out_of_range", "The values are too far from 1 to compute with. Change their units.")
    usable = panel.present & np.append(False, panel.present[:-1])
    usable[steps.starts] = False
    recent = np.maximum(steps.starts, steps.stops - LONGEST_WINDOW)
    counts = panel.complete_rows([1], recent, steps.stops)
    lacking = too_few_rows(counts, fewest + 2)
    short = np.array(list(lacking), np.intp)
    usable[ranges(steps.starts[short], steps.stops[short])[0]] = False

    passes.stage("fitting and backtesting")
    folds = folds_for(request, usable, steps, fewest, np.where(counts < _LONG_SERIES, 2, 1))
    count, series = len(steps.starts), np.append(np.arange(len(steps.starts)), folds.series)
    starts, stops = steps.starts[series], np.append(steps.stops, folds.origins)
    parts = [(short, simple_equations(panel, starts[short], stops[short]))] if len(short) else []
    for cycles, some in batches:
        if len(at := np.flatnonzero(np.isin(series, np.setdiff1d(some, short)))):
            parts.append((at, fit_equations(panel, starts[at], stops[at], cycles, int(horizons[some[0]]), in_threads)))
    equations = Equations.joined([part for _, part in parts])[np.concatenate([at for at, _ in parts]).argsort()]
    recurrence, tried = (
        AutomaticEquation(terms, equations[some].without_unused_lags()) for some in (slice(count), slice(count, None))
    )
    rows = (np.searchsorted(steps.positions, ends) for ends in (folds.origins, folds.stops))
    backtest = Backtest((Folds(tried, np.arange(len(folds.series)), *rows),) if len(folds.series) else (), horizons)

    positions, series = ranges(recent, steps.stops)
    predicted = recurrence.one_step(steps, positions, series, series, None)[0]
    known = np.flatnonzero(np.isfinite(panel.values[positions] - predicted))
    scores = Scores.of(
        Predicted(panel.values[positions], predicted, positions=positions, groups=series).take(known), count
    )
    train, e = scores.columns(None), recurrence.equations
    exact = ~e.ar.any(axis=1) & (train["mse"] < 1e-16 * scores.variation / scores.weight) & own.any(axis=0)
    leak = f"{listed(inputs.names)} give the target exactly. Leave out whatever is not known ahead of it."
    # A series without any value has none to repeat.
    failures = {series: reason for series, reason in lacking.items() if timeline.is_empty[series]}
    repeated = GroupWarning("short_series", _SHORT, short[~timeline.is_empty[short]])
    warnings = [GroupWarning("target_leak", leak, np.flatnonzero(exact)), repeated]
    warnings = [warning for warning in warnings if len(warning.groups)] + _about_odd_rows(e.replaced, timeline, terms)
    results = Results(coefficient_table(recurrence, timeline), {"train": train}, warnings)
    return SeriesFit(recurrence, backtest, results, scores.metrics((), None), failures)


def _about_odd_rows(replaced: Replaced, timeline: Timeline, terms: Inputs) -> list[GroupWarning]:
    """The warning for each series with rows that its equation set aside. It gives their times, and not their values."""
    odd, name = np.flatnonzero(replaced.count), quoted(timeline.names[-1])
    outcome, calendar = "so the equation takes the expected value in its place.", timeline.calendars.usual
    if calendar.unit == "millisecond" and terms.holidays is None:
        outcome += " If that is a holiday, set `holidays`."
    if len(odd) > MOST_QUOTED_SERIES:
        return [GroupWarning("unusual_value", f"At some step, {name} is far from the steps around it, {outcome}", odd)]
    warnings = []
    for series in odd.tolist():
        times = timeline.calendars[series].times(replaced.ticks[series, : replaced.count[series]][::-1])
        when = ", ".join(map(str, timeline.calendars[series].written(times[:_NAMED_ROWS]).tolist()))
        when += f" and {len(times) - _NAMED_ROWS:,} earlier steps" * (len(times) > _NAMED_ROWS)
        message = f"At {when}, {name} is far from the steps around it, {outcome}"
        warnings.append(GroupWarning("unusual_value", message, np.array([series])))
    return warnings


def _own_terms(encoder: Encoder, timeline: Timeline) -> Array:
    """The terms × series that each series would have alone, given the levels that it has had."""
    spec, starts = encoder.spec, level_starts(encoder.spec)
    seen = np.zeros((starts[-1], len(timeline.stops)), bool)
    for variable, start, codes in zip(spec.variables, starts, timeline.columns, strict=False):
        if variable.levels:
            known = ~np.isnan(codes)
            seen[start + codes[known].astype(np.intp), timeline.series[known]] = True
    return own_terms(spec, spec.effects, seen)
