"""A solution's scores on its own training rows, block by block, and on the fitted scale as in R."""

import math
from functools import partial

from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores, ranked_rows
from service.model.estimators.linear import Linear
from service.model.estimators.regression import RowEstimator
from service.numerics.arrays import Array
from service.numerics.metrics import log_probabilities
from service.rows.selection import Picked
from service.training.methods.regression.blocks import EncodedRows, TableBlock
from service.training.methods.regression.solved import Solved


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
    if rows.encoder.schema.target.levels:
        eta = estimator.linear_predictor(rows, repeatable=False)
        predicted = log_probabilities(eta) if estimator.gives_log_odds else eta
    elif estimator.family:
        predicted = estimator.family.link.inverse(estimator.linear_predictor(rows, repeatable=False))
    else:
        predicted = estimator.scores(rows, repeatable=False) + (0 if block.offset is None else block.offset)
    return Scores.of(Predicted(block.y, predicted, block.weights, not estimator.gives_log_odds), keep=keep)
