"""A fit from start to end, by any method: resolve, validate, compare, fit, report."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from service.errors import Invalid
from service.evaluation.compare import cannot_compare, check_comparable
from service.evaluation.predictions import Predictions
from service.evaluation.scores import ranked_rows
from service.evaluation.splits import ALL_ROWS, Round, default_validations
from service.evaluation.validate import HeldOut
from service.limits import Limits
from service.model.fitted import FittedModel
from service.rows.chosen import blanked, chosen_rows, rule_for
from service.rows.passes import Passes
from service.tabular.reading.conform import conform
from service.tabular.table import Table
from service.training.methods.base import Fit, Method
from service.training.methods.choice import method_kind
from service.training.report import assemble
from service.training.request import FitRequest, request_of
from service.training.resolve import column_warnings, resolve
from service.training.table_dates import last_date, with_recent_groups
from service.training.wild_endings import wild_endings

# What a round's training rows may lack though the whole table has it.
_OF_A_FEW_ROWS = ("separation", "not_converged", "wrong_class_count", "constant_target", "too_few_clusters")


def fit(
    request: FitRequest,
    table: Table,
    passes: Passes,
    limits: Limits,
    live_model: FittedModel | None = None,
    known_where: bool = False,
    refitted: FittedModel | None = None,
) -> FittedModel:
    """The model that a request makes of a table.

    With a `live_model`, the report compares the two on held-out rows. A `known_where` is as in `RowRule.of`.
    `refitted` is the version whose request this repeats, and whose updates it keeps if it can.
    """
    rule = rule_for(request.where, request.formula, table, known_where)
    with np.errstate(all="ignore"):
        with chosen_rows(rule, table, passes) as chosen:
            method = _method_for(request, chosen, passes, limits)
            if request.validation or request.promote == "if_better" or live_model:
                made, rows = _validated(method, live_model)
            else:
                passes.stage("fitting")
                made, rows = method.fit(), ALL_ROWS
            made, plan = method.completed(made, rows).under(rule, chosen), method.plan
        of_rule = [notice for notice in column_warnings(table.info, rule.columns) if notice not in plan.notices]
        asked, updates = request.model_dump() | {"formula": plan.formula}, 0
        if refitted and refitted.updates and (longer := method.with_later_rows(made, asked, refitted)):
            made, updates = longer, refitted.updates
        model = assemble(
            replace(made, notices=[*plan.notices, *of_rule, *made.notices]),
            asked,
            request.formula,
            split_columns=rows.split.columns if rows.split else (),
            last_date=last_date(chosen, plan.schema.target.name, passes),
            updates=updates,
        )
        if (date := model.last_date) is None or model.estimator.kept_timeline:
            return model
        if wild := wild_endings(model, chosen):
            date = replace(date, wild_share=wild.share)
        if len(model.groups) > 1:
            date = with_recent_groups(date, model, chosen, passes)
        return replace(model, last_date=date)


def _method_for(request: FitRequest, table: Table, passes: Passes, limits: Limits) -> Method:
    return method_kind(request)(resolve(request, table, passes, limits), table, passes)


def _validated(method: Method, live_model: FittedModel | None) -> tuple[Fit, Round]:
    """The last fit, with the scores of all rounds; and the rows that it was made on."""
    plan, table, passes, request = method.plan, method.table, method.passes, method.plan.request
    live = _Rival(live_model, method) if live_model else None
    validations = [request.validation] if request.validation else default_validations(table.info, plan.schema.places)
    rounds, held_out = (
        method.divide(validations, (live and live.method) or method),
        HeldOut(plan.schema.target.levels, ranked_rows(table)),
    )
    refits = (
        not request.validation
        or bool(request.validation.folds)
        or request.validation.refit
        or request.promote == "if_better"
    )
    for number, rows in enumerate(rounds):
        stage = f"fold {number + 1} of {len(rounds)}" if rounds[1:] else "fitting the training rows"
        passes.stage(stage, number / (len(rounds) + refits))
        try:
            made, predictions = method.trial(rows)
        except Invalid as error:
            if not refits or error.code not in _OF_A_FEW_ROWS or len(held_out.failures) + 1 == len(rounds):
                raise
            held_out.failures.append(error.detail)
            continue
        held_out.add(predictions, made.loss, method.ungrouped(rows, made), live.predictions(rows) if live else None)
    if refits:
        passes.stage("fitting all rows", len(rounds) / (len(rounds) + 1))
        made = method.fit(rows := rows.whole())
    return replace(made, held_out=held_out, fitted_on="training_rows" if rows.training else "all_rows"), rows


class _Rival:
    """The live version's side of a comparison."""

    def __init__(self, model: FittedModel, ours: Method) -> None:
        check_comparable(ours.plan.schema, model, ours.table.info)
        self._model, self._ours = model, ours
        self.method: Method | None = None
        self._table = ours.table
        if model.row_rule.where != ours.plan.request.where:
            try:
                self._table = blanked(model.row_rule, model.target.name, ours.table, ours.passes)
            except Invalid as error:
                raise cannot_compare(error.detail) from None
        if model.request is not None:
            request = request_of(model, ours.table.info).model_copy(update={"validation": ours.plan.request.validation})
            with suppress(Invalid):
                method = _method_for(request, self._table, ours.passes, ours.plan.limits)
                self.method = method if method.grouping else None  # Finding its groups may fail too.

    def predictions(self, rows: Round) -> Predictions:
        """Those of its request, fitted on the same rows or, where that cannot be done, of the version as it is."""
        if self.method:
            with suppress(Invalid):
                return self.method.trial(rows).predictions
        model, ours = self._model, self._ours
        try:
            table = conform(self._table, model.schema.expected(), ours.plan.limits)
            return ours.as_it_is(model, table, rows)
        except Invalid as error:
            raise cannot_compare(error.detail) from None
