"""The protocol's messages, as OpenAPI describes them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from service.api.routes.predict.schemas import Cell, Level
from service.model.prediction import Interval

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ServerLive(BaseModel):
    live: bool


class ServerReady(BaseModel):
    ready: bool


class ModelReady(BaseModel):
    name: str
    ready: bool


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str] = Field(description="Newest first; at most 1,000.")
    platform: str
    inputs: list[TensorMetadata] = Field(description="One for each feature, in the order of a single tensor's columns.")
    outputs: list[TensorMetadata]
    classes: list[str] | None = Field(description="From a classifier, in the order of `predict_proba`'s columns.")


class Tensor(TensorMetadata):
    data: list[Cell] | list[list[Cell]] = Field(description="Row by row, flat or nested.")


class RequestedOutput(BaseModel):
    name: str = Field(examples=["predict"])


class InferenceOptions(BaseModel):
    interval: Interval | None = Field(default=None, description="Adds the outputs `lower` and `upper`.")
    level: Level = 0.95


class InferenceRequest(BaseModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"inputs": [{"name": "temperature", "datatype": "FP64", "shape": [2], "data": [31, 12.5]}]}]
        }
    )

    id: str | None = None
    inputs: list[Tensor] = Field(description="One tensor of shape [rows, features], or one named for each feature.")
    outputs: list[RequestedOutput] | None = None
    parameters: InferenceOptions | None = None


class InferenceNotes(BaseModel):
    warnings: str = Field(description="A line for each, as `code: message`.")


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[Tensor]
    parameters: InferenceNotes | None = None
