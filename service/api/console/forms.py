"""What the forms offer and start from. Their fields come from the API's schemas, and the API judges the values."""

import re
import unicodedata
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from service.analysis.preview import FirstRows
from service.api.console import wording
from service.errors import Invalid
from service.features.schema import Feature
from service.model.estimators.series.estimator import Series
from service.model.fitted import FittedModel
from service.model.prediction import Interval
from service.model.predictor import Predictor
from service.model.results import nullable
from service.serving.choosing import GroupQuery, first_shown, withheld_groups
from service.serving.decoding import from_objects
from service.store.records import Dataset, ModelVersion
from service.tabular.options import ReadOptions
from service.tabular.schema import Column
from service.training.request import FitRequest

READING = ReadOptions.model_json_schema()["properties"]
_PAST_STEPS = 60
_TIME_NAME = re.compile("t|time|step|period|date|day|week|month|quarter|year|yr", re.IGNORECASE)


@dataclass(frozen=True)
class Control:
    kind: str
    """A JSON Schema type."""
    choices: list[Any]
    example: str
    """What the empty field shows: its default, or how numbers by name are written."""


def control(schema: dict[str, Any]) -> Control:
    """How to ask for a value of this schema."""
    forms = [form for form in schema.get("anyOf", [schema]) if form.get("type") != "null"]
    kind, example = forms[0].get("type", "string"), schema.get("default")
    if kind == "object":
        example = "term: 0 to 5" if forms[0]["additionalProperties"].get("type") == "array" else "column: 0.5"
    choices = [True, False] if kind == "boolean" else forms[0].get("enum", [])
    return Control(kind, choices, "" if example is None else str(example))


def as_typed(value: Any) -> str:
    """An option's value as its field takes it."""
    if isinstance(value, dict):
        ends = {name: inner if isinstance(inner, list | tuple) else [inner] for name, inner in value.items()}
        return ", ".join(f"{name}: {' to '.join(map(as_typed, pair)).strip()}" for name, pair in ends.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(as_typed, value))
    return "" if value is None else wording.cell(value)


def usable_columns(dataset: Dataset) -> list[Column]:
    return [column for column in dataset.columns if not column.problem and column.missing < dataset.rows]


def fit_defaults(dataset: Dataset, earlier: ModelVersion | None) -> dict[str, Any]:
    """Every field of a fit: as the `earlier` version was asked for, or else the last number predicted from the rest."""
    numbers = [c for c in usable_columns(dataset) if c.type in ("number", "complex") and not c.identifier]
    targets = [column for column in numbers if 2 * column.missing <= dataset.rows] or numbers or dataset.columns
    guess = {"name": _model_name(dataset.name), "target": targets[-1].name}
    asked = FitRequest.model_construct(dataset=dataset.id, **guess).model_dump()  # type: ignore[arg-type]
    if earlier:
        asked |= (earlier.request or {}) | {"target": earlier.target}
        if asked["exclude"]:
            asked["features"] = [*earlier.features, *(entry.feature for entry in earlier.dropped_features)]

    def spelled(name: str | None) -> str | None:
        """A request may name a column in another letter case."""
        column = dataset.find(name) if name else None
        return column.name if column else None

    validation = dict(asked["validation"] or {})
    later = [] if earlier else dataset.columns[dataset.columns.index(targets[-1]) + 1 :]
    time_parts = [asked["time"]] if isinstance(asked["time"], str) else asked["time"]
    times = [column.name for column in usable_columns(dataset) if column.type == "datetime"]
    times += [column.name for column in numbers if _TIME_NAME.fullmatch(column.name)]
    return (
        asked
        | {"kind": "forecast" if asked["time"] else "curves" if asked["solver"] == "additive" else "lines"}
        | {"time_parts": [*map(spelled, time_parts or times[:1])]}
        | {"passed_over": [c for c in later if c in numbers or (c.problem and not c.identifier)][-1:]}
        | {field: spelled(asked[field]) for field in ("target", "weights")}
        | {field: set(map(spelled, asked[field] or ())) for field in ("features", "categorical", "absorb", "group_by")}
        | {"order_by": spelled(validation.pop("order_by", None)), "validation": validation or None}
    )


