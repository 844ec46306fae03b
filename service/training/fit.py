"""A fit from start to end: resolve, validate, solve, assemble."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid
from service.limits import Limits
from service.model.fitted import FittedModel
from service.tabular.table import Table
from service.training.assembly import finish
from service.training.comparison import Contest, cannot_compare, divide
from service.training.groups.fit import compare_with_groups, fit_groups
from service.training.passes import Passes
from service.training.request import FitRequest, Validation
from service.training.resolve import Plan, resolve
from service.training.selection import Filter, Selection
from service.training.separation import with_light_penalty
from service.training.series.fit import fit_series
from service.training.solved import solve
from service.training.splits import Split, rounds, split_for
from service.training.update_guards import knowing_whole_table
from service.training.validation import HeldOut


def fit(
    request: FitRequest, table: Table, passes: Passes, limits: Limits, live_model: FittedModel | None = None
) -> FittedModel:
    """With a `live_model`, the report compares the two on held-out rows."""
    with np.errstate(all="ignore"):
        plan = resolve(request, table, passes, limits)
        try:
            model = _fit(plan, table, passes, live_model)
        except Invalid as error:
            if error.code != "separation" or request.solver != "auto":
                raise
            plan = with_light_penalty(plan)
            model = _fit(plan, table, passes, live_model)
    model.report.warnings[:0] = plan.notices
    model.report.formula = request.formula
    return replace(model, request=request.model_dump() | {"formula": plan.formula})


def _fit(plan: Plan, table: Table, passes: Passes, live_model: FittedModel | None) -> FittedModel:
    request = plan.request
    if plan.schema.time:
        return fit_series(plan, table, passes, live_model)
    if live_model and live_model.schema.time:
        raise cannot_compare("It is a time series, and this fit has no `time`.")
    if request.group_by:
        return fit_groups(plan, table, passes, live_model)
    if live_model and live_model.groups:
        model = _validated(plan, table, passes, None)
        model.report.comparison = compare_with_groups(plan, live_model, table, passes)
        return model
    if request.validation or request.promote == "if_better":
        return _validated(plan, table, passes, live_model)
    passes.stage("fitting")
    return finish(solve(plan, table, passes))


def _validated(plan: Plan, table: Table, passes: Passes, live_model: FittedModel | None) -> FittedModel:
    def divided(validation: Validation) -> tuple[Split, list[tuple[Filter, Filter]]]:
        split = split_for(everything, table, passes, validation)
        return split, rounds(validation, split, everything, table, passes)

    everything = Selection.of(table.info, plan.schema, plan.request.missing)
    validation, (split, parts) = divide(plan, table.info, divided)
    held_out, contest = (
        HeldOut(plan.schema.target.levels),
        Contest(plan, live_model, table, passes) if live_model else None,
    )
    refits = bool(validation.folds or validation.refit or plan.request.promote == "if_better")
    for number, (training, testing) in enumerate(parts):
        passes.stage(
            f"fold {number + 1} of {len(parts)}" if parts[1:] else "fitting the training rows",
            number / (len(parts) + refits),
        )
        solved = solve(plan, table, passes, [training], split)
        held_out.add(solved, testing)
        if contest:
            contest.add(solved, training, testing)
    if refits:
        passes.stage("fitting all rows", len(parts) / (len(parts) + 1))
        solved = solve(plan, table, passes, split=split)
    model = held_out.attach(finish(solved))
    model.report.fitted_on = "all_rows" if refits else "training_rows"
    model.report.comparison = contest.verdict() if contest else None
    if not refits:
        model = knowing_whole_table(model, solved.prepared.data)
    return replace(model, split_columns=split.columns)
