"""Finds again the rows that a model was fitted on."""

from service.evaluation.splits import ALL_ROWS, Round, Split, Validation, rounds
from service.limits import Limits
from service.model.fitted import FittedModel
from service.rows.passes import Passes
from service.rows.selection import Selection
from service.tabular.table import Table
from service.training.methods.choice import method_kind
from service.training.request import request_of
from service.training.resolve import resolve


def holdout_split(model: FittedModel, table: Table, passes: Passes, limits: Limits) -> Round | None:
    """The training and the held-out rows of the model's own table; None if it was fitted on all of them."""
    if model.report.fitted_on != "training_rows":
        return None
    request = request_of(model, table.info)
    validation = request.validation or Validation(holdout=0.2)
    order_by = validation.order_by and table.info.column(validation.order_by).name
    everything = Selection.of(table.info, resolve(request, table, passes, limits).schema, request.missing)
    return rounds(validation, Split(validation.seed, order_by, model.split_columns), everything, table, passes)[0]


def fitted_round(model: FittedModel, table: Table, passes: Passes, limits: Limits) -> Round:
    """The round whose training rows gave the coefficients. Several groups each held out rows of their own."""
    if model.report.fitted_on != "training_rows":
        return ALL_ROWS
    request = request_of(model, table.info)
    method = method_kind(request)(resolve(request, table, passes, limits), table, passes)
    own = method.divide([request.validation or Validation(holdout=0.2)], method)[0]
    if own.split and own.split.columns == model.split_columns:
        return own
    # A live rival had its say in the split.
    return holdout_split(model, table, passes, limits) or own
