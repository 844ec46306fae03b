"""How well a family fits: its deviance, dispersion and likelihood, for one fit or for each of many groups."""

from dataclasses import dataclass, fields
from functools import partial

import numpy as np
import scipy

from service.numerics.arrays import Array, weighted
from service.numerics.families import Family, tabulated


@dataclass(frozen=True)
class FamilySums:
    """Sums over the rows, at the estimates. They merge."""

    family: Family
    weight: Array
    deviance: Array
    null_deviance: Array
    pearson: Array
    saturated: Array
    fractional: Array
    """The rows whose target is no whole count, though the likelihood needs one."""
    between: Array
    """Where the family `tests_dispersion`, the rows that can show it: their target is at neither end of its range."""
    rarity: Array
    """There too, Σ 1 / information, by which the variance of Pearson's statistic exceeds that of χ²."""

    @staticmethod
    def of(
        family: Family, y: Array, weights: Array | None, eta: Array, null: Array
    ) -> tuple["FamilySums", Array, Array]:
        """The sums along the last axis, and each row's score and information. `null` is the null model's `eta`."""

        def total(values: Array) -> Array:
            return np.asarray(weighted(values, weights).sum(axis=-1))

        scores, curvatures = family.derivatives(y, eta)[1:]
        information = curvatures if family.canonical else family.information(eta)
        under_null, between = partial(family.deviance_at, eta=null), np.zeros(y.shape[:-1])
        rarity = between
        if family.tests_dispersion:
            between = np.asarray((family.free_direction(y) == 0).sum(axis=-1))
            rarity = (1 / weighted(information, weights)).sum(axis=-1, where=True if weights is None else weights > 0)
        sums = FamilySums(
            family,
            total(np.ones(y.shape)),
            total(family.deviance_at(y, eta)),
            total(tabulated(under_null, y) if family.counts and null.shape[-1] == 1 else under_null(y)),
            total(scores**2 / np.maximum(information, 1e-300)),
            total(family.saturated(y, weights)),
            np.asarray((~family.whole_counts(y, weights)).sum(axis=-1)),
            between,
            rarity,
        )
        return sums, scores, information

    def __add__(self, other: "FamilySums") -> "FamilySums":
        names = (each.name for each in fields(self)[1:])
        return FamilySums(self.family, *(getattr(self, name) + getattr(other, name) for name in names))

    @property
    def log_likelihood(self) -> Array:
        """The log likelihood; NaN where there is none."""
        found = self.family.log_likelihood(self.deviance, self.saturated, self.weight)
        return np.where(self.fractional > 0, np.nan, found)

    @property
    def has_distribution(self) -> Array:
        """Whether the targets could come from the family's own distribution, their dispersion apart."""
        return np.asarray((self.fractional == 0) & self.family.has_distribution)

    def is_overdispersed(self, df: Array | int) -> Array:
        """Whether Pearson's statistic is too large to be chance, and by enough to matter.

        Its variance is 2 df + `rarity`, so it is held against a χ² scaled to have that.
        """
        scale = 1 + np.minimum(self.rarity / (2 * np.maximum(df, 1)), 10)
        unlikely = scipy.special.chdtrc(df / scale, self.pearson / scale) < 0.01
        return np.asarray((self.between > 0) & (df >= 1) & (self.pearson >= 1.1 * df) & unlikely)

    def is_quasi(self, kind: str | None, df: Array | int) -> Array:
        """Whether standard errors of this kind, where None is the default, are scaled by the dispersion found."""
        # Shares without their counts say nothing of how many trials they rest on.
        uncounted = (self.between > 0) & (self.fractional > 0) & (not self.family.counts)
        return np.asarray(((self.is_overdispersed(df) | uncounted) & (kind is None)) | (kind == "quasi"))


def overdispersion_message(family: Family, scaled: bool, dispersion: float) -> str:
    effect = "so the standard errors are scaled to match" if scaled else "so these standard errors are too small"
    model, advice = (
        ("Poisson", " The solver negative_binomial models the extra spread.") if family.counts else ("binomial", "")
    )
    return f"The counts vary {dispersion:.3g} times as much as a {model} model allows, {effect}.{advice}"
