"""The passes of a grouped fit: each group's sums, and then its residuals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from service.features.encoder import Encoder
from service.features.faults import faulty_rows
from service.features.group_splines import GroupSplines
from service.model.estimators.by_group.stack import Stack, centred_count, level_starts
from service.numerics.arrays import Array, weighted
from service.numerics.grouped import GroupSums
from service.rows.grouping import GroupFinder
from service.rows.passes import Passes
from service.rows.selection import Picked, Selection, Skipped
from service.tabular.table import Partition, Table


@dataclass
class Tally:
    """What one pass finds in each group. The groups are the last axis."""

    sums: GroupSums
    log_weights: Array
    ranges: Array
    """2 × columns × groups: the features, the target and then, those of `centred_count`."""
    totals: Array
    """The plain sums of the columns of `centred_count`."""
    seen: Array
    faulty: Array
    """Whether a term or the target is undefined in one of its rows."""
    skipped: Skipped

    def add(self, at: Array | slice, other: "Tally") -> None:
        """Takes in a tally of just these groups."""
        self.sums.add(at, other.sums)
        self.log_weights[at] += other.log_weights
        for ends, theirs, farther in zip(self.ranges, other.ranges, (np.fmin, np.fmax), strict=True):
            ours = ends[:, at]
            ends[:, at] = farther(ours, theirs, out=ours)
        self.totals[:, at] += other.totals
        self.seen[:, at] |= other.seen
        self.faulty[at] |= other.faulty
        self.skipped += other.skipped


class _Rows(NamedTuple):
    picked: Picked
    groups: Array
    terms: Array
    y: Array
    """On the fitted scale."""
    faulty: Array


@dataclass(frozen=True)
class GroupRows:
    """A reader of a partition's usable rows with their groups. It travels to where a pass runs."""

    selection: Selection
    """With no encoder, which would refuse the whole table for one group's fault."""
    finder: GroupFinder
    encoder: Encoder
    """Of the stack. Where no group can be in one, it has no terms."""
    linked: bool
    fills: Array | None = None
    """features × groups."""
    splines: GroupSplines | None = None

    def tally(self, table: Table, passes: Passes) -> Tally:
        total = self._blank(len(self.finder.keys))
        for groups, part in passes.map(self._tally, table.partitions):
            total.add(groups, part)
        return total

    def residuals(self, stack: Stack, table: Table, passes: Passes) -> Array:
        """Each group's weighted sums of squared and of absolute residuals, and its rows' reach."""
        # Only what a prediction reads has to travel.
        light = replace(stack, sums=stack.sums._replace(products=stack.sums.products[:0]), seen=stack.seen[:0])
        total = np.zeros((3, len(stack.rss)))
        for part in passes.map(_Residuals(self, light), table.partitions):
            total[:2] += part[:2]
            np.maximum(total[2], part[2], out=total[2])
        return total

    def pick(self, partition: Partition) -> tuple[Picked, Array]:
        picked, groups = self.selection.read(partition), self.finder(partition)
        if len(picked.y) < len(groups):
            groups = groups[picked.positions - partition.first_row]
        if (keyless := groups < 0).any():
            skipped = picked.skipped + Skipped(missing=int(keyless.sum()))
            picked, groups = replace(picked.take(np.flatnonzero(~keyless)), skipped=skipped), groups[~keyless]
        if self.fills is not None:
            columns = [
                np.where(np.isnan(column), fills.take(groups), column) if binding.gaps else column
                for binding, column, fills in zip(self.selection.features, picked.columns, self.fills, strict=True)
            ]
            picked = replace(picked, columns=columns)
        return picked, groups

    def read(self, partition: Partition) -> _Rows:
        picked, groups = self.pick(partition)
        count, encoder = len(groups), self.encoder
        if not count:
            return _Rows(picked, groups, np.zeros((encoder.width - 1, 0)), picked.y, np.zeros(0, bool))
        variables, offset, faults = (
            self.splines.variables(picked.columns, groups) if self.splines else encoder.variables(picked.columns, count)
        )
        y, undefined = encoder.response(picked.y)
        plain = encoder.plain_shifts is not None and isinstance(variables, np.ndarray)
        terms = np.asarray(variables) if plain else encoder.design(variables, count).matrix()[1:]
        y = y if offset is None or self.linked else y - np.nan_to_num(offset)
        return _Rows(
            replace(picked, variables=variables, offset=offset),
            groups,
            terms,
            y,
            faulty_rows(faults + undefined, count),
        )

    def _blank(self, size: int) -> Tally:
        spec = self.encoder.spec
        centred = centred_count(spec)
        return Tally(
            GroupSums.empty(len(spec.terms), size),
            np.zeros(size),
            np.full((2, len(self.selection.features) + 1 + centred, size), np.nan),
            np.zeros((centred, size)),
            np.zeros((level_starts(spec)[-1], size), bool),
            np.zeros(size, bool),
            Skipped(),
        )

    def _tally(self, partition: Partition) -> tuple[Array | slice, Tally]:
        with np.errstate(all="ignore"):
            picked, groups, terms, y, faulty = self.read(partition)
            present = np.zeros(size := len(self.finder.keys), bool)
            present[groups] = True
            found: Array | slice = slice(None)
            # Where most groups are absent, the rest are numbered anew, so that the work goes by the rows.
            # Otherwise picking them out at the merge would cost more than merging all.
            if 2 * (count := int(np.count_nonzero(present))) < size:
                found, groups, size = np.flatnonzero(present), (present.cumsum() - 1).take(groups), count
            tally = replace(self._blank(size), skipped=picked.skipped)
            if count:
                tally.sums = GroupSums.of(groups, size, [*terms, y], picked.weights)
                tally.faulty[groups[faulty]] = True
                self._note_values(tally, picked, groups)
            return found, tally

    def _note_values(self, tally: Tally, picked: Picked, groups: Array) -> None:
        spec, size = self.encoder.spec, len(tally.faulty)
        if picked.weights is not None:
            tally.log_weights = np.bincount(groups, np.log(picked.weights), size)
        centred: list[Any] = [*picked.variables, picked.offset][: len(tally.totals)]
        blank = np.where(tally.sums.rows > 0, np.inf, np.nan)
        for at, column in self._ranged(picked, centred):
            tally.ranges[0, at], tally.ranges[1, at] = blank, -blank
            np.minimum.at(tally.ranges[0, at], groups, column)
            np.maximum.at(tally.ranges[1, at], groups, column)
        for totals, column in zip(tally.totals, centred, strict=True):
            totals[:] = np.bincount(groups, column, size)
        for variable, start, column in zip(spec.variables, level_starts(spec), picked.variables, strict=False):
            if variable.levels:
                tally.seen[start + column.astype(np.intp), groups] = True

    def _ranged(self, picked: Picked, centred: list[Any]) -> Iterator[tuple[int, Array]]:
        bindings = (*self.selection.features, self.selection.target)
        for at, column in enumerate([*picked.columns, picked.y, *centred]):
            if at >= len(bindings) or bindings[at].feature.type != "category":
                yield at, column


@dataclass(frozen=True)
class _Residuals:
    rows: GroupRows
    stack: Stack

    def __call__(self, partition: Partition) -> Array:
        found = np.zeros((3, size := len(self.stack.rss)))
        with np.errstate(all="ignore"):
            picked, groups, terms, y, _ = self.rows.read(partition)
            sizes = np.abs(y - self.stack.predict(terms, groups))
            heavy = weighted(sizes, picked.weights)
            found[0], found[1] = np.bincount(groups, heavy * sizes, size), np.bincount(groups, heavy, size)
            if len(self.stack.directions):
                np.maximum.at(found[2], groups, self.stack.distances(terms, groups))
        return found
