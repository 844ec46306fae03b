"""Huber and bisquare fits for all the usual groups at once, by the steps that each would take alone."""

from dataclasses import replace
from functools import partial

import numpy as np

from service.model.estimators.by_group.stack import Stack
from service.numerics.arrays import Array
from service.numerics.padded import PaddedRows, Weighing, reweight
from service.numerics.solvers.robust import MEDIAN_SIZE, PLAIN_STEPS, TOLERANCE, Psi, error_scale
from service.training.methods.by_group.batches import Batches, Figures

# Alone, later steps are extrapolated, which may lead to another minimum unless they are as short as this by then.
_NEAR = 1e-3
_MOST_FURTHER_STEPS = 70
# A scale below this share of the fitted values may be that of an exact fit, which a fit alone makes out.
_LEAST_SCALE = 1e-7


def robust_fits(batches: Batches, psi: Psi, tolerance: float | None, allowed: Array) -> tuple[Stack, Array]:
    """The stack with M-estimates in place of least squares, and which of the `allowed` groups have them."""
    stack = batches.solved.stack
    start = np.vstack([stack.origins[-1], stack.slopes])

    def of_batch(groups: Array, rows: PaddedRows) -> tuple[Array, Figures]:
        # The offset has been taken from the target already.
        rows, zeros = replace(rows, offset=np.zeros((len(groups), 1))), np.zeros(len(groups))
        coefficients, scales = start[:, groups].T, zeros
        for enough, most in (_NEAR, PLAIN_STEPS), (tolerance or TOLERANCE, _MOST_FURTHER_STEPS):
            coefficients, scales = reweight(partial(_weigh, psi, enough), rows, coefficients, scales, most)
        fitted, root_weights = rows.times(coefficients), np.sqrt(rows.weights)
        parts = psi.error_parts(np.abs(rows.y - fitted) * root_weights, psi.tuning * scales[:, None])
        errors = error_scale(parts.sum(axis=-1, where=root_weights > 0), stack.sums.rows[groups], rows.used.sum(axis=1))
        roots = rows.roots(np.ones(1)).transpose(1, 2, 0) * errors
        figures = {"fitted": coefficients.T, "roots": roots, "df": zeros, "sigmas": scales}
        # Where most targets are 0 the fit shrinks with its scale, so only the other targets show what is small.
        targets = np.abs(rows.y) * root_weights
        least = targets.min(axis=1, where=targets > 0, initial=np.inf)
        return scales > _LEAST_SCALE * np.maximum(np.abs(fitted * root_weights).max(axis=1), least), figures

    return batches.fit(of_batch, allowed & (stack.spare_rows > 0))[:2]


def _weigh(psi: Psi, tolerance: float, rows: PaddedRows, fitted: Array, _: Array) -> Weighing:
    residuals = rows.y - fitted
    sizes = np.abs(residuals) * np.sqrt(rows.weights)
    scales = _medians(sizes, rows.weights > 0) / MEDIAN_SIZE
    weights = psi.weight(sizes / (psi.tuning * scales[:, None]))
    units = scales / np.sqrt(rows.weights.max(axis=1))
    return Weighing(weights * residuals, weights, scales, tolerance * units)


def _medians(sizes: Array, real: Array) -> Array:
    """Each group's median, from groups × rows, of which those that are not `real` are padding."""
    ordered, counts = np.sort(np.where(real, sizes, np.inf)), real.sum(axis=1, keepdims=True)
    return np.asarray(np.take_along_axis(ordered, (counts - np.arange(2)) // 2, axis=1).mean(axis=1))
