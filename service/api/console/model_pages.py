"""The pages of a model: a version, its groups, and its versions side by side."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import Query, Request

from service.api.console import forms, wording
from service.api.console.learned import learned
from service.api.console.rendering import Page, page
from service.api.http.parameters import Cursor
from service.api.http.routing import new_router
from service.api.http.state import Service, ServiceDep
from service.api.routes import groups, models, performance, preview
from service.api.routes.group_query import keys_beside
from service.errors import FitlineError, NotFound
from service.evaluation.backtest import OverHorizon
from service.limits import Limits
from service.model.estimators.series.estimator import series_of
from service.model.fitted import FittedModel
from service.monitoring.figures import FEWEST_ROWS
from service.plots.catalog import OF_ROWS, plots_of
from service.serving.choosing import GroupQuery, as_seen, choose_group
from service.store.checksums import ModelDamaged
from service.store.records import Dataset, ModelVersion
from service.store.references import LIVE

router = new_router("console", include_in_schema=False)

_GROUPS_LISTED = 10
_VERSIONS_SIDE_BY_SIDE = 5
_RECORDS_LISTED = 10
_ROWS_TRIED = 100

GroupOrder = Literal["keys", "worst", "failed"]


@router.get("/console/models/{model}")
@page
async def model_page(
    service: ServiceDep, request: Request, model: str, keys: Annotated[GroupQuery, keys_beside()]
) -> Page:
    """A query such as `?store=a` shows one group of a grouped model."""
    name, number, predictor = await service.cache.load(model)
    version = await read_version(service, f"{name}@{number}")
    dataset = await asyncio.to_thread(service.store.datasets.find, version.dataset) if version.dataset else None
    fitted, listed, at = predictor.model, {}, None
    if version.groups and keys:
        fitted = await asyncio.to_thread(as_seen(fitted, keys).alone, at := choose_group(fitted, keys))
        version = await asyncio.to_thread(_of_one_group, version, fitted, service.settings)
    elif version.groups:
        listed = await _group_list(service, version, keys)
    monitor = await asyncio.to_thread(service.store.performance.monitor_to_show, name, number)
    records = await asyncio.to_thread(service.store.performance.of_version, name, number, _RECORDS_LISTED)
    sees_rows = request.scope["caller"].sees_rows
    trial = await asyncio.to_thread(forms.trial, predictor.model, at, keys)
    # Where features are tied together, as a country is to its continent, most mixes of their values have no answer.
    if dataset and sees_rows and any(entry.estimate is None for entry in version.coefficients):
        with suppress(FitlineError):
            first_rows = await preview.get_first_rows(service, dataset.id, _ROWS_TRIED)
            trial = await asyncio.to_thread(trial.from_rows, first_rows, fitted)
    return "model.html", listed | {
        "performance": monitor and await performance.get_performance(service, sees_rows, f"{name}@{number}", limit=1),
        "model": version,
        "group": {} if at is None else predictor.model.groups.show(at),
        "dataset": dataset,
        "newest": await asyncio.to_thread(_newest_upload, service, version),
        "records": [record.of_at_least(1 if sees_rows else FEWEST_ROWS) for record in records],
        "equations": wording.equations(version, fitted),
        "settings": wording.settings(version),
        "trial": trial,
        "most_steps": service.settings.max_horizon,
        "interval": forms.offered_interval(predictor),
        "plots": [plot for plot in plots_of(fitted) if dataset or plot not in OF_ROWS],
        "learned": await asyncio.to_thread(learned, fitted),
    }


def _of_one_group(version: ModelVersion, alone: FittedModel, limits: Limits) -> ModelVersion:
    """A version with one group's report in place of its own."""
    metrics = alone.report.metrics
    if version.metrics.horizon:  # Only that of all the groups is stored.
        series = series_of(alone)
        metrics = metrics.model_copy(
            update={"horizon": OverHorizon.of(series.timeline, series.backtest, limits).metrics()}
        )
    return version.model_copy(update=dict(alone.report) | {"groups": version.groups, "metrics": metrics})


async def read_version(service: Service, reference: str) -> ModelVersion:
    """A version with the request of its fit, which an update inherits."""
    version = await asyncio.to_thread(models.get_model, service, reference)
    if version.origin != "update":
        return version
    loaded = await service.cache.load(f"{version.name}@{version.version}")
    return version.model_copy(update={"request": loaded.predictor.model.request})


def _newest_upload(service: Service, version: ModelVersion) -> Dataset | None:
    """The newest dataset with the name of that which a version was fitted on."""
    datasets = service.store.datasets
    for reference in filter(None, [version.dataset, (version.request or {}).get("dataset")]):
        with suppress(NotFound):
            return datasets.get(datasets.get(reference).name)
    return None


@router.get("/console/models/{model}/groups")
@page
async def groups_page(
    service: ServiceDep,
    request: Request,
    model: str,
    search: groups.Search = None,
    order: GroupOrder = "keys",
    cursor: Cursor = None,
) -> Page:
    version = await asyncio.to_thread(models.get_model, service, model)
    keys = GroupQuery(request.scope["caller"].sees_rows)
    return "groups.html", {"model": version} | await _group_list(service, version, keys, search, order, cursor)


async def _group_list(
    service: Service,
    version: ModelVersion,
    keys: GroupQuery,
    search: str | None = None,
    order: GroupOrder = "keys",
    cursor: str | None = None,
) -> dict[str, Any]:
    split = "test" if version.metrics.test else "train"
    loss = "log_loss" if version.classes else "rmse"
    listed = await groups.list_groups(
        service,
        f"{version.name}@{version.version}",
        keys,
        search,
        "failed" if order == "failed" else None,
        f"-{split}.{loss}" if order == "worst" else None,
        cursor,
        _GROUPS_LISTED,
    )
    return {"groups": listed, "split": split, "search": search or "", "order": order}


@router.get("/console/models/{name}/versions")
@page
def versions_page(
    service: ServiceDep,
    request: Request,
    name: str,
    cursor: Cursor = None,
    beside: Annotated[int | None, Query(ge=1)] = None,
) -> Page:
    """Some versions, with the live one and that named by `beside` wherever they lie."""
    listed = models.list_versions(service, name, cursor, _VERSIONS_SIDE_BY_SIDE)
    numbers = {item.version for item in listed.items}
    live = service.store.models.find_version(name, LIVE)
    versions, damaged = [], []
    for number in sorted(filter(None, numbers | {live, beside}), reverse=True):
        try:
            with suppress(NotFound):
                versions.append(service.store.models.get(f"{name}@{number}"))
        except ModelDamaged:
            damaged.append(number)
    return "versions.html", {
        "name": name,
        "live": live,
        "again": {"cursor": cursor, "beside": beside or live},
        "versions": versions,
        "damaged": damaged,
        "datasets": {v.version: v.dataset and service.store.datasets.find(v.dataset) for v in versions},
        "stale": service.store.performance.stale_versions(name),
        "settings": {version.version: wording.settings(version) for version in versions},
        "estimates": wording.estimates_by_term(versions),
        "next_cursor": listed.next_cursor,
        "changes": models.list_alias_changes(service, name, None, 10).items,
    }
