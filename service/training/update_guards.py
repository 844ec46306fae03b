"""Refuses new rows that would spoil a model: those that are absurd, and those that it has had already."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.evaluation.predictions import Predicted
from service.model.fitted import FittedModel
from service.model.prediction import LEVEL
from service.numerics.arrays import Array
from service.numerics.inference import critical_value
from service.numerics.solvers.base import Solver
from service.training.methods.base import Fit

_MOST_FINGERPRINTS = 1_000
# A few rows may well be observed twice.
_FEWEST_REPEATED_ROWS = 10
_MOST_RANGES_MISSED, _MOST_ERRORS_MISSED = 10, 25
_FEWEST_TRAINING_ROWS, _FEWEST_CHANGED_ROWS = 20, 5
_STUCK_ERRORS = 4
FORCE = "If they are right, send them again with `force=true`."


def check_plausible(model: FittedModel, tail: float, rows: Predicted) -> None:
    """Refuses a row that misses by far more than is expected of it, or by ten times the target's whole range.

    `tail` is as in the `ErrorPattern` of the fit.
    """
    if rows.is_classes or model.target.minimum is None or not len(rows):
        return
    low, high = model.extent.ranges[:, -1].take(rows.groups, axis=1)
    span = np.where(high > low, high - low, np.where(high, np.abs(high), np.inf))
    # A handful of rows, as of a new product, may lie close together by chance.
    counts = model.results.metrics.get("train", {}).get("rows", np.full(len(model.groups), np.inf))[rows.groups]
    span = np.where(counts < _FEWEST_CHANGED_ROWS, np.maximum(span, np.abs(high)), span)
    errors, expected = np.abs(rows.actual - rows.predicted), _expected_errors(model, rows)
    if rows.times is None:  # A time series' ending is checked against its history.
        is_novel = (rows.actual.real < low) | (rows.actual.real > high)
        _check_not_stuck(model, rows, is_novel & (errors > _STUCK_ERRORS * expected))
    # A table that misses throughout, by no more than a new slope or level would, shows a change and not a slip.
    shared = np.minimum(6 * np.median(errors), 3 * span) if len(rows) >= _FEWEST_CHANGED_ROWS else 0
    usual = np.maximum(expected * max(_MOST_ERRORS_MISSED, 5 * tail), np.maximum(shared, span / 4))
    # A row far out along the fit misses by more. An exact fit says nothing of its error.
    allowed = np.fmin(np.where(expected > 1e-6 * span, usual, np.nan), _MOST_RANGES_MISSED * span)
    far = np.abs(rows.predicted - (low + high) / 2) / 2
    if (absurd := errors > np.maximum(allowed, np.where(far > span, far, 0))).any():
        row = int(absurd.argmax())
        times = errors[row] / expected[row]
        miss = f" That misses by {times:,.0f} times the expected error." if _MOST_ERRORS_MISSED < times < 1e6 else ""
        raise Invalid(
            "implausible_rows",
            f"{rows.place(row)}: {quoted(model.target.name)} is {rows.actual[row]:.6g} where the model predicts "
            f"{rows.predicted[row]:.6g}, and it has only ever run from {low[row]:.6g} to "
            f"{high[row]:.6g}.{miss} Check the row's values and units. {FORCE}",
        )


def _check_not_stuck(model: FittedModel, rows: Predicted, is_unlikely: Array) -> None:
    """Refuses rows that end in one target which the model has neither seen nor expects, as a broken export's do."""
    last = slice(-_FEWEST_CHANGED_ROWS, None)
    if len(rows) >= _FEWEST_CHANGED_ROWS and (is_unlikely & (rows.actual == rows.actual[-1]))[last].all():
        raise Invalid(
            "implausible_rows",
            f"{rows.place(len(rows) - 1)}: {quoted(model.target.name)} is {rows.actual[-1]:.6g} here and in the "
            f"{_FEWEST_CHANGED_ROWS - 1} rows before, which is outside its range and far from each prediction. {FORCE}",
        )


def _expected_errors(model: FittedModel, rows: Predicted) -> Array:
    """Each row's standard error of prediction; NaN where its fit has too few rows to say."""
    train = model.results.metrics.get("train", {})
    counts, rmse = (train.get(name, np.full(len(model.groups), np.nan))[rows.groups] for name in ("rows", "rmse"))
    if rows.bounds is not None:
        rmse = (rows.bounds[1] - rows.predicted) / critical_value(LEVEL, None)
    elif not model.spec.is_plain_target or rows.weights is not None:
        rmse = np.full(len(rows), np.nan)
    return np.where((counts >= _FEWEST_TRAINING_ROWS) & (rows.groups >= 0), rmse, np.nan)


def check_forgetting(solver: Solver[Any], forgetting: float) -> None:
    if solver.update == "resume" and forgetting != 1:
        detail = f"{solver.name} forgets at the pace of its learning_rate, so it takes no `forgetting`."
        raise Invalid("invalid_option", detail)


def name_hashes(names: Sequence[str]) -> Array:
    """A number in [0, 1) for each name."""
    hashes: Array = np.array([zlib.crc32(name.encode()) for name in names]) / 2**32
    return hashes


def check_new(found: Array, model: FittedModel) -> None:
    """Refuses rows whose fingerprint the model has had already."""
    (rows, squares), earlier = found[:2], _fingerprints(model)
    if earlier is None or rows < _FEWEST_REPEATED_ROWS:
        return
    noise = 1e-9 * (np.abs(found) + np.sqrt(rows * squares) * np.array([0, 0, 1, 1]))
    if (np.abs(earlier - found) <= noise).all(axis=1).any():
        raise Invalid(
            "repeated_observations",
            f"The model has already taken in these {rows:,.0f} rows, and they would count twice. {FORCE}",
        )


def following(fit: Fit, model: FittedModel, found: Array) -> Fit:
    """A fit from the `model`'s state and new rows with this fingerprint, with what it inherits from that model."""
    earlier = _fingerprints(model)
    fingerprints = found[None] if earlier is None else np.vstack([earlier[1 - _MOST_FINGERPRINTS :], found])
    kept = [Notice("imputation_kept", "Missing values are filled as the first fit learned.")] * model.schema.imputes
    return replace(
        fit,
        notices=[*fit.notices, *kept],
        fitted_on=model.report.fitted_on,
        rows_dropped=fit.rows_dropped + model.report.rows_dropped,
        dropped_features=model.report.dropped_features,
        update_state=fit.update_state and replace(fit.update_state, fingerprints=fingerprints),
    )


def _fingerprints(model: FittedModel) -> Array | None:
    return model.update_state.fingerprints if model.update_state else None
