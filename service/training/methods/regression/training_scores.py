"""A solution's scores on its own training rows, block by block, and on the fitted scale as in R."""

import math
from functools import partial

import numpy as np

from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores, ranked_rows
from service.model.estimators.linear import Linear, Noise
from service.model.estimators.neighbours import NearestNeighbours
from service.model.estimators.row_estimator import RowEstimator
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.classification import log_probabilities
from service.numerics.covariance import Covariance
from service.numerics.spread import Spread
from service.rows.selection import Picked
from service.training.methods.regression.blocks import EncodedRows, TableBlock
from service.training.methods.regression.solved import Solved

# Enough to know each bin of a `Spread` to one part in a hundred.
_SPREAD_ROWS = 100_000


def training_scores(solved: Solved, rows: EncodedRows) -> Scores:
    estimator, problem, spec = solved.estimator, solved.problem, rows.encoder.spec
    plain = type(estimator) is Linear and not (estimator.family or problem.classes or spec.offset)
    if not plain or problem.small or not problem.has_summary:
        return rows.reduce(partial(_of_block, estimator, ranked_rows(rows.table)), dense=estimator.keeps_rows)
    # The summary tells how large the errors are, and so whether the pass can do without a design.
    assert isinstance(estimator, Linear)
    rmse = math.sqrt(problem.summary.rss(estimator.coefficients) / problem.summary.weight)
    return rows.reduce_products(estimator.coefficients, 1e-12 * rmse, partial(_of_products, spec.constant))


def _of_products(centre: complex, fitted: Array, rows: Picked) -> Scores:
    assert rows.response is not None
    return Scores.of(Predicted(rows.response - centre, fitted, rows.weights))


def _of_block(estimator: RowEstimator, keep: slice, block: TableBlock) -> Scores:
    rows = block.encoded
    if isinstance(estimator, NearestNeighbours):
        predicted = estimator.neighbours.predict(block.design.matrix(), (block.y, block.weights))
    elif rows.encoder.schema.target.levels:
        predicted = log_probabilities(estimator.linear_predictor(rows, repeatable=False))
    elif estimator.family:
        predicted = estimator.family.link.inverse(estimator.linear_predictor(rows, repeatable=False))
    else:
        predicted = estimator.scores(rows, repeatable=False) + (0 if block.offset is None else block.offset)
    are_chances = bool(estimator.family and estimator.family.gives_chances)
    found = Predicted(block.y, predicted, block.weights, not estimator.gives_log_odds, are_chances=are_chances)
    return Scores.of(found, keep=keep)


def learn_noise(solved: Solved, count: float, rank: float, parent: FittedModel | None) -> Noise | None:
    """The `Noise` of least squares with sandwich errors. An update, which lacks the old rows, keeps their spread."""
    solution, problem, data = solved.solution, solved.problem, solved.prepared.data
    is_sandwich = isinstance(solved.options, Covariance) and solved.options.is_sandwich
    if not (is_sandwich and solution.least_squares) or solution.absorbed or problem.is_complex or count <= rank:
        return None
    if parent:
        before = parent.estimator.noise if isinstance(parent.estimator, Linear) else None
        return Noise(count - rank, rank / count, before.spread if before else None)
    predicted, sizes = np.hstack(data.reduce(partial(_errors, solved.estimator, -(-problem.rows // _SPREAD_ROWS))))
    return Noise(count - rank, rank / count, Spread.of(predicted, sizes))


def _errors(estimator: RowEstimator, stride: int, block: TableBlock) -> list[Array]:
    """Some rows' predictions, over the sizes of their residuals as of weight 1."""
    rows, eta = block.encoded, estimator.linear_predictor(block.encoded, repeatable=False)
    residuals = block.y - (eta - rows.encoder.spec.response.centre - (0 if rows.offset is None else rows.offset))
    sizes = np.abs(residuals) * (1 if block.weights is None else np.sqrt(block.weights))
    return [np.array([estimator.in_target_units(rows.encoder, eta[::stride]), sizes[::stride]])]
