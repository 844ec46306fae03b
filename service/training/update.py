"""The next version of a model, from new rows alone."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice, listed, quoted
from service.features.binding import levels_of
from service.features.encoder import Encoder
from service.features.feature import Feature, number_text
from service.features.terms import Factor, count_terms
from service.limits import Limits
from service.model.fitted import FittedModel, Memory
from service.model.report import Metrics
from service.numerics.arrays import Array
from service.numerics.design import Block
from service.numerics.metrics import Errors
from service.numerics.solvers.registry import SOLVERS
from service.tabular.table import Table
from service.training.assembly import Solved, assemble, training_metrics
from service.training.column_stats import distinct_numbers, survey
from service.training.passes import Passes
from service.training.preparation import Prepared, check_magnitudes
from service.training.request import FitRequest, solver_options
from service.training.rows import EncodedRows
from service.training.selection import Selection


def check_update(model: FittedModel) -> Memory:
    if model.memory is None or model.request is None:
        takers = ", ".join(name for name, solver in SOLVERS.items() if solver.update)
        raise Invalid(
            "refit_needed",
            f"This model ({model.report.solver}) keeps nothing that new rows could be added to. Upload all the "
            f"rows and fit again. These solvers take updates, unless the data is very wide: {takers}.",
        )
    return model.memory


def update(model: FittedModel, table: Table, passes: Passes, limits: Limits, forgetting: float = 1.0) -> FittedModel:
    """`forgetting` multiplies the weight of every earlier row."""
    memory = check_update(model)
    request = FitRequest.model_validate(model.request)
    solver = SOLVERS[request.solver]
    if memory.summary is None and forgetting != 1:
        detail = f"{solver.name} forgets at the pace of its learning_rate, so it takes no `forgetting`."
        raise Invalid("invalid_option", detail)
    prepared = _prepare(model, request, table, passes, limits)
    problem = prepared.problem(request.standardize)
    carry = _carry_over(model.encoder, prepared.data.encoder, solver.update == "resume")
    if memory.summary:
        problem.past = (memory.summary if carry is None else memory.summary.mapped(carry)).discounted(forgetting)
    problem.resume = memory.state
    assert model.report.metrics.train
    rows = model.report.metrics.train.rows + prepared.rows
    with np.errstate(all="ignore"):
        solved = Solved.by(solver, solver_options(solver.name, model.report.options), prepared, problem)
        if memory.summary is None:
            updated = assemble(solved, Metrics(rows=rows), None, rows)
        else:
            scores = _merged_errors(solved, rows, memory.log_weights if forgetting == 1 else None)
            updated = assemble(solved, training_metrics(solved, scores), scores, problem.summary.count)
    _inherit(updated, model)
    return replace(updated, request=model.request, updates=model.updates + 1)


def _inherit(updated: FittedModel, model: FittedModel) -> None:
    report = updated.report
    report.rows_dropped += model.report.rows_dropped
    report.fitted_on = model.report.fitted_on
    report.dropped_features = model.report.dropped_features
    if report.imputed:
        report.warnings.append(Notice("imputation_kept", "Missing values are filled as the first fit learned."))


def _prepare(model: FittedModel, request: FitRequest, table: Table, passes: Passes, limits: Limits) -> Prepared:
    def select(features: list[Feature]) -> Selection:
        return Selection.of(table.info, features, model.target, request.weights, request.missing)

    old = model.encoder.features
    offered = [_with_levels(feature, _levels_in(feature, table, passes, limits)) for feature in old]
    found = survey(select(offered), table, passes)
    features = []
    for index, feature in enumerate(old):
        seen = found.learned(index, offered[index])
        if seen.minimum is not None and seen.maximum is not None:
            bounds = [
                seen.minimum,
                seen.maximum,
                *(b for b in (feature.minimum, feature.maximum) if b is not None),
            ]
            feature = replace(feature, minimum=min(bounds), maximum=max(bounds))
        features.append(_with_levels(feature, seen.levels))
    check_magnitudes(request, features, found.learned(len(old), model.target), found.heaviest)
    terms = count_terms(features, request.degree, request.interactions)
    if terms > max(limits.max_summary_terms, len(model.encoder.terms)):
        detail = f"With the new levels the model would have {terms:,} terms, past FITLINE_MAX_SUMMARY_TERMS."
        raise Invalid("too_many_terms", detail)
    encoder = replace(model.encoder, features=tuple(features))
    data = EncodedRows(table, passes, select(features), encoder)
    return Prepared(data, found.rows, found.skipped, wide=terms > limits.max_summary_terms)


def _levels_in(feature: Feature, table: Table, passes: Passes, limits: Limits) -> tuple[str, ...]:
    column = table.info.column(feature.name)
    if feature.type != "category" or column.type in ("datetime", "complex"):
        return ()
    if column.type != "number":
        return levels_of(column) if column.type == feature.level_type or feature.level_type == "category" else ()
    parts = passes.map(partial(distinct_numbers, [column.name], limits.max_levels), table.partitions)
    values = np.unique(np.concatenate([part for (part,) in parts]))[: limits.max_levels]
    return tuple(map(number_text, values.tolist()))


def _with_levels(feature: Feature, levels: tuple[str, ...]) -> Feature:
    if feature.positions.keys() >= set(levels):
        return feature
    ordered = sorted({*feature.levels, *levels}, key=float if feature.level_type == "number" else str)
    fill = None if feature.fill is None else ordered.index(str(feature.show(feature.fill)))
    return replace(feature, levels=tuple(ordered), fill=None if fill is None else float(fill))


def _carry_over(old: Encoder, new: Encoder, resumes: bool) -> Array | None:
    """The matrix that turns the old rows' `[Z y]` into the new encoder's; None if the terms are the same."""
    grown = [(was, now) for was, now in zip(old.features, new.features, strict=True) if was.levels != now.levels]
    if not grown:
        return None
    for was, now in grown:
        # A new first level changes the baseline, which every product and a missing intercept depend on.
        if resumes or (was.levels[0] != now.levels[0] and (new.interactions or not new.intercept)):
            added = listed(level for level in now.levels if level not in was.positions)
            detail = f"This model cannot take in {added} as new in {quoted(now.name)}. Fit again on all the rows."
            raise Invalid("unknown_category", detail)
    carry = np.zeros((len(old.terms) + 1, len(new.terms) + 1))
    carry[-1, -1] = 1
    for column, term in enumerate(new.terms):
        before = tuple(
            Factor(
                index,
                level if level is None else old.features[index].positions.get(new.features[index].levels[level], -1),
            )
            for index, level in term
        )
        if before in old.positions:
            carry[old.positions[before], column] = 1
        elif len(before) == 1 and before[0].level == 0:
            # The old baseline is 1 wherever no other level is.
            others = [row for row, other in enumerate(old.terms) if other and other[0].feature == term[0].feature]
            carry[0, column], carry[others, column] = 1, -1
    return carry


def _merged_errors(solved: Solved, rows: int, old_log_weights: float | None) -> Errors:
    """From the summary alone, which cannot give the absolute errors."""
    summary, rule = solved.problem.summary, solved.solution.estimator
    assert isinstance(rule, np.ndarray)
    log_weights = math.nan if old_log_weights is None else old_log_weights
    if solved.prepared.data.selection.weights:
        log_weights += solved.problem.data.reduce(_log_weights)
    moments = summary.moments
    mean = complex(moments.means[-1] + solved.prepared.target.centre)
    variation = float(moments.deviations[-1] ** 2 * summary.weight)
    return Errors(rows, summary.weight, log_weights, summary.rss(rule), math.nan, mean, variation)


def _log_weights(block: Block) -> float:
    return 0.0 if block.weights is None else float(np.log(block.weights).sum())
