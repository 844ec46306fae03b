"""A fit from start to end: prepare, validate, solve, score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from service.errors import Notice
from service.limits import Limits
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.metrics import Errors
from service.numerics.neighbours import Neighbours
from service.tabular.table import Partition, Table
from service.training.assembly import Solved, assemble, training_metrics
from service.training.column_stats import with_numeric_levels
from service.training.evaluate import Scores, score
from service.training.passes import Passes
from service.training.plan import Plan, check_fit
from service.training.preparation import prepare, select
from service.training.request import FitRequest
from service.training.selection import Filter
from service.training.splits import Split, rounds
from service.training.validation import HeldOut

# Predicting every training row from its neighbours would cost far more than the fit.
_MOST_NEIGHBOUR_SEARCHES = 20_000_000


def fit(
    request: FitRequest, table: Table, passes: Passes, limits: Limits, rival: FittedModel | None = None
) -> FittedModel:
    """With a `rival`, the report compares the two on the held-out rows."""
    plan = check_fit(request, table.info, limits)
    *features, target = with_numeric_levels([*plan.features, plan.target], table, passes, limits.max_levels)
    plan = replace(plan, features=tuple(features), target=target)
    with np.errstate(all="ignore"):
        model = _validated(plan, table, passes, rival) if plan.validation else _finish(_solve(plan, table, passes))
    model.report.warnings[:0] = plan.notices
    return replace(model, request=request.model_dump())


def _solve(plan: Plan, table: Table, passes: Passes, filters: Sequence[Filter] = ()) -> Solved:
    prepared = prepare(plan, table, passes, filters)
    return Solved.by(plan.solver, plan.options, prepared, prepared.problem(plan.request.standardize))


def _validated(plan: Plan, table: Table, passes: Passes, rival: FittedModel | None) -> FittedModel:
    assert plan.validation
    everything = select(plan, table, plan.features, plan.target)
    held_out = HeldOut(plan.target, table, rival)
    for training, testing in rounds(plan.validation, everything, table, passes):
        solved = _solve(plan, table, passes, [training])
        held_out.add(solved, testing)
    if plan.validation.folds or plan.validation.refit:
        return held_out.attach(_finish(_solve(plan, table, passes)))
    model = _finish(solved)
    model.report.fitted_on = "training_rows"
    return held_out.attach(model)


def _finish(solved: Solved) -> FittedModel:
    solution, data, rows = solved.solution, solved.prepared.data, solved.prepared.rows
    share = 1.0
    if isinstance(solution.estimator, Neighbours):
        share = max(_MOST_NEIGHBOUR_SEARCHES // solution.estimator.points.size, 200) / rows
    if share < 1:
        data = replace(data, selection=data.selection.where(partial(_sample, share)))
    scores: Scores = score(solution.estimator, data)
    if solution.rss is not None and isinstance(scores, Errors):
        scores = replace(scores, squares=solution.rss)
    model = assemble(solved, training_metrics(solved, scores), scores, rows)
    if share < 1:
        message = f"The model holds all {rows:,} rows; metrics.train is from a sample of {scores.rows:,}."
        model.report.warnings.append(Notice("sampled_metrics", message))
    return model


def _sample(share: float, partition: Partition) -> Array:
    return Split(2**33).keys(partition) < share
