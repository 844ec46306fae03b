"""How well an estimator does on a table's rows, as sums that merge and as metrics."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from service.model.estimator import Estimator
from service.model.linear import Linear
from service.model.report import ConfusionMatrix, Metrics
from service.numerics.arrays import Array
from service.numerics.metrics import ClassScores, Errors, log_probabilities
from service.tabular.table import Table
from service.training.rows import EncodedRows, TableBlock
from service.training.selection import Picked
from service.training.solved import Solved

Scores = Errors | ClassScores

# AUC and conformal intervals rank single rows. Past this many they take an evenly spaced sample.
_MOST_RANKED_ROWS = 5_000_000


def score(estimator: Estimator, rows: EncodedRows, held_out: bool = False) -> Scores:
    """Training rows are scored on the fitted scale, as in R; `held_out` ones in the target's own units."""
    keep, dense = ranked_rows(rows.table), estimator.keeps_rows
    if rows.encoder.schema.target.levels:
        return rows.reduce(partial(_class_scores, estimator, keep), dense=dense)
    return rows.reduce(partial(_errors, estimator, keep if held_out else None), dense=dense)


def training_scores(solved: Solved, rows: EncodedRows) -> Scores:
    """As `score`, but faster for a plain linear fit whose summary tells how large its errors are."""
    estimator, problem, spec = solved.estimator, solved.problem, rows.encoder.spec
    plain = type(estimator) is Linear and not (estimator.family or problem.classes or spec.offset)
    if not plain or problem.small or "summary" not in vars(problem):
        return score(estimator, rows)
    assert isinstance(estimator, Linear)
    rmse = math.sqrt(problem.summary.rss(estimator.coefficients) / problem.summary.weight)
    return rows.reduce_products(estimator.coefficients, 1e-12 * rmse, partial(_plain_errors, spec.constant))


def _plain_errors(centre: complex, fitted: Array, rows: Picked) -> Errors:
    assert rows.response is not None
    return Errors.of(rows.response - centre, fitted, rows.weights, centre, None)


def ranked_rows(table: Table) -> slice:
    return slice(None, None, -(-table.info.rows // _MOST_RANKED_ROWS))


def pool(first: Scores, second: Scores) -> Scores:
    return first + second  # type: ignore[operator]  # one model's scores are all of one kind


def summarise(scores: Scores, classes: tuple[str, ...], centred: bool) -> Metrics:
    if isinstance(scores, ClassScores):
        return Metrics(
            rows=scores.rows,
            accuracy=scores.correct / scores.weight,
            deviance=finite(2 * scores.neg_log_likelihood),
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
        deviance=finite(scores.deviance),
    )


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _errors(estimator: Estimator, keep: slice | None, block: TableBlock) -> Errors:
    """With `keep`, those rows' residuals are kept as if each had weight 1: on the fitted scale, or Pearson's."""
    rows, spec = block.encoded, block.encoded.encoder.spec
    scores = estimator.predict(rows, repeatable=False)
    if estimator.family or (keep and (spec.offset or not spec.is_plain_target)):
        predicted = estimator.in_target_units(rows.encoder, estimator.linear_predictor(rows, scores))
        errors = Errors.of(block.actual, predicted, block.weights, 0, None, estimator.family if keep else None)
    else:
        errors = Errors.of(block.y, scores, block.weights, spec.constant, None)
    if keep is None:
        return errors
    family = estimator.family
    residuals = (block.y - predicted) / np.sqrt(family.variance(predicted)) if family else block.y - scores
    sizes = np.abs(residuals) * (1 if block.weights is None else np.sqrt(block.weights))
    return replace(errors, sizes=(sizes[keep].copy(),))


def class_scores(estimator: Estimator, block: TableBlock) -> Array:
    """classes × rows: log probabilities from an estimator of log odds, else shares of a vote."""
    scores = estimator.linear_predictor(block.encoded, estimator.predict(block.encoded, repeatable=False))
    return log_probabilities(scores) if estimator.gives_log_odds else scores


def _class_scores(estimator: Estimator, keep: slice, block: TableBlock) -> ClassScores:
    return ClassScores.of(block.y, class_scores(estimator, block), block.weights, estimator.gives_log_odds, keep)
