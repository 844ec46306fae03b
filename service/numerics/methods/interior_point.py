"""Quantile regression on rows in memory, as a linear programme: Mehrotra's predictor and corrector."""

import numpy as np

from service.numerics.arrays import EPSILON, Array
from service.numerics.design import Block, Design
from service.numerics.methods.definite import definite_solver

_MOST_STEPS = 200


def least_pinball(block: Block, quantile: float, tilt: Array, start: Array, tolerance: float) -> Array | None:
    """Minimises the rows' pinball loss less `tilt @ coefficients`; None if it finds no minimum.

    In the dual, each row's weight is split into `upper + lower`, with Zᵀ·upper = (1 − quantile)·Zᵀw − tilt.
    A row above the fit is all `upper`, one below it all `lower`, and only a row on it has some of each.
    """
    design, y = block.design, block.y
    weights = np.ones(len(y)) if block.weights is None else block.weights
    duals = np.outer([1 - quantile, quantile], weights)
    goal = design.adjoint_times(duals[0]) - tilt
    sizes = np.sqrt(design.gram(weights).diagonal() / block.weight)
    reach = sizes * block.weight + np.abs(tilt)
    least = 100 * EPSILON * (np.median(np.abs(y[y != 0])) if y.any() else 1)
    at, residuals = start, y - design.times(start)
    # How far each row is below the fit, and how far above: the partners of `upper` and `lower`.
    slacks = np.stack([-residuals, residuals]).clip(0) + max(np.abs(residuals).mean(), 1e6 * least)
    first_gap = np.vdot(duals, slacks)
    for _ in range(_MOST_STEPS):
        gap, unmet = np.vdot(duals, slacks), goal - design.adjoint_times(duals[0])
        if not gap < 1e6 * first_gap:
            return None
        # A few wild rows can be nearly all of the loss, so the gap is held against a typical row's.
        near = gap <= tolerance * first_gap and (np.abs(unmet) <= 1e-7 * reach).all()
        if near and gap <= max(tolerance * np.median(np.abs(residuals)), least / 100) * block.weight:
            return at
        # Chasing the rounding in the residuals would keep the slacks from ever getting smaller than that.
        implied = slacks[1] - slacks[0]
        if (np.abs(residuals - implied) <= 100 * EPSILON * (np.abs(y) + np.abs(at) @ sizes)).all():
            residuals = implied
        step, dual_step, slack_step = _direction(design, residuals, unmet, duals, slacks, weights / block.weight)
        length = _longest(slacks, slack_step)
        duals += _longest(duals, dual_step) * dual_step
        slacks += length * slack_step
        at = at + length * step
        residuals = y - design.times(at)
    return None


def _direction(
    design: Design, residuals: Array, unmet: Array, duals: Array, slacks: Array, shares: Array
) -> tuple[Array, Array, Array]:
    ratios = slacks / duals
    stiffness = 1 / (ratios[0] + ratios[1])
    solve = definite_solver(design.gram(stiffness))

    def towards(products: Array) -> tuple[Array, Array, Array]:
        """Newton's step to where each dual times its slack is this."""
        wanted = products / duals
        push = stiffness * (residuals + wanted[0] - wanted[1])
        step = solve(design.adjoint_times(push) - unmet)
        change = push - stiffness * design.times(step)
        dual_step = np.stack([change, -change])
        return step, dual_step, wanted - slacks - ratios * dual_step

    _, dual_step, slack_step = towards(np.zeros((2, 1)))
    lengths = _longest(duals, dual_step), _longest(slacks, slack_step)
    gap, hoped = np.vdot(duals, slacks), np.vdot(duals + lengths[0] * dual_step, slacks + lengths[1] * slack_step)
    return towards((hoped / gap) ** 2 * gap / 2 * shares - min(lengths) * dual_step * slack_step)


def _longest(values: Array, step: Array) -> float:
    """The share of the step, up to all of it, that keeps every value positive."""
    return 1 / max(-float((step / values).min()) / 0.9995, 1.0)
