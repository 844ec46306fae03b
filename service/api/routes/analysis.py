"""A dataset's profile and a model's diagnostics."""

import asyncio

from service.api.http.parameters import DatasetReference, ModelReference
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.jobs.tasks import analysis
from service.training.analysis.diagnostics_report import Diagnostics
from service.training.analysis.profile_report import Profile

router = new_router("analysis")


class DatasetProfile(Profile):
    dataset: str


class ModelDiagnostics(Diagnostics):
    model: str
    version: int


@router.get("/datasets/{dataset}/profile")
async def get_profile(service: ServiceDep, dataset: DatasetReference) -> DatasetProfile:
    """Each column's range, mean, spread and levels, and the correlation matrix."""
    found = await asyncio.to_thread(service.store.datasets.get, dataset)
    profile = await service.pool.run(analysis.profile_dataset, found)
    return DatasetProfile(**dict(profile), dataset=found.id)


@router.get("/models/{model}/diagnostics")
async def get_diagnostics(service: ServiceDep, model: ModelReference) -> ModelDiagnostics:
    """Checks of a version's assumptions on the rows that it was fitted on, each with advice."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    diagnostics = await service.pool.run(analysis.diagnose_model, name, version)
    return ModelDiagnostics(**dict(diagnostics), model=name, version=version)
