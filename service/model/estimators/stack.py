"""Many groups' least-squares fits, over one list of terms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from service.features.spec import Effect, ModelSpec
from service.model.checks import Checks, is_array
from service.model.prediction import Interval
from service.numerics.arrays import Array
from service.numerics.grouped import GroupFactors, GroupSums, combination, deviations, distinct
from service.numerics.inference import critical_values

_KEPT_INVERSE_BYTES = 32 << 20
# Up to here, factoring a group again would take several times as long as the rest of a request.
_NARROW_TERMS = 15
# More groups than this come only to a work process, for which one `inverse` of all is quicker.
_FEW_GROUPS = 200
_FACTORED_CELLS = 1 << 21


def with_every_level(spec: ModelSpec) -> ModelSpec:
    """The spec that groups share. Each group has its own baselines, so it has none."""
    effects = tuple(tuple(part._replace(all_levels=True) for part in effect) for effect in spec.effects)
    return replace(spec, effects=effects)


def level_starts(spec: ModelSpec) -> Array:
    """Where each variable's levels start when all are laid end to end, and last how many there are."""
    return np.cumsum([0, *(len(variable.levels) for variable in spec.variables)])


def centred_count(spec: ModelSpec) -> int:
    """How many centres explanations depend on: each variable's and the offset's, with products or an offset."""
    matter = spec.offset is not None or any(len(effect) > 1 for effect in spec.effects)
    return (len(spec.variables) + (spec.offset is not None)) * matter


def own_terms(spec: ModelSpec, effects: tuple[Effect, ...], seen: Array) -> Array:
    """Which terms each group would have alone, given the levels that it has seen: terms × groups, less the constant."""
    starts, size = level_starts(spec), seen.shape[1]
    own = np.ones((len(spec.terms), size), bool)
    coded = seen.copy()
    for variable, start, stop in zip(spec.variables, starts, starts[1:], strict=False):
        if variable.levels:
            baseline = np.where(seen[start + variable.baseline], variable.baseline, seen[start:stop].argmax(axis=0))
            coded[start + baseline, np.arange(size)] = False
    for effect, terms in zip(effects, spec.effect_terms, strict=True):
        whole = {part.variables[0] for part in effect if part.all_levels}
        for at in terms:
            for index, level in spec.terms[at]:
                if level is not None:
                    own[at] &= (seen if index in whole else coded)[starts[index] + level]
    return own[1:]


