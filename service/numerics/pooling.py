"""A linear mixed model by restricted maximum likelihood (REML), from the groups' cross-products.

Each group's coefficients are the common ones plus a normal draw of covariance σ²ΛΛᵀ. The common coefficients and σ
have closed forms, which leaves Λ to Newton's method. The groups are the last axis.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.grouped import GroupSums, upper_roots

# Newton's method is slow far from the answer, where EM is quick.
_EM_STEPS, _MOST_STEPS, _MOST_HALVINGS = 2, 200, 20
# A step that promises the deviance less than this moves no variance by 1e-5 of its standard error.
_SETTLED, _LAST_PROMISE = 1e-10, 1e-3
# A curvature below this is of a variance that the rows say nothing about.
_FLAT = 1e-6
# So many errors above zero, a variance's mean is its estimate to eight digits.
_CLEAR = 6.0
# The residual sum of squares of an exact fit, as a share of the target's. At zero the likelihood has no maximum.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Pooling:
    """A fitted mixed model. Its coefficients are the height at the origin, and then the slopes."""

    common: Array
    covariance: Array
    """Of `common`."""
    spread: Array
    """The covariance of the coefficients between groups."""
    sigma: float
    coefficients: Array
    """coefficients × groups: the best linear unbiased predictions."""
    errors: Array
    """coefficients × coefficients × groups: the covariance of those predictions' errors, given what is known of Λ."""
    parameters: Array
    """How many each group's rows pay for, in effect: the sum of their leverages."""


def pool(sums: GroupSums, origin: Array, terms: Array, varying: int) -> Pooling:
    """The fit of these `terms`, where 0 is the constant. The first `varying` of them differ between groups.

    The columns of `sums` are measured from the `origin`. The terms must be independent, and each group have rows.
    """
    centred = upper_roots(sums.matrices())
    rows = np.zeros((len(centred), len(centred) + 1, len(sums.rows)))
    rows[0] = np.sqrt(sums.weight) * np.vstack([np.ones_like(sums.weight), sums.means - origin[:, None]])
    rows[1:, 1:] = centred[:-1]
    columns, target, count = rows[:, terms], rows[:, -1], float(sums.rows.sum())
    # In these units the columns are orthonormal over all rows. They are triangular, so the first stay the first.
    units = np.linalg.inv(np.linalg.cholesky(_summed_products(columns) / count)).T
    rss = float((centred[-1, -1] ** 2).sum())
    rss = max(rss, _ROUNDING * (rss + np.vdot(target, target)), 1e-200)
    fit = _maximised(_Reml.starting(units.T @ columns, target, rss, count, varying))

    width, variance, into = len(centred), fit.squares / fit.df, np.zeros((len(centred), len(terms)))
    into[terms] = units
    errors, parameters = fit.widened().errors()
    return Pooling(
        into @ fit.common,
        variance * into @ fit.common_root @ fit.common_root.T @ into.T,
        variance * into @ fit.relative @ into.T,
        float(np.sqrt(variance)),
        into @ (fit.common[:, None] + fit.relative @ fit.pulls),
        variance * (into @ (into @ errors).reshape(len(terms), -1)).reshape(width, width, -1),
        parameters,
    )


