"""Profiles, diagnostics and tests of whole terms."""

from service.jobs.context import TaskContext
from service.store.records import Dataset
from service.training.analysis.anova import Anova, anova
from service.training.analysis.diagnostics_report import Diagnostics
from service.training.analysis.profile_report import Profile


def profile_dataset(context: TaskContext, dataset: Dataset) -> Profile:
    from service.training.analysis.profile import profile

    return profile(context.table(dataset), context.passes())


def diagnose_model(context: TaskContext, name: str, version: int) -> Diagnostics:
    from service.training.analysis.diagnostics import diagnose

    table = context.training_table(name, version)
    return diagnose(context.model(name, version), table, context.passes(), context.settings)


def analyse_terms(context: TaskContext, name: str, version: int) -> Anova:
    return anova(context.model(name, version))
