"""Refuses new rows that would spoil a model: those that are absurd, and those that it has had already."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from service.errors import Invalid, quoted
from service.features.schema import Feature
from service.model.fitted import FittedModel
from service.numerics.arrays import Array, squared, weighted
from service.numerics.design import Block
from service.numerics.summary import Summary
from service.serving.predictor import Prediction, Predictor
from service.training.rows import EncodedRows
from service.training.selection import Picked

MOST_FINGERPRINTS = 1_000
# A few rows may well be observed twice.
_FEWEST_REPEATED_ROWS = 10
_MOST_RANGES_MISSED = 10
FORCE = "If they are right, send them again with `force=true`."


def check_plausible(predictor: Predictor, picked: Picked, prediction: Prediction, answered: Array) -> None:
    """A row may not miss by ten times the target's whole range, unless it lies far out along the fit."""
    if (target := predictor.model.target).minimum is not None:
        low, high = predictor.target_ranges(np.array(picked.columns).reshape(-1, len(picked.y)).T)
        refuse_implausible(target, picked.y, np.where(answered, prediction.values, np.nan), low, high, picked.place)


def refuse_implausible(
    target: Feature, y: Array, predicted: Array, low: Array, high: Array, place: Callable[[int], str]
) -> None:
    """`low` and `high` are, for each row, the target's range so far."""
    span = np.where(high > low, high - low, np.where(high, np.abs(high), np.inf))
    allowed = np.maximum(_MOST_RANGES_MISSED * span, np.abs(predicted - (low + high) / 2) / 2)
    if (absurd := np.abs(y - predicted) > allowed).any():
        row = int(absurd.argmax())
        raise Invalid(
            "implausible_rows",
            f"{place(row)}: {quoted(target.name)} is {y[row]:.6g} where the model predicts "
            f"{predicted[row]:.6g}, and it has only ever run from {low[row]:.6g} to "
            f"{high[row]:.6g}. Check the row's values and units. {FORCE}",
        )


def fingerprint(data: EncodedRows, summary: Summary | None = None) -> Array:
    """Four sums that tell these rows from others, in whatever order or format they come.

    They are the count, Σwy², Σwy, and each term's Σwzy mixed by its name, which new levels do not shift.
    """
    sums = (
        data.reduce(_sums)
        if summary is None
        else np.concatenate([[summary.count, summary.gram[-1, -1]], summary.gram[:-1, -1]])
    )
    sums = sums.real + sums.imag
    return np.array([*sums[:3], sums[3:] @ name_hashes(data.encoder.spec.names[1:])], np.float64)


def name_hashes(names: Sequence[str]) -> Array:
    """In [0, 1)."""
    hashes: Array = np.array([zlib.crc32(name.encode()) for name in names]) / 2**32
    return hashes


def knowing_whole_table(model: FittedModel, training_rows: EncodedRows) -> FittedModel:
    """A model that held some rows out has still had most of the table, so sending all of it again is a repeat."""
    if model.update_state is None:
        return model
    every_row = replace(training_rows, selection=replace(training_rows.selection, filters=()).lenient())
    return replace(model, update_state=replace(model.update_state, fingerprints=fingerprint(every_row)[None]))


def _sums(block: Block) -> Array:
    squares = weighted(squared(block.y), block.weights).sum()
    return np.append([len(block.y), squares], block.design.adjoint_times(weighted(block.y, block.weights)))


def check_new(found: Array, earlier: Array | None) -> None:
    rows, squares = found[:2]
    if earlier is None or rows < _FEWEST_REPEATED_ROWS:
        return
    noise = 1e-9 * (np.abs(found) + np.sqrt(rows * squares) * np.array([0, 0, 1, 1]))
    if (np.abs(earlier - found) <= noise).all(axis=1).any():
        raise Invalid(
            "repeated_observations",
            f"The model has already taken in these {rows:,.0f} rows, and they would count twice. {FORCE}",
        )
