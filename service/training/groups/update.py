"""The next version of a grouped model: the groups that new rows touch change, and new groups come in."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from service.errors import Invalid
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.groups.estimator import Grouped
from service.numerics.solvers.registry import SOLVERS
from service.tabular.table import Table
from service.training.groups.keys import find_groups
from service.training.groups.learn import GroupedFit
from service.training.keys import key_columns, learn_keys
from service.training.passes import Passes
from service.training.request import FitRequest, solver_options
from service.training.resolve import Plan
from service.training.update import check_forgetting, check_update, inherit, with_new_levels
from service.training.update_guards import check_new


def update_groups(
    model: FittedModel, table: Table, passes: Passes, limits: Limits, forgetting: float = 1.0, force: bool = False
) -> FittedModel:
    """As `update`. `forgetting` multiplies the weight of the earlier rows in each group that gets new ones."""
    state, request = check_update(model), FitRequest.model_validate(model.request)
    assert isinstance(model.estimator, Grouped)
    solver, shared = SOLVERS[request.solver], model.schema
    check_forgetting(solver, forgetting)
    features = tuple(
        with_new_levels(feature, table, passes, limits)._replace(minimum=None, maximum=None, fill=None)
        for feature in shared.features
        if not feature.is_key
    )
    options = solver_options(solver.name, request.options.model_dump())
    variables = tuple(v if model.encoder.is_feature(v) else v._replace(levels=()) for v in model.spec.variables)
    spec = replace(
        model.spec, variables=variables, effects=model.estimator.effects, centred_products=solver.any_basis(options)
    )
    plan = Plan(request, solver, options, replace(shared, features=features), spec, limits, [])
    # Only a new group needs the columns to cluster by, and without them it is listed as failed.
    with suppress(Invalid):
        clusters, _ = key_columns(table.info, (), solver, options, table.info.column(shared.target.name))
        plan = replace(plan, keys=learn_keys(clusters, (), table, passes))
    with np.errstate(all="ignore"):
        grouping = find_groups([key.name for key in shared.keys], table, passes, limits, model)
        fit = GroupedFit(plan, grouping, table, passes, model, forgetting)
        updated = fit.run(check=None if force else partial(check_new, earlier=state.fingerprints))
    assert updated.update_state
    assert updated.update_state.fingerprints is not None
    return inherit(updated, model, updated.update_state.fingerprints[0])
