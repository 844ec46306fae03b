"""Profiles and diagnostics."""

from service.jobs.workbench import Workbench
from service.store.records import Dataset
from service.training.analysis.diagnostics_report import Diagnostics
from service.training.analysis.profile_report import Profile


def profile_dataset(bench: Workbench, dataset: Dataset) -> Profile:
    from service.training.analysis.profile import profile

    return profile(bench.table(dataset), bench.passes())


def diagnose_model(bench: Workbench, name: str, version: int) -> Diagnostics:
    from service.training.analysis.diagnostics import diagnose

    table = bench.training_table(name, version)
    return diagnose(bench.model(name, version), table, bench.passes(), bench.settings)
