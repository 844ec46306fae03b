"""Least squares for many groups at once. The groups are the last axis, so each step is one operation on all of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from service.numerics.arrays import Array, conjugate, weighted

# The sum of the variance inflation factors bounds the condition number of the cross-products: this leaves ten digits.
_MOST_INFLATION = 1e5
# How far a term's mean may lie from zero, in the part of its spread that other terms do not explain.
_MOST_OFFSET = 1e7
_EXTREME_SQUARES = 1e150


class GroupSums(NamedTuple):
    """Each group's weighted moments of `[Z y]` without the constant, about its own means. They merge."""

    rows: Array
    """Fractional once the past has been discounted."""
    weight: Array
    means: Array
    """columns × groups."""
    products: Array
    """pairs × groups: the centred cross-products' upper triangle, row by row."""

    @staticmethod
    def empty(columns: int, size: int) -> "GroupSums":
        pairs = columns * (columns + 1) // 2
        return GroupSums(np.zeros(size), np.zeros(size), np.zeros((columns, size)), np.zeros((pairs, size)))

    @staticmethod
    def of(groups: Array, size: int, columns: list[Array], weights: Array | None) -> "GroupSums":
        """A group without rows has zeros."""
        count = np.bincount(groups, minlength=size).astype(np.float64)
        weight = count if weights is None else np.bincount(groups, weights, size)
        # A sparse product multiplies and sums in one sweep, and lets other threads run.
        cells = groups.astype(np.int32), np.arange(rows := len(groups), dtype=np.int32)
        by_group = scipy.sparse.coo_array((np.ones(rows) if weights is None else weights, cells), (size, rows))
        means = np.vstack([by_group @ column for column in columns]) / np.where(count > 0, weight, 1)
        centred = list(deviations(columns, means, groups))
        products, places = np.empty((len(columns) * (len(columns) + 1) // 2, size)), _pair_places(len(columns))
        for i, first in enumerate(centred):
            by_group.data = weighted(first, weights)
            for j in range(i, len(centred)):
                products[places[i, j]] = by_group @ centred[j]
        return GroupSums(count, weight, means, products)

    def add(self, groups: Array | slice, other: "GroupSums") -> None:
        """Takes in the `other` sums, of just these groups: pair by pair, so that the work stays in the cache."""
        weight, gap = self.weight[groups], other.means - self.means[:, groups]
        total = weight + other.weight
        share = np.divide(other.weight, total, out=np.zeros_like(total), where=total > 0)
        scaled, scratch = gap * (weight * share), np.empty(len(total))
        for ours, theirs, i, j in zip(self.products, other.products, *np.triu_indices(len(gap)), strict=True):
            np.multiply(scaled[i], gap[j], out=scratch)
            scratch += ours[groups]
            scratch += theirs
            ours[groups] = scratch
        self.means[:, groups] += np.multiply(gap, share, out=gap)
        self.rows[groups] += other.rows
        self.weight[groups] = total

    def merged(self) -> "GroupSums":
        """The sums of all the groups' rows as one group."""
        weight = self.weight.sum(keepdims=True)
        anchors = self.means[:, [self.weight.argmax()]]
        means = anchors + (self.means - anchors) @ self.weight[:, None] / weight
        between = ((self.means - means) * self.weight) @ (self.means - means).T
        products = self.products.sum(axis=1) + between[np.triu_indices(len(means))]
        return GroupSums(self.rows.sum(keepdims=True), weight, means, products[:, None])

    def take(self, groups: Array) -> "GroupSums":
        return GroupSums(*(array.take(groups, axis=-1) for array in self))

    def put(self, groups: Array, other: "GroupSums") -> None:
        for array, values in zip(self, other, strict=True):
            array[..., groups] = values

    def with_squares_added(self, added: Array) -> "GroupSums":
        """The sums with terms × groups added to the terms' squares, as by a ridge penalty."""
        products = self.products.copy()
        products[_pair_places(len(self.means)).diagonal()[:-1]] += added
        return self._replace(products=products)

    def discounted(self, share: Array) -> "GroupSums":
        return GroupSums(self.rows * share, self.weight * share, self.means.copy(), self.products * share)

    def among(self, places: Array, columns: int) -> "GroupSums":
        """The sums with their columns at these places among more, which were zero in every row."""
        wider, (first, second) = GroupSums.empty(columns, len(self.rows)), np.triu_indices(len(places))
        wider.means[places] = self.means
        wider.products[_pair_places(columns)[places[first], places[second]]] = self.products
        return wider._replace(rows=self.rows, weight=self.weight)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def squares(self, centred: bool = True) -> Array:
        """columns × groups."""
        squares: Array = self.products[_pair_places(len(self.means)).diagonal()]
        return squares if centred else squares + self.weight * self.means**2

    def matrices(self, centred: bool = True) -> Array:
        """columns × columns × groups."""
        matrices: Array = self.products[_pair_places(len(self.means))]
        return matrices if centred else matrices + self.means[:, None] * (self.means * self.weight)


def _pair_places(columns: int) -> Array:
    places, upper = np.zeros((columns, columns), np.intp), np.triu_indices(columns)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    return places


def upper_roots(work: Array, least: float = 1e-14) -> Array:
    """Cholesky in place: each group's `[A B]` becomes `[R R⁻ᵀB]`, where R is upper triangular and RᵀR = A.

    A column of A that the earlier ones explain, but for the share `least`, gets a row of zeros.
    """
    for at in range(len(work)):
        row = work[at, at:] - np.einsum("kg,kjg->jg", work[:at, at], work[:at, at:])
        scale = 1 / np.sqrt(np.where(row[0] > least * np.abs(work[at, at]), row[0], np.inf))
        work[at, :at], work[at, at:] = 0, row * scale
    return work


@dataclass(frozen=True)
class GroupFactors:
    """The Cholesky factor of each group's cross-products, over the terms that it keeps."""

    sums: GroupSums
    kept: Array
    """terms × groups, without the constant."""
    intercept: bool

    @cached_property
    def _factored(self) -> tuple[Array, Array]:
        """R⁻¹, zero for the terms not kept, and Qᵀy. A singular group gets figures that are not finite."""
        work, terms = self.sums.matrices(self.intercept), len(self.kept)
        work[:-1] *= self.kept[:, None]
        work[:, :-1] *= self.kept
        inverse = np.zeros((terms, terms, work.shape[-1]))
        for at in range(terms):
            row = work[at, at:] - np.einsum("kg,kjg->jg", work[:at, at], work[:at, at:])
            scale = np.where(self.kept[at], 1 / np.sqrt(row[0]), 0)
            work[at, at:] = row * scale
            inverse[:at, at] = np.einsum("ikg,kg->ig", inverse[:at, :at], work[:at, at]) * -scale
            inverse[at, at] = scale
        return inverse, work[:-1, -1]

    @property
    def inverse(self) -> Array:
        """terms × terms × groups: times sigma, a root of the slopes' covariance."""
        return self._factored[0]

    def slopes(self) -> Array:
        slopes: Array = np.einsum("ijg,jg->ig", *self._factored)
        return slopes

    def variances(self) -> Array:
        """The variances of the intercept and then each slope, per sigma squared."""
        through = np.einsum("ig,ijg->jg", self.sums.means[:-1], self.inverse)
        constant = 1 / self.sums.weight + np.einsum("jg,jg->g", through, through)
        return np.vstack([constant, np.einsum("ijg,ijg->ig", self.inverse, self.inverse)])

    def well_conditioned(self) -> Array:
        """The groups for which cross-products keep their digits."""
        variances, raw = self.variances()[1:], self.sums.squares(centred=False)
        inflation = (variances * self.sums.squares(self.intercept)[:-1]).sum(axis=0)
        tame = (raw < _EXTREME_SQUARES) & ((raw == 0) | (raw > 1 / _EXTREME_SQUARES))
        clear = (variances * raw[:-1] < _MOST_OFFSET**2).all(axis=0)
        sound: Array = (inflation < _MOST_INFLATION) & clear & tame.all(axis=0)
        return sound


def thin_directions(sums: GroupSums, compared: Array, limit: float, most: int) -> tuple[Array, Array]:
    """The directions in which the `compared` terms' correlations leave a variance of at most `limit`.

    It gives directions × terms × groups, in standard deviations along each, and each group's least such variance.
    """
    used = np.flatnonzero(compared.any(axis=1))
    least, spreads = np.full(compared.shape[1], np.inf), np.sqrt(sums.squares()[used])
    scales = np.where(compared[used], 1 / spreads, 0)
    correlations = sums.products[_pair_places(len(sums.means))[np.ix_(used, used)]] * scales * scales[:, None]
    correlations[np.diag_indices(len(used))] = 1
    # By Gershgorin's discs, most groups need no eigenvalues.
    groups = np.flatnonzero(np.abs(correlations).sum(axis=0).max(axis=0, initial=0) >= 2 - limit)
    variances, vectors = np.linalg.eigh(correlations[..., groups].transpose(2, 0, 1))
    thin = variances[:, :most] <= limit
    count = int(thin.sum(axis=1).max(initial=0))
    directions = np.zeros((count, *compared.shape))
    if count:
        lengths = np.where(thin[:, :count], np.sqrt(sums.weight[groups, None] / variances[:, :count]), 0)
        found = (vectors[..., :count] * lengths[:, None]).T * scales[:, groups]
        directions[np.ix_(np.arange(count), used, groups)], least[groups] = found, variances[:, 0]
    return directions, least


def deviations(columns: Iterable[Array], centres: Array, groups: Array) -> Iterator[Array]:
    """Each column less its rows' groups' centres (columns × groups). One at a time, they stay in the cache."""
    for column, of_groups in zip(columns, centres, strict=True):
        yield column - of_groups.take(groups)


def combination(weights: Array, columns: Iterable[Array], groups: Array) -> Array:
    """For each row, its columns (terms × rows) summed under its group's weights (terms × groups), first to last."""
    total = np.zeros(len(groups))
    for of_groups, column in zip(weights, columns, strict=True):
        total += of_groups.take(groups) * column
    return total


class GroupTotals:
    """A function that sums rows' values within each group. With one group, the rows need not say theirs."""

    def __init__(self, groups: Array, size: int, rows: int) -> None:
        self._groups, self.size = groups, size
        self.count = np.array([rows], float) if size == 1 else np.bincount(groups, minlength=size).astype(float)

    def __call__(self, values: Array, weights: Array | None = None) -> Array:
        """The weighted sums along the last axis."""
        if self.size == 1:
            return np.asarray(
                values.sum(axis=-1) if weights is None else values @ weights, np.result_type(values, float)
            )[..., None]
        if values.ndim > 1:
            return np.array([self(part, weights) for part in values])
        return np.bincount(self._groups, weighted(values, weights), self.size)

    def moments(self, values: Array, weights: Array | None, weight: Array) -> tuple[Array, Array]:
        """Each group's mean, and its sum of squares about that. `weight` is the sum of its `weights`."""
        # Measured from one of its own values, a constant has no variation at all.
        anchors, owners = np.zeros(self.size, np.result_type(values, float)), 0 if self.size == 1 else self._groups
        anchors[owners] = values[0] if self.size == 1 else values
        moved = values - anchors[owners]
        means = self(moved, weights) / np.where(weight > 0, weight, 1)
        moved -= means[owners]
        return means + anchors, self(conjugate(moved), weighted(moved, weights)).real
