"""Chooses every smooth's variances at once, by restricted maximum likelihood, from cross-products alone.

A penalty is a normal prior. Here each column's prior variance is a sum of components, each a variance times a known
shape. The update of those variances is MacKay's, which is Fellner and Schall's where a column has one component.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from service.numerics.arrays import Array

# Past this ratio of a column's information to its prior's, the prior would be lost in rounding.
_MOST_INFORMATION = 1e11
# Updates err on the short side, so each is first tried to this power.
_BOLDNESS = 1.5


@dataclass(frozen=True)
class Precision:
    """How closely a fit is worked out."""

    evidence: float
    """The least gain in the log of the restricted likelihood that is worth another update of the variances."""
    error: float
    """The squared error that may be left in the coefficients, as a share of their sampling variance."""
    updates: int
    """The most updates of the variances in each pass."""
    passes: int
    negligible: float = 1e-4
    """A column that could take no more than this of a degree of freedom is left at zero."""
    caution: float = 1.0
    """The variances are chosen as if the dispersion were this many times larger, like mgcv's `gamma`."""


ROUGH = Precision(0.1, 0.05, 8, 15, negligible=5e-3, caution=1.2)
"""Enough to predict with. With hundreds of variances to choose, a little caution predicts better than none."""
FINE = Precision(1e-5, 1e-7, 100, 100)
"""For figures that are read to several digits."""
LARGE = Precision(1e-3, 1e-3, 100, 50)
"""The same where passes are costly."""


@dataclass(frozen=True)
class Working:
    """The weighted least squares problem that stands for a likelihood around some coefficients."""

    at: Array
    gram: Array
    gradient: Array
    """Of the log likelihood."""
    squares: float
    """Of the working residuals at `at`: Pearson's statistic."""
    rows: float
    shapes: Array
    """components × columns. A column in no component is not penalised."""
    dispersion: float | None
    """None where it is to be estimated."""
    precision: Precision


@dataclass(frozen=True)
class Posterior:
    """The coefficients given the variances. Variances and covariances are in units of the dispersion."""

    variances: Array
    coefficients: Array
    active: Array
    """The columns whose prior is wide enough to matter. The others are zero."""
    held: Array
    """Which of those are penalised."""
    scales: Array
    """Of the active columns: the prior's standard deviation, where there is a prior."""
    inverse: Array
    """A lower triangle T, such that the covariance of the active coefficients over their scales is TᵀT."""
    freedom: Array
    """Each column's effective degrees of freedom."""
    squares: float
    dispersion: float
    evidence: float
    """The log of the restricted likelihood, up to a constant."""

    @property
    def root(self) -> Array:
        """columns × active columns, such that the covariance is `root @ root.T`."""
        root = np.zeros((len(self.coefficients), len(self.active)))
        root[self.active] = (self.inverse * self.scales).T
        return root

    def penalty(self, coefficients: Array) -> float:
        return float(np.sum((coefficients[self.active] / self.scales)[self.held] ** 2))


def smoothed(working: Working, variances: Array, widest: float) -> Posterior:
    """The posterior at the best variances up to `widest`, by updates of those given."""
    sizes = (working.shapes * working.gram.diagonal()).max(axis=1, initial=1e-200)
    limits = np.minimum(widest, _MOST_INFORMATION / sizes)
    last = _posterior(working, np.minimum(variances, limits))
    for _ in range(working.precision.updates):
        ratios = _ratios(last, working)
        found = _posterior(working, np.minimum(last.variances * ratios**_BOLDNESS, limits))
        if found.evidence < last.evidence:
            found = _posterior(working, np.minimum(last.variances * ratios, limits))
        gain, last = found.evidence - last.evidence, found
        if gain < working.precision.evidence:
            break
    return last


def _posterior(working: Working, variances: Array) -> Posterior:
    prior, free, sizes = variances @ working.shapes, working.shapes.sum(axis=0) == 0, working.gram.diagonal()
    active = np.flatnonzero(free | (prior * sizes > working.precision.negligible))
    held = ~free[active]
    scales = np.sqrt(np.where(free, 1 / np.where(sizes > 0, sizes, 1), prior)[active])
    curvature = working.gram.take(active, axis=0).take(active, axis=1)
    curvature *= scales
    curvature *= scales[:, None]
    curvature.flat[:: len(active) + 1] += held + 1e-12 * (curvature.diagonal() + 1)
    factor = scipy.linalg.cholesky(curvature.T, lower=True, overwrite_a=True, check_finite=False)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    inverse, _ = scipy.linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
    step = -working.at
    step[active] = 0
    pull = (working.gradient - working.gram @ step)[active] * scales - held * working.at[active] / scales
    step[active] = scales * ((inverse @ pull) @ inverse)
    coefficients, freedom = working.at + step, np.zeros(len(step))
    freedom[active] = 1 - held * np.einsum("ij,ij->j", inverse, inverse)
    explained = step @ (2 * working.gradient - working.gram @ step)
    squares = max(working.squares - explained, 1e-12 * working.squares, 1e-200)
    penalised = squares + np.sum((coefficients[active] / scales)[held] ** 2)
    if (dispersion := working.dispersion) is None:
        # At the best variances this is the squares over the residual degrees of freedom.
        dispersion = penalised / max(working.rows - free.sum(), 1)
        misfit = (working.rows - free.sum()) * np.log(penalised)
    else:
        misfit = penalised / dispersion
    evidence = -(misfit / working.precision.caution + log_determinant) / 2
    return Posterior(variances, coefficients, active, held, scales, inverse, freedom, squares, dispersion, evidence)


def _ratios(found: Posterior, working: Working) -> Array:
    """For each component, the spread of its coefficients over the spread that its variance leads one to expect."""
    prior = found.variances @ working.shapes
    prior[prior == 0] = np.inf
    parts = working.shapes * found.variances[:, None] / prior
    seen, expected = parts @ (found.coefficients**2 / prior) / found.dispersion, parts @ found.freedom
    ratios: Array = (seen / np.maximum(working.precision.caution * expected, 1e-12)).clip(1e-2, 1e2)
    return ratios