@dataclass(frozen=True)
class Stack:
    """The least-squares fits of many groups, which are the last axis.

    Terms are as they come, uncentred, and the constant is not among them.
    """

    intercept: bool
    sums: GroupSums
    """Of every group's rows, whether it is fitted here or not."""
    log_weights: Array
    """NaN once the past has been discounted."""
    seen: Array
    """levels × groups, as `level_starts` lays them out."""
    centres: Array
    """`centred_count` × groups."""
    kept: Array
    """terms × groups: those with an estimate."""
    slopes: Array
    rss: Array
    directions: Array
    """directions × terms × groups: the thin ones of a `Support`, in standard deviations from the means."""
    reach: Array

    @property
    def nbytes(self) -> int:
        arrays = (self.sums, self.seen, self.centres, self.kept, self.slopes, self.directions)
        inverse = 0 if self.is_wide else len(self.kept) * self.slopes.nbytes
        return sum(array.nbytes for array in arrays) + inverse + 7 * self.rss.nbytes

    @property
    def is_wide(self) -> bool:
        """Whether `inverse`, which is twice the size of all else, is better worked out for the groups asked about."""
        return len(self.kept) * self.slopes.nbytes > _KEPT_INVERSE_BYTES and len(self.kept) > _NARROW_TERMS

    @cached_property
    def origins(self) -> Array:
        """The point that each fit passes through: the terms and, last, the target."""
        return self.sums.means if self.intercept else np.zeros_like(self.sums.means)

    @cached_property
    def df(self) -> Array:
        df: Array = self.sums.count - self.kept.sum(axis=0) - self.intercept
        return df

    @cached_property
    def sigmas(self) -> Array:
        """Each group's residual standard deviation; NaN without residual freedom."""
        sigmas: Array = np.sqrt(self.rss / np.where(self.df > 0, self.df, np.nan))
        return sigmas

    @cached_property
    def inverse(self) -> Array:
        """terms × terms × groups, as in `GroupFactors`."""
        inverse = np.empty((len(self.kept), *self.kept.shape))
        size = max(_FACTORED_CELLS // max(len(self.kept) ** 2, 1), 1)
        for start in range(0, len(self.rss), size):
            inverse[..., start : start + size] = self._factored(np.arange(start, min(start + size, len(self.rss))))
        return inverse

    def inverse_of(self, groups: Array) -> tuple[Array, Array]:
        """An `inverse` that has at least these groups, and their places in it."""
        if not self.is_wide or len(asked := distinct(groups)) > _FEW_GROUPS:
            return self.inverse, groups
        return self._factored(asked), asked.searchsorted(groups)

    @cached_property
    def usual(self) -> Array:
        """Each group's `Support.usual`, in standard deviations."""
        usual, thin = np.full(len(self.rss), np.inf), self.directions.any(axis=(0, 1)) & (self.df > 0)
        df = self.df[thin]
        usual[thin] = np.maximum(1.25 * self.reach[thin], critical_values(1 - 1e-6, df) * self.sums.count[thin] / df)
        return usual

    def predict(self, terms: Array, groups: Array) -> Array:
        scores: Array = combination(self.slopes, self._moved(terms, groups), groups) + self.origins[-1].take(groups)
        return scores

    def radius(self, terms: Array, groups: Array, weights: Array | None, kind: Interval, level: float) -> Array:
        moved, variance = list(self._moved(terms, groups)), self.intercept / self.sums.weight.take(groups)
        inverse, places = self.inverse_of(groups)
        for at in range(len(moved)):
            variance += combination(inverse[: at + 1, at], moved[: at + 1], places) ** 2
        if kind == "prediction":
            variance += 1 if weights is None else 1 / weights
        radius: Array = critical_values(level, self.df.take(groups)) * self.sigmas.take(groups) * np.sqrt(variance)
        return radius

    def distances(self, terms: Array, groups: Array) -> Array:
        """How far out each row lies along its group's thin directions."""
        moved = list(deviations(terms, self.sums.means[:-1], groups))
        farthest: Array = np.abs([combination(direction, moved, groups) for direction in self.directions]).max(axis=0)
        return farthest

    def checks(self, spec: ModelSpec, size: int) -> Checks:
        yield "stack", self.slopes.ndim == 2 and len(self.slopes) < len(spec.terms)
        terms, empty = len(self.slopes), GroupSums.empty(len(self.slopes) + 1, 0)
        yield "stack", terms in (0, len(spec.terms) - 1) and self.intercept == spec.intercept
        shapes = [(*array.shape[:-1], size) for array in empty.arrays]
        yield "sums", all(is_array(array, shape, "f") for array, shape in zip(self.sums.arrays, shapes, strict=True))
        yield "stack", all(is_array(array, (size,), "f") and array.min() >= 0 for array in (self.rss, self.reach))
        yield "stack", self.log_weights.shape == (size,) and self.log_weights.dtype == float
        yield "stack", is_array(self.slopes, (terms, size), "f") and self.kept.shape == (terms, size)
        yield "stack", is_array(self.directions, (None, terms, size), "f") and is_array(self.centres, (None, size), "f")
        yield "stack", len(self.centres) == centred_count(spec) or terms < len(spec.terms) - 1
        yield "levels", self.seen.shape == (level_starts(spec)[-1] if terms else 0, size)

    def _factored(self, groups: Array) -> Array:
        # NumPy would add up a lone group's products in another order, and so change their last bit.
        padded = groups.repeat(2) if len(groups) == 1 else groups
        with np.errstate(all="ignore"):
            factors = GroupFactors(self.sums.take(padded), self.kept.take(padded, axis=1), self.intercept)
            return factors.inverse[..., : len(groups)]

    def _moved(self, terms: Array, groups: Array) -> Iterator[Array]:
        return deviations(terms, self.origins[:-1], groups)
