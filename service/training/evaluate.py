"""Scores a model on rows."""

import math
from dataclasses import replace
from functools import partial

from service.model.fitted import FittedModel
from service.model.report import ConfusionMatrix, Metrics
from service.numerics.arrays import Array
from service.numerics.design import Block
from service.numerics.metrics import ClassScores, Errors, log_probabilities
from service.numerics.neighbours import Neighbours
from service.tabular.table import Table
from service.training.passes import Passes
from service.training.rows import EncodedRows
from service.training.selection import Selection

Scores = Errors | ClassScores

# AUC and conformal intervals rank single rows. Past this many they take an evenly spaced sample.
_MOST_RANKED_ROWS = 5_000_000


def evaluate(model: FittedModel, table: Table, passes: Passes) -> Metrics:
    """Rows with a missing value are left out unless the model imputes; `rows` counts the others."""
    rows = EncodedRows(table, passes, select_for(model, table), model.encoder)
    return summarise(score(model.rule, rows), model.classes, model.encoder.intercept)


def select_for(model: FittedModel, table: Table) -> Selection:
    """The rows of a table that the model can be scored on, weighted if the table has its weights."""
    request = model.request or {}
    weights = request.get("weights")
    if weights is not None and table.info.find(weights) is None:
        weights = None
    missing = request.get("missing", "drop")
    return Selection.of(table.info, model.encoder.features, model.target, weights, missing)


def score(rule: Array | Neighbours, rows: EncodedRows, keep_sizes: bool = False) -> Scores:
    target = rows.selection.target.feature
    dense = isinstance(rule, Neighbours)
    keep = slice(None, None, -(-rows.table.info.rows // _MOST_RANKED_ROWS))
    if target.levels:
        return rows.reduce(partial(_votes, rule, keep), dense=dense)
    return rows.reduce(partial(_errors, rule, target.centre, keep if keep_sizes else None), dense=dense)


def pool(first: Scores, second: Scores) -> Scores:
    return first + second  # type: ignore[operator]  # one model's scores are all of one kind


def summarise(scores: Scores, classes: tuple[str, ...], centred: bool) -> Metrics:
    if isinstance(scores, ClassScores):
        return Metrics(
            rows=scores.rows,
            accuracy=scores.correct / scores.weight,
            log_loss=finite(scores.neg_log_likelihood / scores.weight),
            auc=scores.auc(),
            confusion_matrix=ConfusionMatrix(labels=list(classes), counts=scores.confusion.tolist()),
        )
    total = scores.total(centred)
    return Metrics(
        rows=scores.rows,
        rss=finite(scores.squares),
        mse=finite(scores.squares / scores.weight),
        rmse=finite(math.sqrt(scores.squares / scores.weight)),
        mae=finite(scores.absolute / scores.weight),
        r2=finite(1 - scores.squares / total) if total else None,
        r2_kind="centred" if centred else "uncentred",
    )


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def lenient(selection: Selection) -> Selection:
    return replace(selection, skip_unknown=True)


def _fitted(rule: Array | Neighbours, block: Block) -> Array:
    return rule.predict(block.design.matrix()) if isinstance(rule, Neighbours) else block.design.times(rule)


def _errors(rule: Array | Neighbours, centre: complex, keep: slice | None, block: Block) -> Errors:
    return Errors.of(block.y, _fitted(rule, block), block.weights, centre, keep)


def _votes(rule: Array | Neighbours, keep: slice, block: Block) -> ClassScores:
    linear = not isinstance(rule, Neighbours)
    fitted = _fitted(rule, block)
    return ClassScores.of(block.y, log_probabilities(fitted) if linear else fitted, block.weights, linear, keep)
