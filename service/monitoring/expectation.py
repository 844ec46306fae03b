"""What a fit leads one to expect of new rows. Its training error alone would promise too much."""

import math

import numpy as np

from service.model.estimators.neighbours import NearestNeighbours
from service.model.fitted import FittedModel
from service.model.report import Metrics
from service.monitoring.monitor import DriftMonitor, Expected
from service.numerics.arrays import Array, squared
from service.numerics.drift import Baseline, CalibrationTest, LossTest
from service.numerics.neighbours import Neighbours
from service.tabular.schema import TableInfo

MOST_CLASS_LOSS = 3.0
"""Giving the actual class less than about 5% counts as no worse than that."""

_NORMAL_MAE = math.sqrt(2 / math.pi)
_FEWEST_ROWS = 10
# A test on fewer rows says less than the training error does, once that is corrected.
_SURE_TEST_ROWS = 100
# Where errors are taken to be normal, the stream's own rows soon have the say.
_ASSUMED_ROWS = 100
_HELD_OUT_NEIGHBOURS = 500


def start_monitor(model: FittedModel, first_rows: TableInfo | None = None) -> DriftMonitor:
    """The monitor of a version on which no rows have been scored yet."""
    baseline: Baseline | None = None
    expected, train, by_group = Expected(), model.report.metrics.train, False
    if model.schema.time and train:
        # Its intervals say what to expect of each row.
        baseline, by_group = Baseline.of_errors(_NORMAL_MAE, min(0.7 * train.rows, _ASSUMED_ROWS)), True
    elif isinstance(model.estimator, NearestNeighbours):
        expected, baseline = _of_neighbours(model.estimator.neighbours, model.mean_weight or 1)
    elif train:
        expected, baseline = (_of_classifier if model.classes else _of_regression)(model, train)
        if model.schema.keys and not model.classes:
            # Pooled groups share one spread, which all the rows have a say in.
            baseline, by_group = _of_groups(
                np.array([train.rows]) if model.estimator.shared_noise() else residual_freedom(model)
            )
    if test := model.report.metrics.test:
        expected = Expected(test.rmse, test.log_loss, test.accuracy)
    if model.schema.weights and first_rows and first_rows.find(model.schema.weights.name) is None:
        baseline = None  # The fit's error is that of weighted rows.
    elif baseline and not model.classes:
        # Rounding is no error, even beside an exact fit.
        size = max(abs(model.target.minimum or 0), abs(model.target.maximum or 0))
        plain = model.spec.is_plain_target and not model.estimator.family and not by_group
        baseline = Baseline.of_errors(max(baseline.mean, 1e-9 * (size if plain else 1)), baseline.rows)
    event = f"were {model.classes[-1]!r}" if model.classes else "lay below their prediction"
    tests = LossTest(baseline), CalibrationTest(baseline.rows if baseline else _FEWEST_ROWS)
    dropped = model.report.rows_dropped / (model.report.rows_dropped + train.rows) if train else 0.0
    return DriftMonitor(
        expected, *tests, event, model.mean_weight or 1.0, _spread(model), by_group, usual_unscored=dropped
    )


def _spread(model: FittedModel) -> float | None:
    """The root mean square of a new row's error, on the fitted scale."""
    train = model.report.metrics.train
    if train is None or train.rmse is None or (freedom := _freedom(model)) <= 0:
        return None
    return train.rmse * float(optimism(train.rows, freedom))


def optimism(rows: Array | float, freedom: Array | float) -> Array:
    """The error on new rows over that in training, as in Akaike's final prediction error."""
    return np.asarray(np.sqrt((2 * rows - freedom) / freedom))


def residual_freedom(model: FittedModel) -> Array:
    """Each group's residual degrees of freedom."""
    train, table = model.results.metrics["train"], model.results.coefficients
    counted = train["rows"] - np.bincount(table.groups, np.nan_to_num(table.figures[0]) != 0, len(model.groups))
    stated = train.get("df_residual", counted)
    return np.where(np.isnan(stated), counted, stated)


