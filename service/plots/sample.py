"""The rows that a plot shows: all of them, or a random few taken in bounded memory."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.hashing import uniform_hash
from service.rows.passes import merged
from service.rows.selection import Filter, Selection, no_rows
from service.tabular.table import Partition
from service.training.methods.regression.blocks import EncodedRows

MOST_POINTS = 2_000
_FEWEST_POINTS = 200
_MOST_CELLS = 2_000_000
# With more dimensions than this, a search for neighbours visits much of the tree.
_TREE_DIMENSIONS = 8
_MOST_SEARCHED_CELLS = 2_000_000_000
# No validation has this seed, so the sample does not line up with the held-out rows.
_SEED = 2**34


@dataclass(frozen=True)
class Sample:
    total: int
    """How many rows it was taken from."""
    keys: Array
    values: Array
    """rows × features."""
    y: Array
    weights: Array
    held_out: Array

    def __len__(self) -> int:
        return len(self.y)

    @property
    def note(self) -> str:
        return f"A random sample of {len(self):,} of {self.total:,} rows." if len(self) < self.total else ""


def sample_size(model: FittedModel) -> int:
    size, width = _MOST_CELLS // max(len(model.schema.features), 1), model.encoder.width
    if width - 1 > _TREE_DIMENSIONS:
        size = min(size, _MOST_SEARCHED_CELLS // model.estimator.work(width, interval=False))
    return min(max(size, _FEWEST_POINTS), MOST_POINTS)


def sample_rows(rows: EncodedRows, size: int, held_out: Filter | None) -> Sample:
    """The rows with the smallest hashes, so the same ones however the table is partitioned."""
    task = partial(_sample_partition, rows.selection, held_out, size)
    sample = merged(rows.passes.map(task, rows.table.partitions), partial(_merge, size))
    if sample is None:
        raise no_rows()
    return sample


def _sample_partition(selection: Selection, held_out: Filter | None, size: int, partition: Partition) -> Sample | None:
    picked = selection.read(partition)
    if not len(picked.y):
        return None
    keys = uniform_hash(picked.positions, _SEED)
    rows = _smallest(keys, size)
    return Sample(
        len(keys),
        keys[rows],
        np.array([column[rows] for column in picked.columns]).reshape(-1, len(rows)).T,
        picked.y[rows],
        np.ones(len(rows)) if picked.weights is None else picked.weights[rows],
        held_out(partition)[picked.positions[rows] - partition.first_row] if held_out else np.zeros(len(rows), bool),
    )


def _merge(size: int, first: Sample, second: Sample) -> Sample:
    rows = _smallest(np.concatenate([first.keys, second.keys]), size)
    names = "keys", "values", "y", "weights", "held_out"
    kept = (np.concatenate([getattr(first, name), getattr(second, name)])[rows] for name in names)
    return Sample(first.total + second.total, *kept)


def _smallest(keys: Array, count: int) -> Array:
    return np.arange(len(keys)) if len(keys) <= count else np.sort(np.argpartition(keys, count)[:count])
