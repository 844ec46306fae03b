"""Many groups' linear fits, over one list of terms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from service.features.spec import Effect, ModelSpec
from service.model.checks import Checks, is_array
from service.model.estimators.support import usual_distance
from service.model.prediction import Interval
from service.numerics.arrays import Array
from service.numerics.distinct import distinct
from service.numerics.families import Family
from service.numerics.grouped import GroupFactors, GroupSums, combination, deviations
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
class Estimates:
    """The figures of a stack's fits where those are not ordinary least squares, whose sums give them all."""

    heights: Array
    """At the origins."""
    roots: Array
    """(1 + terms) × k × groups: a root of the covariance of the height and the slopes. Without one, k is 0."""
    df: Array
    """Of the t distribution for intervals: infinite for the normal one, and 0 for none."""
    sigmas: Array
    """The spread of a row of weight 1. Of a family, the root of its dispersion, and 0 unless its distribution holds."""
    parameters: Array | None = None
    """Of the family, where each group has its own."""
    shared: Array | None = None
    """Of a pool's common fit, (1 + terms) × k: a root of its covariance without the spread between groups."""

    def checks(self, terms: int, size: int) -> Checks:
        yield "stack", self.shared is None or is_array(self.shared, (terms + 1, None), "f")
        yield "stack", is_array(self.heights, (size,), "f") and is_array(self.roots, (terms + 1, None, size), "f")
        yield "stack", is_array(self.df.clip(max=1), (size,), "f") and is_array(self.sigmas, (size,), "f")
        yield "stack", self.parameters is None or is_array(self.parameters, (size,), "f")


