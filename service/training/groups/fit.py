"""A grouped fit from start to end: find the groups, validate within them, fit them all, and compare."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from service.errors import Invalid
from service.model.fitted import FittedModel
from service.model.groups.estimator import Grouped
from service.model.report import Comparison
from service.numerics.arrays import Array
from service.numerics.losses import LOG_LOSS
from service.tabular.reading.conform import conform
from service.tabular.table import Table
from service.training.assembly import finish
from service.training.comparison import cannot_compare, check_comparable, divide, verdict
from service.training.groups.keys import find_groups
from service.training.groups.learn import GroupedFit
from service.training.groups.splits import GroupSplit, marked, marking, split_groups
from service.training.groups.validation import HeldOutGroups, Predictions
from service.training.passes import Passes
from service.training.request import Validation, request_of
from service.training.resolve import Plan, resolve
from service.training.solved import solve


def grouped_fit(plan: Plan, table: Table, passes: Passes) -> GroupedFit:
    """Its `run` fits every group, with no validation."""
    return GroupedFit(plan, find_groups(plan.request.group_by, table, passes, plan.limits), table, passes)


def fit_groups(plan: Plan, table: Table, passes: Passes, live_model: FittedModel | None) -> FittedModel:
    passes.stage("fitting")
    request, whole = plan.request, grouped_fit(plan, table, passes)
    if not (request.validation or request.promote == "if_better"):
        return whole.run()
    if live_model:
        check_comparable(plan, live_model, table)
    validation, split = _divide(whole, plan)
    held_out = HeldOutGroups(split, _no_predictions(plan, table), _no_predictions(plan, table))
    refits = bool(validation.folds or validation.refit or request.promote == "if_better")
    for number, (training, testing) in enumerate(split.rounds):
        stage = f"fold {number + 1} of {len(split.rounds)}" if split.rounds[1:] else "fitting the training rows"
        passes.stage(stage, number / (len(split.rounds) + refits))
        model = _on_rows(whole, training).run([marked])
        held_out.grouped.add(model, table, passes, testing)
        assert model.groups
        with suppress(Invalid):
            fitted = (split.groups >= 0) & ~model.groups.failed(split.groups)
            _add_ungrouped(held_out.ungrouped, plan, table, passes, training & fitted, testing, split)
    assert isinstance(model.estimator, Grouped)
    residuals = held_out.residuals(model) if model.estimator.members else {}
    if refits:
        passes.stage("fitting all rows", len(split.rounds) / (len(split.rounds) + 1))
        model = whole.run(residuals=residuals)
    elif residuals:
        model = _on_rows(whole, training).run([marked], residuals)
    model = held_out.attach(model, table)
    model.report.fitted_on = "all_rows" if refits else "training_rows"
    if live_model:
        held_out.grouped.loss = held_out.ungrouped.loss
        model.report.comparison = _compare(held_out.grouped, plan, live_model, table, passes, split)
    return model


def compare_with_groups(plan: Plan, live: FittedModel, table: Table, passes: Passes) -> Comparison:
    """A plan without groups against a live version that has them, held out within those."""
    check_comparable(plan, live, table)
    try:
        groups = grouped_fit(replace(plan, request=request_of(live)), table, passes)
    except Invalid as error:
        raise cannot_compare(error.detail) from None
    split, ours = _divide(replace(groups, plan=plan), plan)[1], _no_predictions(plan, table)
    for training, testing in split.rounds:
        _add_ungrouped(ours, plan, table, passes, training, testing, split)
    return _compare(ours, plan, live, table, passes, split)


def _no_predictions(plan: Plan, table: Table) -> Predictions:
    return Predictions(plan.schema.target.levels, table.info.rows)


def _on_rows(whole: GroupedFit, rows: Array) -> GroupedFit:
    return replace(whole, table=marking(whole.table, rows))


def _divide(whole: GroupedFit, plan: Plan) -> tuple[Validation, GroupSplit]:
    how = whole.selection(), whole.grouping.finder, whole.table, whole.passes
    return divide(plan, whole.table.info, lambda validation: split_groups(validation, *how))


def _add_ungrouped(
    side: Predictions, plan: Plan, table: Table, passes: Passes, training: Array, testing: Array, split: GroupSplit
) -> None:
    solved = solve(plan, marking(table, training), passes, [marked], split.split)
    side.loss, side.family = solved.solution.loss, solved.estimator.family
    side.add(replace(finish(solved), request=plan.request.model_dump()), table, passes, testing)


def _compare(
    ours: Predictions, plan: Plan, live: FittedModel, table: Table, passes: Passes, split: GroupSplit
) -> Comparison:
    """With the live version's request on the same rows or, where that cannot be fitted, with that version as it is."""
    theirs = _no_predictions(plan, table)
    try:
        _add_refitted(theirs, live, plan, table, passes, split)
    except Invalid:
        theirs, tested = _no_predictions(plan, table), np.any([testing for _, testing in split.rounds], axis=0)
        try:
            theirs.add(live, conform(table, live.schema.expected(), plan.limits), passes, tested)
        except Invalid as error:
            raise cannot_compare(error.detail) from None
    rows = ours.answered(split.y) & theirs.answered(split.y)
    loss = None if ours.votes or theirs.votes else LOG_LOSS if ours.classes else ours.loss
    weights = split.weights[rows]
    totals = [side.losses(split.y, rows, loss) @ weights for side in (ours, theirs)]
    return verdict(loss, np.array([len(weights), weights.sum(), *totals]))


def _add_refitted(
    side: Predictions, live: FittedModel, plan: Plan, table: Table, passes: Passes, split: GroupSplit
) -> None:
    if live.request is None:
        raise cannot_compare("It has no request.")
    plan = resolve(request_of(live), table, passes, plan.limits)
    whole = grouped_fit(plan, table, passes) if plan.request.group_by else None
    for training, testing in split.rounds:
        if whole:
            side.add(_on_rows(whole, training).run([marked]), table, passes, testing)
        else:
            _add_ungrouped(side, plan, table, passes, training, testing, split)
