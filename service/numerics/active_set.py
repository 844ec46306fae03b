"""Minimises ½xᵀGx − bᵀx + l1‖x‖₁ + ½·l2‖x‖² exactly, by Newton steps on the entries that are not zero."""

import numpy as np

from service.errors import Invalid
from service.numerics.arrays import Array
from service.numerics.definite import definite_solver

_ROUNDING = 1e-13
_MOST_STEPS = 5_000
# With more active entries than this, a few matrix-vector products usually beat a factorisation.
_MOST_FACTORED = 250


def penalty_path(gram: Array, pull: Array, l1: Array, l2: Array, start: Array) -> Array:
    """The minimum for each pair of penalties, each found from the one before."""
    path = np.empty((len(l1), len(pull)))
    norms = np.sqrt(gram.diagonal().clip(0))
    norms = np.where(norms > 0, norms, np.inf)
    for index, penalties in enumerate(zip(l1.tolist(), l2.tolist(), strict=True)):
        path[index] = start = _minimum(gram, pull, norms, *penalties, start.copy())
    return path


def _minimum(gram: Array, pull: Array, norms: Array, l1: float, l2: float, x: Array) -> Array:
    slack = None
    for step_number in range(_MOST_STEPS):
        downhill = pull - gram @ x - l2 * x
        signs = np.sign(x)
        if slack is not None or not step_number:
            excess = (np.abs(downhill) - l1) / norms
            entering = np.flatnonzero((excess > (slack or 0.0)) & (signs == 0))
            if slack is not None and not len(entering):
                return x
            if len(entering) > (room := 8 + np.count_nonzero(signs) // 2):
                entering = entering[np.argsort(-excess[entering], kind="stable")[:room]]
            signs[entering] = np.sign(downhill[entering])
        before = slack
        slack = None
        active, settled = _step(gram, downhill - l1 * signs, signs, l2, x)
        if settled:
            # An entry that rounding alone pushes in is thrown straight out, so each such round asks for more.
            slack = max(_ROUNDING * float(np.abs(x[active]) @ norms[active]), 2 * (before or 0.0))
    raise Invalid("not_converged", "The penalised fit did not converge. Raise `alpha`, or drop near-duplicate terms.")


def _step(gram: Array, downhill: Array, signs: Array, l2: float, x: Array) -> tuple[Array, bool]:
    """Moves `x` towards the minimum with these signs. Gives the active entries, and whether it got there."""
    active = np.flatnonzero(signs)
    while True:
        curvature = gram.take(active, axis=0).take(active, axis=1)
        curvature.flat[:: len(active) + 1] += l2
        old, slope, sides = x[active], downhill[active], signs[active]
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
            bent = curvature @ direction
            length = size / (direction @ bent)
            step += length * direction
            left -= length * bent
            size, last = left @ (left / diagonal), size
            direction = left / diagonal + size / last * direction
    return definite_solver(curvature)(slope)
