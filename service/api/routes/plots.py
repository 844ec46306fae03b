"""Pictures of models and datasets."""

import asyncio
from typing import Annotated, Any

from fastapi import Path, Query, Response

from service.api.http.parameters import DatasetReference, ModelReference, SeesRows
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.routes.group_query import KEYS_IN_QUERY, keys_beside
from service.errors import NotFound
from service.jobs.tasks.performance import draw_performance
from service.jobs.tasks.plots import draw_correlations, draw_model
from service.monitoring.figures import FEWEST_ROWS
from service.plots.catalog import DatasetPlot, ImageFormat, ModelPlot, check_plot
from service.serving.choosing import GroupQuery

router = new_router("analysis")

Format = Annotated[ImageFormat, Query(alias="format")]

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
_IMAGE: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The picture.",
        "content": {name: {"schema": {"type": "string", "format": "binary"}} for name in _MEDIA_TYPES.values()},
    }
}
# An SVG that is opened by itself is a document of this origin.
_INERT = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}


@router.get("/models/{model}/plots/performance", response_class=Response, responses=_IMAGE)
async def plot_performance(
    service: ServiceDep, sees_rows: SeesRows, model: ModelReference, image_format: Format = "svg"
) -> Response:
    """Draw the error over time in the latest 10,000 records of a version and those that it updates."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    image = await service.pool.run(draw_performance, name, version, image_format, 1 if sees_rows else FEWEST_ROWS)
    return Response(image, headers=_INERT, media_type=_MEDIA_TYPES[image_format])


@router.get("/models/{model}/plots/{plot}", response_class=Response, responses=_IMAGE, openapi_extra=KEYS_IN_QUERY)
async def plot_model(
    service: ServiceDep,
    model: ModelReference,
    plot: Annotated[ModelPlot, Path(description="A 422 lists those that this model has.")],
    keys: Annotated[GroupQuery, keys_beside("format", "dataset", "term", "feature")],
    image_format: Format = "svg",
    dataset: Annotated[
        str | None, Query(description="Draw the model on this dataset instead of the one it was fitted on.")
    ] = None,
    term: Annotated[str | None, Query(description="For `coefficients` with `group_by`: the term to show.")] = None,
    feature: Annotated[
        str | None, Query(description="For `effect`: the feature, or a pair as `a:b`. By default, the first in rank.")
    ] = None,
) -> Response:
    """Draw a version. Large data is sampled, and the plot says so. For a `read` key, dots are means of rows."""
    name, version, predictor = await service.cache.load(model)
    if not keys:
        check_plot(predictor.model, plot)
    other = None if dataset is None else await asyncio.to_thread(service.store.datasets.get, dataset)
    try:
        image = await service.pool.run(draw_model, name, version, plot, other, image_format, keys, term, feature)
    except NotFound as error:
        if error.code == "training_data_gone":
            error.detail += " Name a `dataset` to draw it on."
        raise
    return Response(image, headers=_INERT, media_type=_MEDIA_TYPES[image_format])


@router.get("/datasets/{dataset}/plots/{plot}", response_class=Response, responses=_IMAGE)
async def plot_dataset(
    service: ServiceDep, dataset: DatasetReference, plot: DatasetPlot, image_format: Format = "svg"
) -> Response:
    """Draw the correlations of a dataset's profile."""
    found = await asyncio.to_thread(service.store.datasets.get, dataset)
    image = await service.pool.run(draw_correlations, found, image_format)
    return Response(image, headers=_INERT, media_type=_MEDIA_TYPES[image_format])
