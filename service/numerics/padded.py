"""Fits that go back to their rows, for many groups at once: the stacked form of the reweighted loop, and of HC3.

The groups are the first axis here, so that each one's cross-products are one matrix product.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.numerics.arrays import Array
from service.numerics.families import Family, NegativeBinomial
from service.numerics.grouped import upper_roots
from service.numerics.theta import largest_theta, next_theta, theta_derivatives

# An ordinary fit takes four to eight. One that takes more than this may have no maximum.
_MOST_STEPS = 20
# A step that moves no linear predictor by more than this leaves an error of about its square.
_SETTLED = 2e-5
# Over a longer move than this, a quadratic says little of an exponential.
_LONGEST_MOVE = 3.0
# The share of a column's curvature that the earlier ones must leave, for a covariance to keep nine digits.
_LEAST_OWN_SHARE = 1e-6
# Theta and the coefficients take turns, so each step leaves a share of the error rather than its square.
_MOST_THETA_STEPS, _THETA_SETTLED = 40, 1e-7


@dataclass(frozen=True)
class PaddedRows:
    """Some groups' rows, each filled up to one length with copies that weigh nothing."""

    columns: Array
    """groups × columns × rows. A column that a group does not use is zero."""
    y: Array
    weights: Array
    offset: Array
    """These three are groups × rows, though an offset of zero is groups × 1."""
    used: Array
    """groups × columns."""
    penalties: Array
    """groups × columns: twice the loss is increased by these times the squared coefficients."""
    means: Array
    """Each group's mean target."""

    def take(self, groups: Array) -> "PaddedRows":
        return PaddedRows(*(array[groups] for array in vars(self).values()))

    def total(self, values: Array) -> Array:
        """Each group's weighted sum."""
        return np.asarray(np.vecdot(self.weights, values))

    def times(self, coefficients: Array) -> Array:
        return np.asarray((coefficients[:, None] @ self.columns)[:, 0])

    def roots(self, curvatures: Array) -> Array:
        """groups × columns × columns: a root of the inverse Hessian. NaN where that is nearly singular."""
        width = self.used.shape[1]
        return self._solved(curvatures, np.broadcast_to(np.eye(width), (len(self.y), width, width)))[1].T

    def step(self, curvatures: Array, scores: Array, at: Array) -> Array:
        """Newton's step, from each row's curvature and score in its linear predictor."""
        pull = self.columns @ (scores * self.weights)[..., None] - (self.penalties * at)[..., None]
        triangle, solved = self._solved(curvatures, pull)
        step = solved[:, 0]
        for at_term in reversed(range(len(step))):
            step[at_term] -= np.einsum("kg,kg->g", triangle[at_term, at_term + 1 :], step[at_term + 1 :])
            step[at_term] /= np.where(self.used[:, at_term], triangle[at_term, at_term], 1)
        return step.T

    def sandwiched(self, roots: Array, curvatures: Array, scores: Array) -> Array:
        """The HC3 form of these `roots`. NaN where a row's leverage is 1, or nearly."""
        whitened = roots.transpose(0, 2, 1) @ self.columns
        room = 1 - self.weights * curvatures * np.einsum("gkr,gkr->gr", whitened, whitened)
        whitened *= (self.weights * scores / np.where(room > _LEAST_OWN_SHARE, room, np.nan))[:, None]
        meat = (whitened @ whitened.transpose(0, 2, 1)).transpose(1, 2, 0).copy()
        return np.asarray(roots @ upper_roots(meat).T)

    def _solved(self, curvatures: Array, right: Array) -> tuple[Array, Array]:
        """R and R⁻ᵀ`right`, with the groups last, where RᵀR is the Hessian."""
        width = self.used.shape[1]
        hessian = (self.columns * (curvatures * self.weights)[:, None]) @ self.columns.transpose(0, 2, 1)
        work = np.concatenate([hessian, right], axis=2).transpose(1, 2, 0).copy()
        work[np.diag_indices(width)] += self.penalties.T * self.used.T
        upper_roots(work, _LEAST_OWN_SHARE)
        work[..., ((work[:, :width].diagonal() > 0) != self.used).any(axis=1)] = np.nan
        return work[:, :width], work[:, width:]


