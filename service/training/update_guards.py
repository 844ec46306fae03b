"""Refuses new rows that would spoil a model: those that are absurd, and those that it has had already."""

import zlib
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.model.fitted import FittedModel
from service.numerics.arrays import Array, squared, weighted
from service.numerics.design import Block
from service.numerics.summary import Summary
from service.serving.predictor import Predictor
from service.tabular.table import Partition, Table
from service.training.evaluate import predict_rows, select_for
from service.training.passes import Passes
from service.training.rows import EncodedRows
from service.training.selection import Selection

MOST_FINGERPRINTS = 1_000
# A few rows may well be observed twice.
_FEWEST_REPEATED_ROWS = 10
_MOST_RANGES_MISSED = 10
_FORCE = "If they are right, send them again with `force=true`."


def check_plausible(model: FittedModel, table: Table, passes: Passes) -> None:
    """A row may not miss by ten times the target's whole range, unless it lies far out along the fit."""
    low, high = model.target.minimum, model.target.maximum
    if low is None or high is None or not (span := (high - low) or abs(high)):
        return
    task = partial(_check_rows, Predictor(model), select_for(model, table).lenient(), (low + high) / 2, span)
    list(passes.map(task, table.partitions))


def _check_rows(predictor: Predictor, selection: Selection, middle: float, span: float, partition: Partition) -> None:
    picked, target = selection.read(partition), predictor.model.target
    if not len(picked.y):
        return
    prediction, answered = predict_rows(predictor, picked)
    allowed = np.maximum(_MOST_RANGES_MISSED * span, np.abs(prediction.values - middle) / 2)
    if (absurd := answered & (np.abs(picked.y - prediction.values) > allowed)).any():
        row = int(absurd.argmax())
        raise Invalid(
            "implausible_rows",
            f"{picked.place(row)}: {quoted(target.name)} is {picked.y[row]:.6g} where the model predicts "
            f"{prediction.values[row]:.6g}, and it has only ever run from {target.minimum:.6g} to "
            f"{target.maximum:.6g}. Check the row's values and units. {_FORCE}",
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
    mix = np.array([zlib.crc32(name.encode()) for name in data.encoder.spec.names[1:]]) / 2**32
    return np.array([*sums[:3], sums[3:] @ mix], np.float64)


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
            f"The model has already taken in these {rows:,.0f} rows, and they would count twice. {_FORCE}",
        )
