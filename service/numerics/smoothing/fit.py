"""Penalised reweighted least squares, in which every step also chooses the smoothness again, as mgcv's `bam` does."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from service.errors import Invalid
from service.numerics.arrays import Array, weighted
from service.numerics.design import Block
from service.numerics.families import Family, NegativeBinomial
from service.numerics.methods.cached_blocks import Passable
from service.numerics.methods.definite import definite_solver
from service.numerics.smoothing.columns import Columns
from service.numerics.smoothing.reml import Posterior, Precision, Working, smoothed
from service.numerics.theta import theta_derivatives

# The prior variance that a component starts from, against the variance of a mean of all the rows.
_FIRST_VARIANCE = 20.0
# Under a link, effects of e to the 10 are certainty already. Separated classes would take the variance to infinity.
_WIDEST_LINKED = 100.0
# The most that a step moves a linear predictor under a link, past which the quadratic expansion says nothing.
_LONGEST_MOVE = 3.0
# The square of the share of a step that binning leaves undone; measured at under 1e-3.
_BINNING_ERROR = 1e-3
# Past this, a negative binomial is a Poisson.
_MOST_THETA = 1e6


@dataclass(frozen=True)
class SmoothFit:
    """A model with smooths, as fitted."""

    family: Family
    columns: Columns
    posterior: Posterior
    gram: Array
    passes: int
    converged: bool
    scaled: bool
    """Its dispersion was estimated."""

    @cached_property
    def coefficients(self) -> Array:
        """Of the terms."""
        return self.columns.terms(self.posterior.coefficients)

    def left_out(self, block: Block) -> Array:
        """Each row's linear predictor had it been left out of the fit, by one Newton step."""
        found, eta = self.posterior, block.linear_predictor(self.coefficients)
        whitened = (found.inverse * found.scales) @ self.columns.written(block.design)[found.active]
        variances = np.einsum("ij,ij->j", whitened, whitened)
        scores, weights = working_rows(self.family, block, eta)
        leverages = np.minimum(variances * weights, 0.999)
        return np.asarray(eta - variances * scores / (1 - leverages))

    def largest_error(self, block: Block) -> float:
        """The greatest standard error that the columns without a penalty give a row's linear predictor."""
        free = self.posterior.active[~self.posterior.held]
        values = self.columns.written(block.design)[free]
        variances = np.einsum("ij,ij->j", values, definite_solver(self.gram[np.ix_(free, free)])(values))
        return math.sqrt(variances.max() * self.posterior.dispersion)


def working_rows(family: Family, block: Block, eta: Array) -> tuple[Array, Array]:
    """Each row's score and expected curvature, with its own weight."""
    _, scores, curvatures = family.derivatives(block.y, eta)
    information = curvatures if family.canonical else family.information(eta)
    return weighted(scores, block.weights), weighted(information, block.weights)


@dataclass(frozen=True)
class Fitter:
    """Fits smooths to one set of rows."""

    data: Passable
    rows: int
    precision: Precision
    binned: bool = False
    """Curvatures come from binned values. Gradients never do, so the steps still lead to the exact answer."""
    quasi: bool = False
    """The dispersion is estimated even where the family fixes it."""

    def fit(self, family: Family, columns: Columns, start: Array, variances: Array | None = None) -> SmoothFit:
        """From coefficients of the columns, and from the components' variances where those are not NaN."""
        linked, shapes = family.link.name != "identity", columns.shapes
        dispersion = None if family.estimates_dispersion or self.quasi else 1.0
        variances = np.full(len(shapes), np.nan) if variances is None else variances
        at, step, gram, found, loss = start, np.zeros_like(start), None, None, np.inf
        passes = 0
        while passes < self.precision.passes:
            passes += 1
            curved = gram is None or family.name not in ("gaussian", "gamma")
            sums = self.data.reduce(partial(_Sums.of, family, columns, at + step, curved, self.binned))
            if found and not sums.loss + found.penalty(at + step) / 2 <= loss + 1e-7 * (abs(loss) + sums.squares):
                step = step / 3
                continue
            if not np.isfinite(sums.squares):
                raise Invalid("out_of_range", "The fit overflowed. Change the units of the target or the weights.")
            at, gram = at + step, sums.gram if curved or gram is None else gram
            variances = np.where(np.isnan(variances), _FIRST_VARIANCE / sums.information, variances)
            working = Working(at, gram, sums.gradient, sums.squares, self.rows, shapes, dispersion, self.precision)
            widest = (
                _WIDEST_LINKED * self.rows / (sums.squares if dispersion is None else self.rows) if linked else np.inf
            )
            found = smoothed(working, variances, widest)
            variances, step, loss = found.variances, found.coefficients - at, sums.loss + found.penalty(at) / 2
            size = float(step @ gram @ step)
            move = np.sqrt(max(size, 0) / sums.information) * linked
            undone = min(_BINNING_ERROR * self.binned + 9 * move**2 + 0.01 * (not family.canonical), 1)
            if converged := size * undone <= self.precision.error * found.dispersion * (found.freedom.sum() + 20):
                break
            step = step / max(3 * move / _LONGEST_MOVE, 1)
        assert found
        assert gram is not None
        found = found if converged else replace(found, coefficients=at)
        return SmoothFit(family, columns, found, gram, passes, converged, dispersion is None)