@dataclass(frozen=True)
class Stack:
    """The fits of many groups, which are the last axis.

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
    estimates: Estimates | None = None

    @property
    def nbytes(self) -> int:
        arrays = (self.sums, self.seen, self.centres, self.kept, self.slopes, self.directions)
        inverse = 0 if self.is_wide else len(self.kept) * self.slopes.nbytes
        inverse = self.estimates.roots.nbytes + self.sums.means.nbytes if self.estimates else inverse
        return sum(array.nbytes for array in arrays) + inverse + 7 * self.rss.nbytes

    @property
    def is_wide(self) -> bool:
        """Whether `inverse`, which is twice the size of all else, is better worked out for the groups asked about."""
        return len(self.kept) * self.slopes.nbytes > _KEPT_INVERSE_BYTES and len(self.kept) > _NARROW_TERMS

    @cached_property
    def origins(self) -> Array:
        """The point that each fit passes through: the terms and, last, the target."""
        origins = self.sums.means if self.intercept else np.zeros_like(self.sums.means)
        return np.vstack([origins[:-1], self.estimates.heights]) if self.estimates else origins

    @property
    def is_penalised(self) -> bool:
        return self.estimates is not None and not self.estimates.roots.size

    @property
    def is_robust(self) -> bool:
        """Whether its fits have standard errors, but no distribution to test them by."""
        return self.estimates is not None and not (self.is_penalised or self.estimates.df.any())

    @cached_property
    def spare_rows(self) -> Array:
        """How many more each group has than coefficients."""
        return np.asarray(self.sums.rows - self.kept.sum(axis=0) - self.intercept)

    @property
    def df(self) -> Array:
        return self.estimates.df if self.estimates else self.spare_rows

    @cached_property
    def sigmas(self) -> Array:
        """Each group's residual standard deviation; NaN without residual freedom."""
        sigmas: Array = np.sqrt(self.rss / np.where(self.df > 0, self.df, np.nan))
        return self.estimates.sigmas if self.estimates else sigmas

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
        usual, thin = np.full(len(self.rss), np.inf), self.directions.any(axis=(0, 1)) & (self.spare_rows > 0)
        usual[thin] = usual_distance(self.reach[thin], self.sums.rows[thin], self.spare_rows[thin])
        return usual

    def offers(self, kind: Interval, family: Family | None) -> Array:
        """The groups that have such intervals of their own."""
        return np.asarray((self.df > 0) & (self.sigmas > 0 if family and kind == "prediction" else True))

    def family_of(self, family: Family, groups: Array | int) -> Family:
        """The family with the parameter of one group, or with that of each of these."""
        own = self.estimates.parameters if self.estimates else None
        if own is None:
            return family
        return family.with_parameter(own.item(groups) if isinstance(groups, int) else own.take(groups))

    def roots_of(self, group: int) -> Array:
        """One group's `Estimates.roots`."""
        if self.estimates:
            return self.estimates.roots[..., group]
        inverses, (place,) = self.inverse_of(np.array([group]))
        root = np.pad(inverses[..., place], (1, 0))
        root[0, 0] = self.intercept / np.sqrt(self.sums.weight[group])
        return np.asarray(self.sigmas[group] * root)

    def coefficients(self) -> Array:
        """(1 + terms) × groups, in the data's own units. NaN where there is no estimate."""
        intercepts = self.origins[-1] - np.einsum("ig,ig->g", self.slopes, self.origins[:-1])
        return np.vstack([intercepts, np.where(self.kept, self.slopes, np.nan)])

    def errors(self) -> Array:
        """The standard errors of `coefficients`, in a stack that has `estimates`."""
        assert self.estimates
        roots = self.estimates.roots.copy()
        roots[0] -= np.einsum("ig,ikg->kg", self.origins[:-1], roots[1:])
        return np.where(self.is_penalised, np.nan, np.sqrt(np.einsum("ikg,ikg->ig", roots, roots)))

    @cached_property
    def usual_variances(self) -> Array:
        """The variance of each fit with `estimates`, at a row as far from its group's means as all groups' rows are."""
        assert self.estimates
        roots, within = self.estimates.roots, self.sums.matrices().sum(axis=-1)[:-1, :-1] / self.sums.weight.sum()
        at_means = roots[0] + np.einsum("ig,ikg->kg", self.sums.means[:-1] - self.origins[:-1], roots[1:])
        return np.asarray((at_means**2).sum(axis=0) + (roots[1:] * np.tensordot(within, roots[1:], 1)).sum(axis=(0, 1)))

    def predict(self, terms: Array, groups: Array) -> Array:
        scores: Array = combination(self.slopes, self._moved(terms, groups), groups) + self.origins[-1].take(groups)
        return scores

    def radius(self, terms: Array, groups: Array, weights: Array | None, kind: Interval, level: float) -> Array:
        of_row = self.sigmas.take(groups) ** 2 * (kind == "prediction") / (1 if weights is None else weights)
        variance = self.fit_variances(terms, groups) + of_row
        return np.asarray(critical_values(level, self.df.take(groups)) * np.sqrt(variance))

    def fit_variances(self, terms: Array, groups: Array) -> Array:
        """The variance of each row's prediction, from the errors of its group's coefficients."""
        moved = list(self._moved(terms, groups))
        if self.estimates:
            variance = np.zeros(len(groups))
            for root in self.estimates.roots.transpose(1, 0, 2):
                variance += (root[0].take(groups) + combination(root[1:], moved, groups)) ** 2
            return variance
        variance, (inverse, places) = self.intercept / self.sums.weight.take(groups), self.inverse_of(groups)
        for at in range(len(moved)):
            variance += combination(inverse[: at + 1, at], moved[: at + 1], places) ** 2
        return np.asarray(self.sigmas.take(groups) ** 2 * variance)

    def distances(self, terms: Array, groups: Array) -> Array:
        """How far out each row lies along its group's thin directions."""
        moved = list(deviations(terms, self.sums.means[:-1], groups))
        farthest: Array = np.abs([combination(direction, moved, groups) for direction in self.directions]).max(axis=0)
        return farthest

    def checks(self, spec: ModelSpec, size: int) -> Checks:
        yield "stack", self.slopes.ndim == 2 and len(self.slopes) < len(spec.terms)
        terms, empty = len(self.slopes), GroupSums.empty(len(self.slopes) + 1, 0)
        yield "stack", terms in (0, len(spec.terms) - 1) and self.intercept == spec.intercept
        shapes = [(*array.shape[:-1], size) for array in empty]
        yield "sums", all(is_array(array, shape, "f") for array, shape in zip(self.sums, shapes, strict=True))
        yield "stack", all(is_array(array, (size,), "f") and array.min() >= 0 for array in (self.rss, self.reach))
        yield "stack", self.log_weights.shape == (size,) and self.log_weights.dtype == float
        yield "stack", is_array(self.slopes, (terms, size), "f") and self.kept.shape == (terms, size)
        yield "stack", is_array(self.directions, (None, terms, size), "f") and is_array(self.centres, (None, size), "f")
        yield "stack", len(self.centres) == centred_count(spec) or terms < len(spec.terms) - 1
        yield "levels", self.seen.shape == (level_starts(spec)[-1] if terms or len(self.seen) else 0, size)
        if self.estimates:
            yield from self.estimates.checks(terms, size)

    def _factored(self, groups: Array) -> Array:
        # NumPy would add up a lone group's products in another order, and so change their last bit.
        padded = groups.repeat(2) if len(groups) == 1 else groups
        with np.errstate(all="ignore"):
            factors = GroupFactors(self.sums.take(padded), self.kept.take(padded, axis=1), self.intercept)
            return factors.inverse[..., : len(groups)]

    def _moved(self, terms: Array, groups: Array) -> Iterator[Array]:
        return deviations(terms, self.origins[:-1], groups)
