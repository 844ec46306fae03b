"""Profiles, diagnostics and tests of whole terms."""

from service.errors import Invalid
from service.jobs.context import TaskContext
from service.model.fitted import FittedModel
from service.model.groups.alone import group_model
from service.serving.choosing import groups_of, named_group, single_model
from service.store.records import Dataset
from service.training.analysis.anova import Anova, anova
from service.training.analysis.diagnostics_report import Diagnostics
from service.training.analysis.profile_report import Profile


def profile_dataset(context: TaskContext, dataset: Dataset) -> Profile:
    from service.training.analysis.profile import profile

    return profile(context.table(dataset), context.passes())


def diagnose_model(context: TaskContext, name: str, version: int, keys: dict[str, str]) -> Diagnostics:
    from service.training.analysis.diagnostics import diagnose
    from service.training.groups.one import group_table

    model, table = _unless_series(context.model(name, version)), context.training_table(name, version)
    group = named_group(model, keys)
    if group is None:
        return diagnose(model, table, context.passes(), context.settings)
    table, positions = group_table(table, groups_of(model), group)
    diagnostics = diagnose(group_model(model, group), table, context.passes(), context.settings)
    for entry in diagnostics.influence.rows:
        entry.row = int(positions[entry.row - 1]) + 1
    return diagnostics


def analyse_terms(context: TaskContext, name: str, version: int, keys: dict[str, str]) -> Anova:
    return anova(single_model(_unless_series(context.model(name, version)), keys))


def _unless_series(model: FittedModel) -> FittedModel:
    if model.schema.time:
        detail = "These tests assume independent rows. Judge a time series by its backtest, `metrics.test`."
        raise Invalid("not_for_time_series", detail)
    return model
