"""Minimises ½xᵀGx − bᵀx + l1‖x‖₁ + ½·l2‖x‖² exactly, by Newton steps on the entries that are not zero."""

import numpy as np

from service.errors import Invalid
from service.numerics.arrays import Array
from service.numerics.methods.definite import definite_solver

_ROUNDING = 1e-13
_MOST_STEPS = 5_000
# With more active entries than this, a few matrix-vector products usually beat a factorisation.
_MOST_FACTORED = 250
# With more than this, the next penalty seldom leaves them all as they are.
_MOST_AT_ONCE = 50


def penalty_path(gram: Array, xty: Array, l1: Array, l2: Array, start: Array) -> Array:
    """The minimum for each pair of penalties, each found from the one before."""
    path = np.empty((len(l1), len(xty)))
    norms = np.sqrt(gram.diagonal().clip(0))
    norms = np.where(norms > 0, norms, np.inf)
    done = 0
    while done < len(l1):
        path[done] = start = _minimum(gram, xty, norms, l1[done], l2[done], start.copy())
        ahead = _with_same_signs(gram, xty, l1[done + 1 :], l2[done + 1 :], np.sign(start))
        path[done + 1 : done + 1 + len(ahead)] = ahead
        done += 1 + len(ahead)
        start = path[done - 1]
    return path


def _with_same_signs(gram: Array, xty: Array, l1: Array, l2: Array, signs: Array) -> Array:
    """The next minima, all at once, for as long as no entry enters or leaves."""
    active = signs.nonzero()[0]
    if not len(l1) or len(active) > _MOST_AT_ONCE:
        return np.empty((0, len(xty)))
    rows, sides = gram.take(active, axis=0), signs[active]
    curvature = rows.take(active, axis=1)
    if l2[0]:
        l1, l2 = l1[:12], l2[:12]
        raised = curvature + (l2[:, None] + 1e-15 * curvature.diagonal())[:, None] * np.eye(len(active))
        values = np.linalg.solve(raised, (xty[active] - l1[:, None] * sides)[:, :, None])[:, :, 0]
    else:
        values = definite_solver(curvature)(xty[active, None] - sides[:, None] * l1).T
    neg_gradient = xty - values @ rows
    neg_gradient[:, active] = 0
    holds = (values * sides > 0).all(axis=1) & (np.abs(neg_gradient) <= l1[:, None]).all(axis=1)
    count = len(holds) if holds.all() else holds.argmin()
    minima = np.zeros((count, len(xty)))
    minima[:, active] = values[:count]
    return minima


def _minimum(gram: Array, xty: Array, norms: Array, l1: float, l2: float, x: Array) -> Array:
    slack = None
    for step_number in range(_MOST_STEPS):
        neg_gradient = xty - gram @ x - l2 * x
        signs = np.sign(x)
        if slack is not None or not step_number:
            excess = (np.abs(neg_gradient) - l1) / norms
            entering = ((excess > (slack or 0.0)) & (signs == 0)).nonzero()[0]
            if slack is not None and not len(entering):
                return x
            if len(entering) > (room := 8 + np.count_nonzero(signs) // 2):
                entering = entering[np.argsort(-excess[entering], kind="stable")[:room]]
            signs[entering] = np.sign(neg_gradient[entering])
        before = slack
        slack = None
        active, settled = _step(gram, neg_gradient - l1 * signs, signs, l2, x)
        if settled:
            # An entry that rounding alone pushes in is thrown straight out, so each such round asks for more.
            slack = max(_ROUNDING * float(np.abs(x[active]) @ norms[active]), 2 * (before or 0.0))
    raise Invalid("not_converged", "The penalised fit did not converge. Raise `alpha`, or drop near-duplicate terms.")


def _step(gram: Array, neg_gradient: Array, signs: Array, l2: float, x: Array) -> tuple[Array, bool]:
    """Moves `x` towards the minimum with these signs. Gives the active entries, and whether it got there."""
    active = signs.nonzero()[0]
    while True:
        curvature = gram.take(active, axis=0).take(active, axis=1)
        curvature.flat[:: len(active) + 1] += l2
        old, slope, sides = x[active], neg_gradient[active], signs[active]
        step = _newton(curvature, slope)
        crossing = (old + step) * sides < 0
        if not crossing.any():
            x[active] = old + step
            return active, True
        if not (refused := crossing & (old == 0)).any():
            break
        active = active[~refused]
    # Stopping at the first zero always gains; clipping every crossing entry often gains more.
    shares = np.where(crossing, -old / np.where(crossing, step, 1), np.inf)
    short = np.where(shares == shares.min(), -old, shares.min() * step)
    clipped = np.where(crossing, -old, step)
    x[active] = old + max(short, clipped, key=lambda move: move @ (slope - curvature @ move / 2))
    return active, False


def _newton(curvature: Array, slope: Array) -> Array:
    if len(slope) > _MOST_FACTORED:
        diagonal = curvature.diagonal()
        step, left = np.zeros_like(slope), slope.copy()
        direction = left / diagonal
        size = first = left @ direction
        for _ in range(len(slope) // 25):
            if size <= 1e-24 * first:
                return step
            curved = curvature @ direction
            length = size / (direction @ curved)
            step += length * direction
            left -= length * curved
            size, last = left @ (left / diagonal), size
            direction = left / diagonal + size / last * direction
    return definite_solver(curvature)(slope)
