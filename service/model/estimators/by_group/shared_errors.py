"""The part of a pooled group's errors that it shares with the others, as all borrow from one common fit."""

import numpy as np

from service.features.encoder import Encoder
from service.features.uncentre import Uncentring
from service.model.estimators.by_group.stack import Stack
from service.numerics.arrays import Array


def borrowed_errors(stack: Stack, common: Stack, group: int, terms: Array, own: Encoder) -> Array | None:
    """How the coefficients of the group's `own` encoder move with each independent error of the common fit.

    With D the covariance between groups and G the group's cross-products over σ², they move by (I + DG)⁻¹ times as
    much as the common ones. `terms` are its own among the stack's. A new group, -1, has no G.
    """
    if common.estimates is None or (shared := common.estimates.shared) is None:
        return None
    origin, whole, sums = common.origins[:-1, 0], common.roots_of(0), stack.sums.take(np.array([group]))
    centre = np.append(1, sums.means[:-1, 0] - origin)
    products = sums.weight * np.outer(centre, centre) + np.pad(sums.matrices()[:-1, :-1, 0], (1, 0))
    between = whole @ whole.T - shared @ shared.T
    moves = np.linalg.solve(np.eye(len(centre)) + between @ products * (group >= 0) / common.sigmas**2, shared)
    moves[0] -= origin @ moves[1:]
    return np.linalg.solve(Uncentring(own, {}).apply(np.eye(own.width)), moves[np.append(0, terms + 1)])
