"""Profiles, diagnostics, tests of whole terms, effects and inverse predictions."""

from service.analysis.anova import Anova, anova
from service.analysis.diagnostics_report import Diagnostics
from service.analysis.effects.report import Effects, FeaturesQuery, ScenarioRequest
from service.analysis.profile_report import Profile
from service.analysis.solve import Solution, SolveRequest, solve
from service.errors import Invalid
from service.jobs.context import TaskContext
from service.model.fitted import FittedModel
from service.serving.choosing import GroupQuery, check_shown, choose_group
from service.store.records import Dataset

_NOT_INDEPENDENT = "These tests assume independent rows. Judge a time series by its backtest, `metrics.test`."


def profile_dataset(context: TaskContext, dataset: Dataset) -> Profile:
    from service.analysis.profile import profile

    return profile(context.table(dataset), context.passes())


def diagnose_model(context: TaskContext, name: str, version: int, keys: GroupQuery) -> Diagnostics:
    from service.analysis.diagnostics import diagnose
    from service.rows.one_group import group_table
    from service.rows.subsets import naming_source_rows

    model, table = _unless_series(context.model(name, version)), context.training_table(name, version)
    group = choose_group(model, keys)
    with context.rows(model, table, own=True) as chosen:
        rows = group_table(chosen, model.groups, group)
    with naming_source_rows(rows):
        return diagnose(model.alone(group), rows, context.passes(), context.settings)


def analyse_terms(context: TaskContext, name: str, version: int, keys: GroupQuery, terms: str | None) -> Anova:
    model = _unless_series(context.model(name, version))
    return anova(model.alone(choose_group(model, keys)), terms)


def estimate_effects(
    context: TaskContext,
    name: str,
    version: int,
    request: FeaturesQuery | ScenarioRequest,
    dataset: Dataset | None,
    keys: GroupQuery,
) -> Effects:
    from service.analysis.effects.estimation import effects

    model = _unless_series(context.model(name, version), "Effects take each row alone. Compare two forecasts instead.")
    table = context.table(dataset) if dataset else context.training_table(name, version)
    return effects(model, table, request, keys, context.passes(), context.settings)


def solve_for(context: TaskContext, name: str, version: int, request: SolveRequest, sees_rows: bool) -> Solution:
    detail = "A forecast depends on the steps before it, so it cannot be solved for one input."
    model = _unless_series(context.model(name, version), detail)
    check_shown(model, request.row, sees_rows)
    return solve(model, request)


def _unless_series(model: FittedModel, detail: str = _NOT_INDEPENDENT) -> FittedModel:
    if model.schema.time:
        raise Invalid("not_for_time_series", detail)
    return model
