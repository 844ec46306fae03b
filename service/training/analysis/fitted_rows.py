"""Finds again the rows that a model was fitted on."""

from service.limits import Limits
from service.model.fitted import FittedModel
from service.tabular.table import Table
from service.training.column_stats import with_numeric_levels
from service.training.passes import Passes
from service.training.plan import check_fit
from service.training.preparation import select
from service.training.request import FitRequest
from service.training.selection import Filter
from service.training.splits import rounds


def holdout_split(model: FittedModel, table: Table, passes: Passes, limits: Limits) -> tuple[Filter, Filter] | None:
    """The training and the held-out rows of the model's own table; None if it was fitted on all of them."""
    if model.report.fitted_on != "training_rows":
        return None
    plan = check_fit(FitRequest.model_validate(model.request), table.info, limits)
    assert plan.validation
    *features, target = with_numeric_levels([*plan.features, plan.target], table, passes, limits.max_levels)
    return rounds(plan.validation, select(plan, table, features, target), table, passes)[0]