@dataclass(frozen=True)
class _Sums:
    """What one pass finds, around some coefficients."""

    loss: float
    squares: float
    information: float
    gradient: Array
    gram: Array
    """Empty where it was not asked for."""

    @staticmethod
    def of(family: Family, columns: Columns, at: Array, curved: bool, binned: bool, block: Block) -> "_Sums":
        eta = block.linear_predictor(columns.terms(at))
        losses, scores, curvatures = family.derivatives(block.y, eta)
        information = curvatures if family.canonical else family.information(eta)
        even = block.weights is None and family.name in ("gaussian", "gamma")
        weights = weighted(information, block.weights)
        return _Sums(
            float(weighted(losses, block.weights).sum()),
            float(weighted(scores**2 / np.maximum(information, 1e-300), block.weights).sum()),
            float(weights.sum()),
            columns.sums(block.design.adjoint_times(weighted(scores, block.weights))),
            columns.gram(block.design, None if even else weights, binned) if curved else np.empty(0),
        )

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(own + more for own, more in zip(vars(self).values(), vars(other).values(), strict=True)))


def may_be_overdispersed(family: Family, sample: Block) -> bool:
    """Whether the family fixes a dispersion that the target need not have: counts and shares, but not 0 and 1."""
    return family.counts or (family.link.name == "logit" and bool((sample.y % 1).any()))


def flat_start(family: Family, columns: Columns, sample: Block) -> Array:
    """Coefficients that give every row the target's mean."""
    mean = np.average(sample.y, weights=sample.weights)
    if sample.offset is not None and family.link.name == "log":
        mean /= np.average(np.exp(sample.offset), weights=sample.weights)
    if family.link.name != "identity":
        mean = np.clip(mean, 1e-200 if mean > 0 else 1e-6, 1 - 1e-6 if family.link.name == "logit" else None)
    return np.append(family.link.function(mean), np.zeros(columns.count - 1))


def with_theta(fitter: Fitter, fit: SmoothFit) -> SmoothFit:
    """The negative binomial fit at its best theta, found by turns with the coefficients."""
    for _ in range(50):
        family = fit.family
        assert isinstance(family, NegativeBinomial)
        slope, curvature, share = fitter.data.reduce(partial(_theta_derivatives, family, fit.coefficients))
        # Restricted likelihood: a larger theta also tightens each degree of freedom, by the mean of μ / (μ + θ).
        slope -= fit.posterior.freedom.sum() * share / fitter.rows / 2
        step = np.clip(slope / curvature if curvature > 0 else math.copysign(2, slope), -2, 2)
        if abs(step) < 1e-3 or (family.parameter >= _MOST_THETA and step > 0):
            break
        family = NegativeBinomial(parameter=min(family.parameter * math.exp(step), _MOST_THETA))
        fit = fitter.fit(family, fit.columns, fit.posterior.coefficients)
    return fit


def _theta_derivatives(family: NegativeBinomial, coefficients: Array, block: Block) -> Array:
    means = np.exp(block.linear_predictor(coefficients))
    sums = [weighted(part, block.weights).sum() for part in theta_derivatives(family.parameter, block.y, means)]
    return np.array([*sums, np.sum(means / (means + family.parameter))])