@dataclass(frozen=True)
class _Reml:
    """The fit at one Λ. A group's rows are stood in for by a few that have the same cross-products."""

    columns: Array
    """rows × terms × groups."""
    target: Array
    rss: float
    """What no coefficients could take from the target's sum of squares."""
    df: float
    root: Array
    """Λ, over the terms that vary."""

    @staticmethod
    def starting(columns: Array, target: Array, rss: float, count: float, varying: int) -> "_Reml":
        """The fit in which the groups' differences account for all that their own fits would explain."""
        _, width, size = columns.shape
        alike = _Reml(columns, target, rss, count - width, np.zeros((varying, varying)))
        ratio = (alike.squares - rss) / rss * (count - size * width) / count / varying
        return alike.at(np.sqrt(max(ratio, size / count)) * np.eye(varying))

    def at(self, root: Array) -> "_Reml":
        return _Reml(self.columns, self.target, self.rss, self.df, root)

    @cached_property
    def relative(self) -> Array:
        """ΛΛᵀ, over all terms."""
        return np.pad(self.root @ self.root.T, (0, self.columns.shape[1] - len(self.root)))

    @cached_property
    def _whitened(self) -> tuple[Array, Array, float]:
        """The columns and the target with uncorrelated errors, and the log determinant that this took out."""
        drawn, count = self.root.T @ self.columns[:, : len(self.root)], len(self.columns)
        covariance = np.einsum("ikg,jkg->ijg", drawn, drawn) + np.eye(count)[..., None]
        work = upper_roots(np.concatenate([covariance, self.columns, self.target[:, None]], axis=1), 0)
        return work[:, count:-1], work[:, -1], 2 * float(np.log(work[:, :count].diagonal()).sum())

    @cached_property
    def common_root(self) -> Array:
        """A triangular root of the common coefficients' covariance, per σ²."""
        return np.linalg.inv(np.linalg.cholesky(_summed_products(self._whitened[0]))).T

    @cached_property
    def common(self) -> Array:
        columns, target, _ = self._whitened
        common: Array = self.common_root @ (np.einsum("ijg,ig->j", columns, target) @ self.common_root)
        return common

    @cached_property
    def _residuals(self) -> Array:
        residuals: Array = self._whitened[1] - self.common @ self._whitened[0]
        return residuals

    @cached_property
    def squares(self) -> float:
        return self.rss + float(np.vdot(self._residuals, self._residuals))

    @cached_property
    def deviance(self) -> float:
        """Minus twice the restricted log likelihood, up to a constant. NaN where Λ is too large to compute with."""
        try:
            of_common = -2 * np.log(self.common_root.diagonal()).sum()
        except np.linalg.LinAlgError:
            return np.nan
        return float(self._whitened[2] + of_common + self.df * np.log(self.squares / self.rss))

    @cached_property
    def pulls(self) -> Array:
        """XᵀV⁻¹r of each group, where V is its rows' covariance per σ², and r their residuals from the common fit."""
        pulls: Array = np.einsum("ijg,ig->jg", self._whitened[0], self._residuals)
        return pulls

    @cached_property
    def information(self) -> Array:
        """XᵀV⁻¹X of each group."""
        information: Array = np.einsum("kig,kjg->ijg", self._whitened[0], self._whitened[0])
        return information

    def em_step(self) -> "_Reml":
        varying, size = len(self.root), self.target.shape[1]
        own, pulls = self.information[:varying], self.pulls[:varying]
        shared = _summed_products((self.common_root.T @ own).transpose(1, 0, 2))
        slope = own[:, :varying].sum(axis=-1) - shared - self.df / self.squares * pulls @ pulls.T
        values, vectors = np.linalg.eigh(np.eye(varying) - self.root.T @ slope @ self.root / size)
        return self.at(self.root @ vectors * np.sqrt(values.clip(1e-12)))

    def expansion(self, axes: Array, spreads: Array) -> tuple[Array, Array]:
        """The deviance's slope and curvature in the lower triangle of T, where Λ is `axes` @ (diag(`spreads`) + T).

        The curvature lacks a part that falls with the square of the number of groups.
        """
        varying, precision = len(spreads), self.df / self.squares
        turned = (axes.T @ self.information[:, :varying]).transpose(1, 0, 2)
        own, shared, pulls = axes.T @ turned[:, :varying], self.common_root.T @ turned, axes.T @ self.pulls[:varying]
        explained = np.einsum("ikg,jkg->ijg", shared, shared) + precision * pulls[:, None] * pulls
        slope = (own - explained).sum(axis=-1)
        # So far these are derivatives in ΛΛᵀ, of which each entry of T moves two.
        i, j = np.tril_indices(varying)
        moves = np.einsum("ikg,jg->ijk", shared, pulls, optimize=True)
        moves, gains = moves[i, j] + moves[j, i], 2 * (pulls @ pulls.T)[i, j]
        curvature = _over_pairs(own, 2 * explained - own) - 2 * precision * moves @ moves.T
        curvature -= precision / self.squares * np.outer(gains, gains)
        curvature = curvature * np.outer(spreads[j], spreads[j]) + 2 * slope[np.ix_(i, i)] * (j[:, None] == j)
        return 2 * spreads[j] * slope[i, j], curvature

    @cached_property
    def _doubt(self) -> Array:
        """The covariance of the estimate of ΛΛᵀ, between all pairs of its entries."""
        varying = len(self.root)
        own, (i, j) = self.information[:varying, :varying], np.tril_indices(varying)
        places = np.zeros((varying, varying), np.intp)
        places[i, j] = places[j, i] = np.arange(len(i))
        doubt = 2 * np.linalg.pinv(_over_pairs(own, own), 1e-10, hermitian=True) * np.outer(1 + (i == j), 1 + (i == j))
        return np.asarray(doubt[places[:, None, :, None], places[None, :, None, :]].reshape(varying**2, -1))

    def widened(self) -> "_Reml":
        """The fit with each of Λ's variances at its mean given the rows, under a flat prior on those above zero.

        An estimate within a few errors of zero is more often too small than too large, and at zero it would leave
        each group nothing of its own to be unsure of. Farther out, the mean is the estimate.
        """
        axes, spreads, _ = np.linalg.svd(self.root)
        along = (axes[:, None] * axes).reshape(-1, len(spreads))
        errors = np.sqrt(np.einsum("ik,ij,jk->k", along, self._doubt, along).clip(1e-300))
        z = np.minimum(spreads**2 / errors, _CLEAR)
        if (z == _CLEAR).all():
            return self
        rises = errors * np.exp(-z * z / 2) / (np.sqrt(2 * np.pi) * scipy.special.ndtr(z))
        return self.at(axes * np.sqrt(spreads**2 + rises))

    def errors(self) -> tuple[Array, Array]:
        """The covariance of each group's errors per σ², and the sum of its rows' leverages.

        It has three parts: the draw that the group's rows leave unknown, the error of the common coefficients, and
        that of Λ itself, which counts twice as in Prasad and Rao's estimate.
        """
        varying, (_, width, size) = len(self.root), self.columns.shape
        drawn = self.root.T @ self.columns[:, :varying]
        known = np.einsum("kig,kjg->ijg", drawn, drawn) + np.eye(varying)[..., None]
        back = np.broadcast_to(np.eye(varying, width)[..., None], (varying, width, size)).copy()
        back[:, :varying] = self.root.T[..., None]
        left = upper_roots(np.concatenate([known, back], axis=1), 0)[:, varying:]
        # What a group takes from the others, of any change in them.
        borrowed = np.eye(width)[..., None] - (self.relative @ self.information).transpose(1, 0, 2)
        through = self.common_root.T @ borrowed
        errors = np.einsum("kig,kjg->ijg", left, left) + np.einsum("ikg,jkg->ijg", through, through)
        leverages = np.einsum("ijg,ijg->g", errors, np.einsum("kig,kjg->ijg", self.columns, self.columns))

        own = self.information[:varying, :varying]
        moved = (self._doubt @ own.reshape(-1, size)).reshape(own.shape)
        borrowed = borrowed[:, :varying]
        errors += 2 * np.einsum("ikg,jkg->ijg", np.einsum("ikg,klg->ilg", borrowed, moved), borrowed)
        return errors, leverages


