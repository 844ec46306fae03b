"""The next version of a model, from new rows, by the method that made it."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid
from service.limits import Limits
from service.model.fitted import FittedModel
from service.numerics.solvers.registry import SOLVERS
from service.rows.passes import Passes
from service.tabular.table import Table
from service.training.methods.base import Method, Observations
from service.training.methods.choice import method_kind
from service.training.report import assemble
from service.training.request import FitRequest
from service.training.smearing import updated_smearing


def check_updatable(model: FittedModel) -> type[Method]:
    """The method that can update it."""
    if model.request and (kind := method_kind(FitRequest.model_validate(model.request))).takes_updates(model):
        return kind
    takers = ", ".join(name for name, solver in SOLVERS.items() if solver.update)
    raise Invalid(
        "refit_needed",
        f"This model ({model.report.solver}) keeps nothing that new rows could be added to. Upload all the "
        f"rows and fit again. These solvers take updates, except on very wide data or with `absorb` or s(): {takers}.",
    )


def update(
    model: FittedModel, table: Table, passes: Passes, limits: Limits, forgetting: float = 1.0, force: bool = False
) -> FittedModel:
    """The arguments are those of `Observations`."""
    with np.errstate(all="ignore"):
        made = check_updatable(model).update(model, Observations(table, passes, limits, forgetting, force))
        made = made.under(model.row_rule, table, model.report.rows_excluded)
        updated = assemble(
            made, model.request, model.report.formula, updates=model.updates + 1, last_date=model.last_date
        )
        return replace(updated, smearing=updated_smearing(model, updated, table, passes, forgetting))
