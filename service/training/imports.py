"""Models made elsewhere: coefficients given by hand, or another Fitline's export."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from service.errors import Invalid, quoted
from service.features.encoder import Encoder
from service.features.schema import Feature, InputSchema, complex_text
from service.features.spec import ModelSpec, Variable, shorthand_effects
from service.features.values import json_values
from service.limits import Limits
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel
from service.model.report import Coefficient, ModelMetrics, Report, Scalar
from service.model.storage import codec
from service.model.storage.consistency import check_consistent
from service.tabular.schema import fold_name
from service.training.request import STRICT, FitRequest, ModelName


class ImportRequest(BaseModel):
    """Give `target` and `coefficients`, or send a `json` export as it is."""

    model_config = STRICT | ConfigDict(
        json_schema_extra={
            "examples": [{"name": "stock", "target": "price", "intercept": -2.3, "coefficients": {"temperature": 1.2}}]
        }
    )

    name: ModelName
    target: str | None = Field(default=None, min_length=1)
    intercept: Scalar | None = None
    coefficients: dict[str, Scalar] | None = Field(
        default=None, min_length=1, description="By feature. Complex numbers are text."
    )
    format_version: int | None = Field(default=None, description="From an export.")
    model: dict[str, Any] | None = Field(default=None, description="From an export.")
    promote: bool = Field(default=True, description="Whether the new version becomes `live`.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        by_hand, exported = (self.target, self.coefficients), (self.format_version, self.model)
        wanted, unwanted = (by_hand, exported) if self.model is None else (exported, (*by_hand, self.intercept))
        if None in wanted or any(value is not None for value in unwanted):
            raise ValueError("give target and coefficients, or else an export's format_version and model")
        return self


def import_model(request: ImportRequest, limits: Limits) -> FittedModel:
    if request.model is not None and request.format_version is not None:
        model = codec.from_document(request.format_version, request.model)
    else:
        assert request.target
        assert request.coefficients
        model = _by_hand(request.target, request.intercept, request.coefficients)
    check_consistent(model, limits.max_terms)
    if model.request is None:
        return model
    try:
        return replace(model, request=FitRequest.model_validate(model.request).model_dump())
    except ValueError:
        raise Invalid("damaged_export", "The export's `request` is not one that Fitline wrote.") from None


def _by_hand(target: str, intercept: Scalar | None, slopes: dict[str, Scalar]) -> FittedModel:
    if len(set(map(fold_name, slopes))) < len(slopes):
        raise Invalid("repeated_feature", "Two of the coefficients have names that differ only in case or spaces.")
    given = [("intercept", intercept or 0.0), *slopes.items()]
    values = np.array([_number(name, value) for name, value in given])
    is_complex = bool(values.imag.any())
    values = values if is_complex else values.real.copy()
    features = tuple(Feature(name, "complex" if is_complex else "number") for name in slopes)
    schema = InputSchema(features, Feature(target, features[0].type))
    effects = shorthand_effects(features, True, 1, False)
    spec = ModelSpec(tuple(map(Variable.of, features)), effects, Variable.of(schema.target), intercept is not None)
    coefficients = [
        Coefficient(name, None, complex_text(value) if is_complex else value)
        for name, value in zip(spec.names, values.tolist(), strict=True)
    ]
    report = Report(
        solver="imported",
        target=target,
        features=list(slopes),
        coefficients=coefficients[intercept is None :],
        metrics=ModelMetrics(),
    )
    means = np.zeros_like(values)
    means[0] = 1
    return FittedModel(report, Encoder(schema, spec), Linear(values, means))


def _number(name: str, value: Scalar) -> complex:
    (number,), faults = json_values(Feature(name, "complex"), [value])
    if faults:
        raise Invalid("invalid_value", f"The coefficient of {quoted(name)} is {quoted(value)}, not a number.")
    return complex(number)
