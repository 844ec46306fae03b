"""The rows that a version was fitted or scored on, remembered in a few kilobytes so that none counts twice."""

import zlib
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.hashing import row_digests
from service.rows.passes import Passes
from service.rows.selection import Selection
from service.tabular.table import Columns, Partition, Table

_SAMPLED_ROWS, _LATEST_ROWS, _LATEST_TABLES = 2_048, 1_024, 100
# Rows of a few whole numbers are often alike by chance. They are taken for repeats only if that is this unlikely.
_CHANCE = 0.01
_FEWEST_TABLE_ROWS, _FEWEST_DISTINCT_ROWS = 20, 3
# With more of a table's sampled rows repeated, its other rows are not believed to be new.
_MOSTLY_NEW = 0.2


def _no_hashes() -> Array:
    return np.zeros(0, np.uint32)


@dataclass(frozen=True)
class SeenRows:
    """Hashes of the latest rows, of whole tables, and of a sample of all rows: those whose hashes are the smallest."""

    sample: Array = field(default_factory=_no_hashes)
    latest: Array = field(default_factory=_no_hashes)
    tables: Array = field(default_factory=_no_hashes)
    rows: int = 0
    alike: int = 0
    """How many of those `rows` were like another, and counted nonetheless."""

    def new_among(self, hashes: Array) -> Array:
        """Which of a table's rows count."""
        if np.isin(_of_table(hashes), self.tables).any():
            return np.zeros(len(hashes), bool)
        sampled = hashes <= (self.sample[-1] if len(self.sample) == _SAMPLED_ROWS else 2**32 - 1)
        recent, early = np.isin(hashes, self.latest), sampled.copy()
        early[sampled] = np.isin(hashes[sampled], self.sample)
        if not (self._beyond_chance(early[sampled]) or self._beyond_chance(recent)):
            return np.ones(len(hashes), bool)
        return np.asarray(~recent & ~early & (sampled | (early.sum() <= _MOSTLY_NEW * sampled.sum())))

    def only(self, hashes: Array, is_new: Array) -> "SeenRows":
        """What is to be added to these of a table, of whose rows those that are new counted."""
        distinct = np.unique(new := hashes[is_new])
        alike = len(new) - len(distinct) + int(np.isin(np.union1d(self.sample, self.latest), distinct).sum())
        return SeenRows(distinct[:_SAMPLED_ROWS], new[-_LATEST_ROWS:], _of_table(hashes), len(new), alike)

    def __add__(self, later: "SeenRows") -> "SeenRows":
        tables = np.append(self.tables, later.tables)
        return SeenRows(
            np.union1d(self.sample, later.sample)[:_SAMPLED_ROWS],
            np.append(self.latest, later.latest)[-_LATEST_ROWS:],
            np.append(tables[:1], tables[1:][-_LATEST_TABLES:]),  # The first is the training table.
            self.rows + later.rows,
            self.alike + later.alike,
        )

    def _beyond_chance(self, known: Array) -> bool:
        chance, count = min((2 * self.alike + 0.2) / max(self.rows, 1), 1), int(known.sum())
        return count > 0 and bool(scipy.special.bdtrc(count - 1, len(known), chance) <= _CHANCE)


def hashes_of(columns: Columns) -> Array:
    return np.asarray(row_digests(columns) >> np.uint64(32), np.uint32)


def hash_rows(selection: Selection, table: Table, passes: Passes) -> tuple[Array, Array]:
    """The selected rows' positions, and the hashes of their features and target."""
    positions, hashes = zip(*passes.map(partial(_hash_partition, selection), table.partitions), strict=True)
    return np.concatenate(positions), np.concatenate(hashes)


def _hash_partition(selection: Selection, partition: Partition) -> tuple[Array, Array]:
    picked = selection.read(partition)
    return picked.positions, hashes_of([picked.y, *picked.columns])


def _of_table(hashes: Array) -> Array:
    """One hash for the rows in their order, or none if another table might well have the same rows."""
    telling = len(hashes) >= _FEWEST_TABLE_ROWS and len(np.unique(hashes[:1_000])) >= _FEWEST_DISTINCT_ROWS
    return np.array([zlib.crc32(hashes.tobytes())] * telling, np.uint32)
