"""Scores a stored model on any table, by the predictions that its callers get."""

import math
import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid
from service.features.faults import faulty_rows, refuse_first
from service.model.estimator import Interval
from service.model.fitted import FittedModel
from service.model.report import TableMetrics
from service.numerics.arrays import Array
from service.numerics.metrics import ClassScores, Errors
from service.serving.factory import predictor_for
from service.serving.predictor import Prediction, Predictor
from service.tabular.table import Partition, Table
from service.training.keys import with_all_levels
from service.training.passes import Passes, merged
from service.training.scores import Scores, pool, ranked_rows, summarise
from service.training.selection import Picked, Selection, no_rows


def select_for(model: FittedModel, table: Table, encoded: bool = False) -> Selection:
    """The rows of a table that the model can be scored on, weighted if the table has its weights.

    The table is the model's own, or was read through its schema. Rows that are not `encoded` are for a predictor, and
    keep the gaps that it fills, as each group has its own fills. Any other gap costs the row.
    """
    schema = model.schema
    if schema.weights and table.info.find(schema.weights.name) is None:
        schema = replace(schema, weights=None)
    if not encoded:
        schema = replace(
            schema, features=tuple(f if f.fill is None else f._replace(fill=math.nan) for f in schema.features)
        )
    info = with_all_levels(table, [*model.report.absorbed, *(key.name for key in schema.keys)])
    refuses = (model.request or {}).get("missing") == "error"
    return Selection.of(info, schema, "error" if refuses else "drop", model.encoder if encoded else None)


def predict_rows(predictor: Predictor, picked: Picked, interval: Interval | None = None) -> tuple[Prediction, Array]:
    """The prediction for each row, and which of them have one. A value that is itself wrong is refused.

    A row whose group has no interval, or whose bound overflows, is predicted all the same, with bounds of NaN.
    """
    columns = picked.columns
    if picked.weights is not None and predictor.inputs(interval) is not predictor.schema:
        columns = [*columns, picked.weights]
    prediction = predictor.predict(np.asarray(columns, predictor.schema.dtype).reshape(-1, len(picked.y)).T, interval)
    refuse_first([fault for fault in prediction.faults if fault.code == "invalid_value"], picked.place)
    if interval and any(fault.code in ("no_interval", "out_of_range") for fault in prediction.faults):
        bounds = np.where(
            faulty_rows(prediction.faults, len(picked.y)), np.nan, np.array([prediction.lower, prediction.upper])
        )
        prediction, answered = predict_rows(predictor, picked)
        return replace(prediction, lower=bounds[0], upper=bounds[1]), answered
    return prediction, ~faulty_rows(prediction.faults, len(picked.y))


def covered(prediction: Prediction, y: Array) -> Array:
    """1 for a row inside its interval, 0 for one outside, and NaN for one that has none."""
    if prediction.lower is None or prediction.upper is None:
        return np.full(len(y), np.nan)
    return np.where(np.isnan(prediction.lower), np.nan, (prediction.lower <= y) & (y <= prediction.upper))


@dataclass(frozen=True)
class _Scored:
    scores: Scores
    covered: int = 0
    bounded: int = 0
    """How many rows lie inside their prediction interval, and how many have one."""

    def __add__(self, other: "_Scored") -> "_Scored":
        return _Scored(pool(self.scores, other.scores), self.covered + other.covered, self.bounded + other.bounded)


def evaluate(model: FittedModel, table: Table, passes: Passes) -> TableMetrics:
    predictor = predictor_for(model)
    interval: Interval | None = "prediction" if predictor.offers("prediction") else None
    task = partial(_score, predictor, select_for(model, table), interval, ranked_rows(table))
    with np.errstate(all="ignore"):
        scored = merged(passes.map(task, table.partitions), operator.add)
    if scored is None:
        raise Invalid(no_rows().code, "No row can be scored: each lacks a value, has no weight or is not estimable.")
    metrics = summarise(scored.scores, model.classes, model.spec.intercept)
    coverage = scored.covered / scored.bounded if scored.bounded else None
    return TableMetrics(**dict(metrics), rows_dropped=table.info.rows - metrics.rows).model_copy(
        update={"coverage": coverage}
    )


def _score(
    predictor: Predictor, selection: Selection, interval: Interval | None, keep: slice, partition: Partition
) -> _Scored | None:
    picked = selection.read(partition)
    if not len(picked.y):
        return None
    prediction, answered = predict_rows(predictor, picked, interval)
    if not answered.any():
        return None
    y, weights = picked.y[answered], None if picked.weights is None else picked.weights[answered]
    if prediction.probabilities is not None:
        logs = prediction.log_probabilities
        figures = (prediction.probabilities if logs is None else logs)[answered].T
        return _Scored(ClassScores.of(y.astype(np.intp), figures, weights, logs is not None, keep))
    inside = covered(prediction, picked.y)[answered]
    family = predictor.model.estimator.family
    errors = Errors.of(y, prediction.values[answered], weights, 0, None, family)
    return _Scored(errors, int(np.nansum(inside)), int(np.isfinite(inside).sum()))