def _of_groups(freedom: Array) -> tuple[Baseline | None, bool]:
    """The baseline of losses in their groups' spreads, if the groups are large enough for each to have its own."""
    if not np.nanmedian(freedom) >= 3:
        return None, False
    return Baseline.of_errors(_NORMAL_MAE, min(float(np.nansum(freedom)), _ASSUMED_ROWS)), True


def _freedom(model: FittedModel) -> float:
    return float(np.nansum(residual_freedom(model)))


def _of_regression(model: FittedModel, train: Metrics) -> tuple[Expected, Baseline | None]:
    test, family, freedom = model.report.metrics.test, model.estimator.family, _freedom(model)
    own_units = bool(family) or model.spec.is_plain_target
    rmse, rows = _spread(model), freedom * abs(freedom) / train.rows
    expected = Expected(rmse if own_units else None)
    if own_units and test and test.rmse and (rmse is None or rows < _FEWEST_ROWS or test.rows >= _SURE_TEST_ROWS):
        rmse, rows = max(rmse or 0, test.rmse), max(rows, test.rows)
    if rmse is None or train.rmse is None or rows < _FEWEST_ROWS:
        return expected, None
    if family:
        if not train.dispersion:
            return expected, None
        pearson = math.sqrt(train.dispersion * (2 - freedom / train.rows))
        return expected, Baseline.of_errors(
            _NORMAL_MAE * pearson / math.sqrt(model.mean_weight or 1), min(rows, _ASSUMED_ROWS)
        )
    if model.schema.weights or not train.mae:
        return expected, Baseline.of_errors(_NORMAL_MAE * rmse, min(rows, _ASSUMED_ROWS))
    # Under heavy tails the mean absolute error is the smaller share. A few rows cannot show that reliably.
    shape = (train.rows * train.mae / train.rmse + 50 * _NORMAL_MAE) / (train.rows + 50)
    return expected, Baseline.of_errors(shape * rmse, rows)


def _of_classifier(model: FittedModel, train: Metrics) -> tuple[Expected, Baseline | None]:
    test, freedom = model.report.metrics.test, _freedom(model)
    if train.log_loss is None:
        return Expected(), None
    loss, rows = train.log_loss + 1 - freedom / train.rows, freedom * abs(freedom) / train.rows
    if test and test.log_loss is not None and test.rows >= _SURE_TEST_ROWS:
        loss, rows = max(loss, test.log_loss), max(rows, test.rows)
    # With no mistake in training, the fit says nothing about how often it makes one.
    known = rows >= _FEWEST_ROWS and (train.accuracy != 1 or rows >= _SURE_TEST_ROWS)
    return Expected(None, loss, train.accuracy), Baseline(loss, rows, MOST_CLASS_LOSS) if known else None


def _of_neighbours(near: Neighbours, mean_weight: float) -> tuple[Expected, Baseline | None]:
    """knn's error on some of its rows, each left out of its own neighbours."""
    count = len(near.points)
    if count < max(_FEWEST_ROWS, 2 * near.k):
        return Expected(), None
    rows = np.random.default_rng(0).permutation(count)[:_HELD_OUT_NEIGHBOURS]
    actual, weights = near.targets[rows], np.ones(len(rows)) if near.weights is None else near.weights[rows]
    found = near.predict(np.vstack([np.ones(len(rows)), (near.points[rows] * near.scale).T]), (actual, weights))
    if near.classes:
        losses = class_losses(found[actual, np.arange(len(actual))], weights / mean_weight)
        accuracy = float(np.average(found.argmax(axis=0) == actual, weights=weights))
        return Expected(accuracy=accuracy), Baseline.of_sample(losses, MOST_CLASS_LOSS)
    squares = squared(actual - found)
    losses = np.sqrt(squares * weights / mean_weight)
    # Neighbours share their errors, so the rows count for fewer.
    baseline = Baseline.of_errors(float(losses.mean()), len(losses) / 2)
    return Expected(math.sqrt(np.average(squares, weights=weights))), baseline


def class_losses(chances: Array, weights: Array) -> Array:
    """Each row's loss, from the chance that its actual class was given."""
    losses: Array = weights * -np.log(np.maximum(chances, math.exp(-MOST_CLASS_LOSS)))
    return losses
