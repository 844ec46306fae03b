"""The next version of a regression, from new rows alone."""

import math
from dataclasses import replace

import numpy as np

from service.errors import Invalid, listed, quoted
from service.evaluation.scores import Scores
from service.features.binding import levels_of
from service.features.encoder import Encoder
from service.features.schema import BOOLEAN_LEVELS, Feature, InputSchema, number_text
from service.features.spec import Factor, ModelSpec, term_key
from service.limits import Limits
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.design import Block
from service.numerics.solvers.registry import SOLVERS
from service.rows.passes import Passes
from service.rows.selection import Selection
from service.tabular.table import Table
from service.training.methods.base import Fit, Observations
from service.training.methods.regression.assembly import fit_of
from service.training.methods.regression.blocks import EncodedRows
from service.training.methods.regression.column_stats import (
    ColumnStats,
    feature_stats,
    number_levels,
    numbers_in,
    variable_stats,
)
from service.training.methods.regression.preparation import Prepared, check_magnitudes, with_feature_levels
from service.training.methods.regression.solved import Solved
from service.training.methods.regression.update_state import fingerprint
from service.training.request import FitRequest, solver_options
from service.training.update_guards import check_forgetting, check_new, following


def updated(model: FittedModel, new: Observations) -> Fit:
    state, request, train = model.update_state, FitRequest.model_validate(model.request), model.report.metrics.train
    assert state
    assert train
    solver = SOLVERS[request.solver]
    check_forgetting(solver, new.forgetting)
    prepared = _prepare(model, request, new.table, new.passes, new.limits)
    found = fingerprint(prepared.data)
    if not new.force:
        check_new(found, model)
    problem = prepared.problem(request.standardize)
    carry = _carry_over(model.spec, prepared.encoder.spec, solver.update == "resume")
    if past := state.past():
        problem.past = (past if carry is None else past.mapped(carry)).discounted(new.forgetting)
    problem.resume = state.state
    solved = Solved.by(solver, solver_options(solver.name, model.report.options), prepared, problem)
    count, nothing = train.rows + prepared.rows, np.zeros(1)
    scores = Scores({"rows": np.array([count], float), "weight": nothing}, nothing, nothing)
    if past:
        scores = _with_errors(scores, solved, state.log_weights if new.forgetting == 1 else None)
    fit = fit_of(solved, scores, problem.summary.count if past else count, model)
    # Format 1 kept its held-out errors without regard to weights, so those cannot serve a weighted interval.
    if fit.needs_conformal and bool(model.mean_weight) == bool(fit.mean_weight):
        fit = replace(fit, conformal=model.conformal)
    return following(fit, model, found)


def _prepare(model: FittedModel, request: FitRequest, table: Table, passes: Passes, limits: Limits) -> Prepared:
    """The new rows. Ranges and levels grow; centres, knots and fills stay, as the old summary depends on them."""

    def select(schema: InputSchema, spec: ModelSpec | None = None) -> Selection:
        return Selection.of(table.info, schema, request.missing, Encoder(schema, spec) if spec else None)

    old = model.schema
    offered = [with_new_levels(feature, table, passes, limits) for feature in old.features]
    stats = found = feature_stats(select(replace(old, features=tuple(offered))), table, passes)
    *features, target = map(_grown, [*old.features, old.target], found.learned([*offered, old.target]))
    schema = replace(old, features=tuple(features), target=target)
    spec = with_feature_levels(model.spec, schema)
    if not (model.encoder.is_direct and spec.is_plain_target):
        bare = (v if model.encoder.is_feature(v) else v._replace(levels=()) for v in spec.variables)
        stats = variable_stats(select(schema, replace(spec, variables=tuple(bare))), table, passes)
        spec = _with_derived_levels(spec, stats, limits)
    terms = spec.count_terms()
    if terms > max(limits.max_summary_terms, model.spec.count_terms() + 1):
        detail = f"With the new levels the model would have {terms:,} terms, past FITLINE_MAX_SUMMARY_TERMS."
        raise Invalid("too_many_terms", detail)
    check_magnitudes(spec, schema, stats)
    data = EncodedRows(table, passes, select(schema, spec))
    return Prepared(data, found.rows, found.skipped, wide=terms > limits.max_summary_terms)