class Weighing(NamedTuple):
    """How one step weighs the rows."""

    scores: Array
    curvatures: Array
    parameters: Array
    """Each group's own beside its coefficients, such as a theta or a scale, as estimated before this step."""
    tolerances: Array | float
    """A group has settled if the step moves none of its linear predictors by more."""


Weigh = Callable[[PaddedRows, Array, Array], Weighing]
"""Of the rows, their linear predictors, and the parameters so far."""


def reweight(
    weigh: Weigh, rows: PaddedRows, at: Array, parameters: Array, most: int, longest: float = np.inf
) -> tuple[Array, Array]:
    """Iteratively reweighted least squares from the coefficients `at`, by steps that move no row beyond `longest`.

    It gives groups × columns of coefficients, NaN for a group that does not settle in `most` steps, and the parameters.
    """
    fitted, found, going = np.full(at.shape, np.nan), parameters.copy(), np.arange(len(at))
    eta = rows.times(at) + rows.offset
    for _ in range(most):
        scores, curvatures, found[going], tolerances = weigh(rows, eta, found[going])
        step = rows.step(curvatures, scores, at)
        # Afresh, since a sum of the moves would keep the rounding of a start that was far off.
        ahead = rows.times(at + step) + rows.offset
        moved = np.abs(ahead - eta).max(axis=1)
        if (far := moved > longest).any():
            step[far] *= (shares := longest / moved[far, None])
            ahead[far] = eta[far] + (ahead[far] - eta[far]) * shares
        at, eta, further = at + step, ahead, moved > tolerances
        fitted[going] = np.where(further[:, None], np.nan, at)
        if not further.any():
            break
        if further.mean() < 0.7:  # Leaving groups out costs about a third of a step.
            going, at, eta, rows = going[further], at[further], eta[further], rows.take(further)
    return fitted, found


def maximise(family: Family, rows: PaddedRows) -> Array:
    """Each group's coefficients by Newton's method. The family's parameter may be groups × 1."""

    def weigh(rows: PaddedRows, eta: Array, parameters: Array) -> Weighing:
        return Weighing(*family.with_parameter(parameters[:, None]).for_step(rows.y, eta), parameters, _SETTLED)

    parameters = np.broadcast_to(np.array(family.parameter, float), (len(rows.y), 1))[:, 0]
    return reweight(weigh, rows, _start(family, rows), parameters, _MOST_STEPS, _LONGEST_MOVE)[0]


def maximise_with_theta(rows: PaddedRows) -> tuple[Array, Array]:
    """The same for the negative binomial, and each group's theta."""
    start = _start(NegativeBinomial(), rows)
    return reweight(_with_next_theta, rows, start, np.ones(len(start)), _MOST_THETA_STEPS, _LONGEST_MOVE)


def _with_next_theta(rows: PaddedRows, eta: Array, thetas: Array) -> Weighing:
    family = NegativeBinomial().with_parameter(thetas[:, None])
    slope, curvature = map(rows.total, theta_derivatives(thetas[:, None], rows.y, np.exp(eta)))
    limits = largest_theta(rows.means)
    moved, settled = next_theta(thetas, slope, curvature, rows.weights.sum(axis=1), limits)
    moved = np.where(settled, thetas, moved)
    tolerances = np.where(np.abs(moved / thetas - 1) < _THETA_SETTLED, _SETTLED, -1)
    return Weighing(*family.with_parameter(moved[:, None]).for_step(rows.y, eta), moved, tolerances)


def _start(family: Family, rows: PaddedRows) -> Array:
    """The first coefficients: as in R, a step from the targets themselves, drawn halfway to their mean."""
    eta = family.link.function((rows.y + rows.means[:, None]) / 2)
    scores, curvatures = family.for_step(rows.y, eta)
    return rows.step(curvatures, scores + curvatures * (eta - rows.offset), np.zeros(rows.used.shape))
