"""Health, metadata and inference. Inference is answered ahead of FastAPI, as /predict is."""

import asyncio
from functools import partial
from importlib.metadata import version as installed_version
from typing import Annotated

from fastapi import Path
from starlette.types import Scope

from service.api.http.parameters import ModelName, ModelReference
from service.api.http.predicting import predicting
from service.api.http.routing import Answer, new_router, requires, served_by
from service.api.http.state import ServiceDep
from service.api.routes.health import check_ready
from service.api.routes.inference_protocol.request import read_request, request_values
from service.api.routes.inference_protocol.response import BOUNDS, Wanted, prediction_datatype, write_response
from service.api.routes.inference_protocol.schemas import (
    Datatype,
    InferenceRequest,
    InferenceResponse,
    ModelMetadata,
    ModelReady,
    ServerLive,
    ServerMetadata,
    ServerReady,
    TensorMetadata,
)
from service.serving.answer import Serving

router = new_router("inference")

Version = Annotated[str, Path(description="A version's number, or an alias.", examples=["1"])]

_MOST_VERSIONS = 1_000
_INPUT_DATATYPES: dict[str, Datatype] = {"number": "FP64", "boolean": "BOOL"}


async def _answer(serving: Serving, scope: Scope, body: bytes) -> Answer:
    path, headers = scope["path_params"], dict(scope["headers"])
    reference = path["model"] if "model" in path else f"{path['name']}@{path['version']}"
    loaded = serving.models.get(reference) or await serving.models.load(reference)
    request, binary = read_request(serving, body, headers.get(b"inference-header-content-length"))
    wanted = Wanted.by(request)
    rows = max([tensor.shape[0] for tensor in request.inputs], default=1)
    read = partial(request_values, loaded.predictor, request, binary, wanted.interval)
    return await serving.answer(loaded, wanted, rows, read, partial(write_response, request))


@router.post("/v2/models/{model}/infer")
@requires("predict")
@served_by(predicting(_answer))
async def infer(model: ModelReference, request: InferenceRequest) -> InferenceResponse:
    """Predict. Tensors may also be binary, both ways, with the header `Inference-Header-Content-Length`."""
    raise NotImplementedError("the gateway answers this route")


@router.post("/v2/models/{name}/versions/{version}/infer")
@requires("predict")
@served_by(predicting(_answer))
async def infer_version(name: ModelName, version: Version, request: InferenceRequest) -> InferenceResponse:
    """The same, from one version."""
    raise NotImplementedError("the gateway answers this route")


@router.get("/v2")
@requires("predict")
async def server_metadata() -> ServerMetadata:
    """The server's name, and the protocol's extensions that it has."""
    return ServerMetadata(name="fitline", version=installed_version("fitline"), extensions=["binary_tensor_data"])


@router.get("/v2/health/live")
@requires("public")
async def server_live() -> ServerLive:
    """Whether the process answers at all."""
    return ServerLive(live=True)


@router.get("/v2/health/ready")
@requires("public")
async def server_ready(service: ServiceDep) -> ServerReady:
    """Whether every call can be served. If not, a 503 says what is wrong."""
    await check_ready(service)
    return ServerReady(ready=True)


@router.get("/v2/models/{model}")
@requires("predict")
async def model_metadata(service: ServiceDep, model: ModelReference) -> ModelMetadata:
    """The tensors that the model takes and gives."""
    name, _, predictor = await service.cache.load(model)
    versions, _ = await asyncio.to_thread(service.store.models.versions, name, None, _MOST_VERSIONS)
    classes = predictor.model.classes
    outputs = [TensorMetadata(name="predict", datatype=prediction_datatype(predictor.model.target), shape=[-1, 1])]
    if classes:
        outputs.append(TensorMetadata(name="predict_proba", datatype="FP64", shape=[-1, len(classes)]))
    if predictor.offers("prediction"):
        outputs += [TensorMetadata(name=bound, datatype="FP64", shape=[-1, 1]) for bound in BOUNDS]
    return ModelMetadata(
        name=name,
        versions=[str(summary.version) for summary in versions],
        platform="fitline",
        inputs=[
            TensorMetadata(name=feature.name, datatype=_INPUT_DATATYPES.get(feature.source_type, "BYTES"), shape=[-1])
            for feature in predictor.schema.features
        ],
        outputs=outputs,
        classes=list(classes) or None,
    )


@router.get("/v2/models/{name}/versions/{version}")
@requires("predict")
async def version_metadata(service: ServiceDep, name: ModelName, version: Version) -> ModelMetadata:
    """The same, for one version."""
    return await model_metadata(service, f"{name}@{version}")


@router.get("/v2/models/{model}/ready")
@requires("predict")
async def model_ready(service: ServiceDep, model: ModelReference) -> ModelReady:
    """Loads the model if it is not in memory. One that does not exist is a 404."""
    return ModelReady(name=(await service.cache.load(model)).name, ready=True)


@router.get("/v2/models/{name}/versions/{version}/ready")
@requires("predict")
async def version_ready(service: ServiceDep, name: ModelName, version: Version) -> ModelReady:
    """The same, for one version."""
    return await model_ready(service, f"{name}@{version}")
