"""Refuses new rows that would spoil a model: those that are absurd, and those that it has had already."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.evaluation.predictions import Predicted
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.solvers.base import Solver
from service.training.methods.base import Fit

_MOST_FINGERPRINTS = 1_000
# A few rows may well be observed twice.
_FEWEST_REPEATED_ROWS = 10
_MOST_RANGES_MISSED = 10
FORCE = "If they are right, send them again with `force=true`."


def check_plausible(model: FittedModel, rows: Predicted) -> None:
    """Refuses a row that misses by ten times the target's whole range, unless it lies far out along the fit."""
    if rows.is_classes or model.target.minimum is None or not len(rows):
        return
    low, high = model.extent.ranges[:, -1].take(rows.groups, axis=1)
    span = np.where(high > low, high - low, np.where(high, np.abs(high), np.inf))
    allowed = np.maximum(_MOST_RANGES_MISSED * span, np.abs(rows.predicted - (low + high) / 2) / 2)
    if (absurd := np.abs(rows.actual - rows.predicted) > allowed).any():
        row = int(absurd.argmax())
        raise Invalid(
            "implausible_rows",
            f"{rows.place(row)}: {quoted(model.target.name)} is {rows.actual[row]:.6g} where the model predicts "
            f"{rows.predicted[row]:.6g}, and it has only ever run from {low[row]:.6g} to "
            f"{high[row]:.6g}. Check the row's values and units. {FORCE}",
        )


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