def _grown(feature: Feature, seen: Feature) -> Feature:
    ends = [end for end in (feature.minimum, feature.maximum, seen.minimum, seen.maximum) if end is not None]
    return feature._replace(minimum=min(ends), maximum=max(ends)) if ends else _with_levels(feature, seen.levels)


def with_new_levels(feature: Feature, table: Table, passes: Passes, limits: Limits) -> Feature:
    return _with_levels(feature, _levels_in(feature, table, passes, limits))


def _levels_in(feature: Feature, table: Table, passes: Passes, limits: Limits) -> tuple[str, ...]:
    column = table.info.column(feature.name)
    if feature.type != "category" or column.type != feature.level_type:
        return ()
    if column.type != "number":
        return BOOLEAN_LEVELS if column.type == "boolean" else levels_of(column)
    (values,) = numbers_in([column.name], limits.max_levels, table, passes)
    return tuple(map(number_text, values[: limits.max_levels].tolist()))


def _with_levels(feature: Feature, levels: tuple[str, ...]) -> Feature:
    if feature.positions.keys() >= set(levels):
        return feature
    ordered = sorted({*feature.levels, *levels}, key=float if feature.level_type == "number" else str)
    fill = None if feature.fill is None else ordered.index(str(feature.show(feature.fill)))
    return feature._replace(levels=tuple(ordered), fill=None if fill is None else float(fill))


def _with_derived_levels(spec: ModelSpec, stats: ColumnStats, limits: Limits) -> ModelSpec:
    variables = list(spec.variables)
    for index, values in stats.distinct.items():
        variable = variables[index]
        every = np.union1d(values, np.array(variable.levels, np.float64))
        variables[index] = variable._replace(levels=number_levels(variable.name, every, limits.max_levels))
    return replace(spec, variables=tuple(variables))


def _carry_over(old: ModelSpec, new: ModelSpec, resumes: bool) -> Array | None:
    """The matrix that turns the old rows' `[Z y]` into the new spec's; None if the terms are the same."""
    pairs = enumerate(zip(old.variables, new.variables, strict=True))
    grown = {index: (was, now) for index, (was, now) in pairs if was.levels != now.levels}
    if not grown:
        return None
    crossed = {at for effect in new.effects if len(effect) > 1 for component in effect for at in component.variables}
    for index, (was, now) in grown.items():
        # A new first level changes the baseline, which every product and a missing intercept depend on.
        rebased = was.levels[was.baseline] != now.levels[now.baseline]
        if resumes or (rebased and (index in crossed or not new.intercept)):
            added = listed(sorted(set(now.levels).difference(was.levels)))
            detail = f"This model cannot take in {added} as new in {quoted(now.name)}. Fit again on all the rows."
            raise Invalid("unknown_category", detail)
    places = {index: {level: at for at, level in enumerate(was.levels)} for index, (was, _) in grown.items()}
    carry = np.zeros((len(old.terms) + 1, len(new.terms) + 1))
    carry[-1, -1] = 1
    for column, term in enumerate(new.terms):
        before = term_key(
            Factor(index, places[index].get(new.variables[index].levels[level], -1))
            if index in places and level is not None
            else Factor(index, level)
            for index, level in term
        )
        if before in old.positions:
            carry[old.positions[before], column] = 1
        elif len(before) == 1 and before[0].level == old.variables[before[0].variable].baseline:
            # The old baseline is 1 wherever no other level is.
            others = [row for row, other in enumerate(old.terms) if other and other[0].variable == term[0].variable]
            carry[0, column], carry[others, column] = 1, -1
    return carry


def _with_errors(scores: Scores, solved: Solved, old_log_weights: float | None) -> Scores:
    """The scores of all rows so far, from the summary alone, which cannot give the absolute errors."""
    summary, coefficients = solved.problem.summary, solved.solution.estimator
    assert isinstance(coefficients, np.ndarray)
    log_weights = math.nan if old_log_weights is None else old_log_weights
    if solved.prepared.data.selection.weights:
        log_weights += solved.problem.data.reduce(_log_weights)
    moments = summary.moments
    figures = {"weight": summary.weight, "log_weights": log_weights, "squares": summary.rss(coefficients)}
    sums = scores.sums | {name: np.array([value]) for name, value in figures.items()}
    return Scores(sums, moments.means[-1:], moments.deviations[-1:] ** 2 * summary.weight)


def _log_weights(block: Block) -> float:
    return 0.0 if block.weights is None else float(np.log(block.weights).sum())
