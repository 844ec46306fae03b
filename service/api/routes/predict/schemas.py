"""The request and the answer, as OpenAPI describes them."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from service.errors import Notice
from service.model.decisions import EstimateField, ThresholdField
from service.model.prediction import Interval
from service.model.report import Scalar

Cell = float | str | bool | None
Level = Annotated[float, Field(gt=0, lt=1, description="The coverage of the interval.")]


class ModelOptions(BaseModel):
    model: str = Field(description="`stock` for the live version, `stock@3` or `stock@staging`.", examples=["stock"])
    interval: Interval | None = Field(
        default=None, description="Bounds on a new observation (`prediction`) or on the mean (`confidence`)."
    )
    level: Level = 0.95


class PredictOptions(ModelOptions):
    explain: bool = Field(default=False, description="Add each feature's contribution.")
    estimate: EstimateField = "median"
    threshold: ThresholdField = None


class PredictRequest(PredictOptions):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        json_schema_extra={
            "examples": [
                {"model": "stock", "rows": [{"temperature": 31}], "interval": "prediction"},
                {"model": "stock", "columns": ["temperature"], "rows": [[31], [12.5]]},
            ]
        },
    )

    rows: list[dict[str, Any] | list[Cell]] = Field(
        description="Objects of feature names and values, or arrays in the order of `columns`. Other keys are ignored."
    )
    columns: list[str] | None = None


class Predictions(BaseModel):
    model: str
    version: int
    times: list[str | int] | None = Field(default=None, description="From a time series: the step that each is for.")
    predictions: list[Scalar] = Field(description="Numbers. Class labels and complex numbers are text.")
    probabilities: list[dict[str, float]] | None = Field(default=None, description="From a classifier, by label.")
    lower: list[float] | None = Field(
        default=None, description="With `interval`. From a classifier, a bound on the second class's probability."
    )
    upper: list[float] | None = None
    baseline: list[Scalar] | None = Field(
        default=None, description="With `explain`: the prediction for an average training row."
    )
    contributions: list[dict[str, Scalar]] | None = Field(
        default=None,
        description="With `explain`, by feature. They add up with `baseline` to the prediction, or to its log odds.",
    )
    warnings: list[Notice]