@dataclass(frozen=True)
class Trial:
    """What the form for a prediction or a forecast starts from."""

    inputs: list[tuple[Feature, str]]
    """Each feature, and a value that the group can answer for."""
    past: list[float | None]
    """A series' target in its last steps, with None for a gap."""

    def from_rows(self, table: FirstRows, model: FittedModel) -> "Trial":
        """The same with the values of the first of these rows that is like those of a single fit, if any is."""
        predictor = Predictor(model)
        for row in (dict(zip(table.columns, cells, strict=True)) for cells in table.rows):
            own = {name: row.get(name) for name in model.schema.names}
            with suppress(Invalid):
                answer = predictor.predict(from_objects(model.schema, [own]))
                if not (answer.faults or answer.warnings or None in own.values()):
                    inputs = [(f, wording.cell(own.get(f.name, start))) for f, start in self.inputs]
                    return replace(self, inputs=inputs)
        return self


def trial(model: FittedModel, group: int | None, query: GroupQuery) -> Trial:
    """The start for one `group`, with its own ranges and levels. A form for all starts at the first."""
    features, sees_rows = list(model.schema.features), query.sees_rows
    if withheld_groups(model, query).any():  # A list of the keys would name those groups.
        features = [f._replace(levels=(), minimum=None, maximum=None) if f.is_key else f for f in features]
    if (at := first_shown(model, query) if group is None else group) is None:
        return Trial([(feature, starting_value(feature)) for feature in features], [])
    alone, past = model.alone(at), []
    own = {feature.name: feature for feature in alone.schema.features}
    starts = {name: wording.cell(value) for name, value in model.groups.show(at).items()}
    if isinstance(series := alone.estimator, Series):
        for feature, values in zip(alone.schema.features, series.timeline.columns, strict=False):
            known = values[~np.isnan(values)]
            if feature.levels:
                own[feature.name] = feature._replace(levels=tuple(feature.levels[int(it)] for it in np.unique(known)))
            elif sees_rows and feature.type == "number":
                starts[feature.name] = wording.cell(float(known[-1]))
        past = nullable(series.steps.columns[-1, -_PAST_STEPS:]) if sees_rows else []
    starts = {name: starting_value(feature) for name, feature in own.items()} | starts
    features = [feature if group is None else own.get(feature.name, feature) for feature in features]
    return Trial([(feature, starts.get(feature.name) or starting_value(feature)) for feature in features], past)


def starting_value(feature: Feature) -> str:
    """An ordinary value to try a prediction with: a round one near the middle, and whole if both ends are."""
    if feature.levels:
        return feature.levels[0]
    if feature.type == "complex" or feature.minimum is None or feature.maximum is None:
        return ""
    span = feature.maximum - feature.minimum
    middle = feature.minimum + span / 2
    leeway = 0.5 if feature.minimum % 1 == feature.maximum % 1 == 0 else 0
    rounded = (round(middle, digits) or 0.0 for digits in range(16))
    value = next((value for value in rounded if abs(value - middle) <= max(span / 10, leeway)), middle)
    return str(feature.show(value)).removesuffix(".0")


def offered_interval(predictor: Predictor) -> Interval | None:
    """That of a single outcome of 0 or 1 would nearly always run from one to the other."""
    if predictor.offers("prediction") and not predictor.model.gives_chances:
        return "prediction"
    return "confidence" if predictor.offers("confidence") and not predictor.model.classes else None


def _model_name(dataset_name: str) -> str:
    """Where letters are lost, as in 売上, a checksum keeps the names of two datasets apart."""
    letters = unicodedata.normalize("NFKD", dataset_name)
    name = "-".join(re.findall(r"[A-Za-z0-9]+", letters.encode("ascii", "ignore").decode()))
    if name and len(name) <= 90 and all(letter.isascii() for letter in letters if letter.isalnum()):
        return name
    return f"{name[:90] or 'model'}-{zlib.crc32(letters.encode()):08x}"
