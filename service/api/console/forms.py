"""What the forms offer and start from. Their fields come from the API's schemas, and the API judges the values."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from service.features.schema import Feature
from service.model.estimator import Interval
from service.serving.predictor import Predictor
from service.store.records import Dataset
from service.tabular.options import ReadOptions
from service.tabular.schema import Column
from service.training.request import FitRequest

READING = ReadOptions.model_json_schema()["properties"]


@dataclass(frozen=True)
class Control:
    kind: str
    """A JSON Schema type."""
    choices: list[Any]


def control(schema: dict[str, Any]) -> Control:
    """How to ask for a value of this schema."""
    forms = [form for form in schema.get("anyOf", [schema]) if form.get("type") != "null"]
    if len(forms) > 1:
        return Control("object", [])
    kind = forms[0].get("type", "object")
    return Control(kind, [True, False] if kind == "boolean" else forms[0].get("enum", []))


def usable_columns(dataset: Dataset) -> list[Column]:
    return [column for column in dataset.columns if not column.problem and column.missing < dataset.rows]


def fit_defaults(dataset: Dataset, earlier: dict[str, Any] | None) -> dict[str, Any]:
    """Every field of a fit: as in the `earlier` request, or else the last number predicted from the rest."""
    columns = [column for column in usable_columns(dataset) if not column.identifier]
    targets = [column.name for column in columns if column.type in ("number", "complex")]
    guess = {"name": _model_name(dataset.name), "target": (targets or [dataset.columns[-1].name])[-1]}
    asked = FitRequest.model_construct(dataset=dataset.id, **guess).model_dump() | (earlier or {})  # type: ignore[arg-type]

    def spelled(name: str | None) -> str | None:
        """A request may name a column in another letter case."""
        column = dataset.find(name) if name else None
        return column.name if column else None

    validation = dict(asked["validation"] or {})
    weights = spelled(asked["weights"])
    features = asked["features"]
    return asked | {
        "target": spelled(asked["target"]),
        "features": {c.name for c in columns} - {weights} if features is None else set(map(spelled, features)),
        "categorical": set(map(spelled, asked["categorical"])),
        "weights": weights,
        "order_by": spelled(validation.pop("order_by", None)),
        "validation": validation or None,
    }


def starting_value(feature: Feature) -> str:
    """An ordinary value to try a prediction with."""
    if feature.type == "complex" or feature.minimum is None or feature.maximum is None:
        return ""
    span = feature.maximum - feature.minimum
    middle = feature.minimum + span / 2
    rounded = (round(middle, digits) or 0.0 for digits in range(16))
    return str(feature.show(next((value for value in rounded if abs(value - middle) <= span / 10), middle)))


def offered_interval(predictor: Predictor) -> Interval | None:
    return "prediction" if predictor.offers("prediction") else None


def _model_name(dataset_name: str) -> str:
    plain = unicodedata.normalize("NFKD", dataset_name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[A-Za-z0-9]+", plain))[:100] or "model"