def _maximised(fit: _Reml) -> _Reml:
    """Each step turns Λ to its own axes, so that a variance of zero comes last, where it is an ordinary minimum."""
    for _ in range(_EM_STEPS):
        fit = min(fit, fit.em_step(), key=lambda each: each.deviance)
    i, j = np.tril_indices(len(fit.root))
    for _ in range(_MOST_STEPS):
        axes, spreads, _ = np.linalg.svd(fit.root)
        slope, curvature = fit.expansion(axes, spreads)
        units = np.sqrt(spreads**2 + fit.target.shape[1] / fit.df)[i]
        values, vectors = np.linalg.eigh(curvature * np.outer(units, units))
        slopes = (slope * units) @ vectors
        # Where the deviance curves down, it is left even from a saddle.
        lengths = np.maximum(np.abs(slopes) / np.abs(values).clip(_FLAT), 0.1 * (values < -_FLAT))
        if (promised := np.abs(slopes) @ lengths - values.clip(max=0) @ lengths**2) < _SETTLED:
            break
        step = np.zeros_like(axes)
        step[i, j] = -units * (vectors @ np.copysign(lengths.clip(max=1), slopes))
        # The last steps gain less than the deviance's rounding.
        slack = 1e-12 * (fit.df + abs(fit.deviance)) * (promised < 1e-4)
        tries = (fit.at(axes @ (np.diag(spreads) + step / 2**halving)) for halving in range(_MOST_HALVINGS))
        if (better := next((each for each in tries if each.deviance < fit.deviance + slack), None)) is None:
            break
        fit = better
        # A step leaves about the square of its promise, or that over the square of the number of groups.
        if promised < min(_SETTLED * fit.target.shape[1] ** 2 / 10, _LAST_PROMISE):
            break
    return fit


def _summed_products(rows: Array) -> Array:
    """The cross-products of all groups' rows × columns together."""
    products: Array = (rows @ rows.transpose(0, 2, 1)).sum(axis=0)
    return products


def _over_pairs(first: Array, second: Array) -> Array:
    """The sum over groups of tr(first · A · second · B), for each A and B of the form Eᵢⱼ + Eⱼᵢ with i ≥ j."""
    count, size = len(first), first.shape[-1]
    products = (first.reshape(-1, size) @ second.reshape(-1, size).T).reshape((count,) * 4)
    i, j = np.tril_indices(count)
    half = products[:, i, j] + products[:, j, i]
    pairs: Array = half[i, :, j] + half[j, :, i]
    return pairs
