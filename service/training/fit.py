"""A fit from start to end: resolve, validate, solve, assemble."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from service.errors import Invalid
from service.limits import Limits
from service.model.fitted import FittedModel
from service.tabular.table import Table
from service.training.assembly import finish
from service.training.comparison import Contest, cannot_compare, default_validations
from service.training.groups.fit import compare_with_groups, fit_groups
from service.training.passes import Passes
from service.training.request import FitRequest, Validation
from service.training.resolve import Plan, resolve
from service.training.selection import Filter, Selection
from service.training.series.fit import fit_series
from service.training.solved import solve
from service.training.splits import Split, rounds, split_for
from service.training.validation import HeldOut


def fit(
    request: FitRequest, table: Table, passes: Passes, limits: Limits, live_model: FittedModel | None = None
) -> FittedModel:
    """With a `live_model`, the report compares the two on held-out rows."""
    with np.errstate(all="ignore"):
        plan = resolve(request, table, passes, limits)
        if plan.schema.time:
            model = fit_series(plan, table, passes, live_model)
        elif live_model and live_model.schema.time:
            raise cannot_compare("It is a time series, and this fit has no `time`.")
        elif request.group_by:
            model = fit_groups(plan, table, passes, live_model)
        elif live_model and live_model.groups:
            model = _validated(plan, table, passes, None)
            model.report.comparison = compare_with_groups(plan, live_model, table, passes)
        elif request.validation or request.promote == "if_better":
            model = _validated(plan, table, passes, live_model)
        else:
            passes.stage("fitting")
            model = finish(solve(plan, table, passes))
    model.report.warnings[:0] = plan.notices
    model.report.formula = request.formula
    return replace(model, request=request.model_dump())


def _validated(plan: Plan, table: Table, passes: Passes, live_model: FittedModel | None) -> FittedModel:
    validation, split, parts = _divide(plan, table, passes)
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
    return replace(model, split_columns=split.columns)


def _divide(plan: Plan, table: Table, passes: Passes) -> tuple[Validation, Split, list[tuple[Filter, Filter]]]:
    def divided(validation: Validation) -> tuple[Validation, Split, list[tuple[Filter, Filter]]]:
        split = split_for(everything, table, passes, validation)
        return validation, split, rounds(validation, split, everything, table, passes)

    everything = Selection.of(table.info, plan.schema, plan.request.missing)
    *preferred, last = [plan.request.validation] if plan.request.validation else default_validations(plan, table.info)
    for validation in preferred:
        with suppress(Invalid):
            return divided(validation)
    return divided(last)
