"""Least squares with bounds on the coefficients, from the triangular factor alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import scipy

from service.errors import Invalid, listed, quoted
from service.numerics.arrays import Array
from service.numerics.basis import Basis
from service.numerics.problem import Problem

Bounds = Mapping[str, Sequence[float | None]]


@dataclass(frozen=True)
class Bounded:
    coefficients: Array
    root: Array
    """Of the inverse cross-products, with the coefficients at a bound held there."""
    at_bounds: dict[int, float]


def check_terms(bounds: Bounds, names: Sequence[str]) -> None:
    for name in bounds.keys() - set(names):
        nearest = get_close_matches(name[:200], names, 1)
        advice = f"Did you mean {quoted(nearest[0])}?" if nearest else f"The terms are {listed(names)}."
        raise Invalid("unknown_term", f"options.bounds names {quoted(name)}, which is not a term. {advice}")


def bounded(problem: Problem, basis: Basis, bounds: Bounds) -> Bounded | None:
    """The bounded fit; None where plain least squares keeps the bounds. Slopes must be in the data's own units."""
    check_terms(bounds, [problem.names[term] for term in problem.terms])
    _check_independent(problem, basis, bounds)
    ranges = [bounds.get(problem.names[term], (None, None)) for term in basis.kept]
    lower = np.array([-np.inf if low is None else low for low, _ in ranges])
    upper = np.array([np.inf if high is None else high for _, high in ranges])
    # The coefficients of the columns are `carry @ own + shift`. The two differ only in the intercept.
    carry, shift = np.eye(len(ranges)), np.zeros(len(ranges))
    if problem.intercept and problem.names[0] in bounds:
        carry[0, 1:], shift[0] = problem.offsets[basis.kept[1:]], -problem.offsets[-1]
    matrix, target = basis.triangle @ carry, basis.projection - basis.triangle @ shift

    own, free = np.where(lower == upper, lower, 0.0), lower < upper
    if free.any():
        # Columns and target of length 1, since the method's tolerance is absolute.
        rest = target - matrix @ own
        size = np.linalg.norm(rest) or 1.0
        scale = np.linalg.norm(matrix[:, free], axis=0) / size
        limits = lower[free] * scale, upper[free] * scale
        found = scipy.optimize.lsq_linear(
            matrix[:, free] / (scale * size), rest / size, limits, "bvls", 1e-15, max_iter=100 + 10 * len(own)
        )
        if not found.success:
            raise Invalid("not_converged", "The bounded fit did not converge. Drop terms that are nearly dependent.")
        own[free] = np.choose(found.active_mask.astype(int) + 1, [lower[free], 0, upper[free]])
        free[free] = found.active_mask == 0
    if free.all():
        return None
    orthogonal, triangle = np.linalg.qr(matrix[:, free])
    root = np.zeros((len(own), len(triangle)))
    root[free] = scipy.linalg.solve_triangular(triangle, np.eye(len(triangle)))
    own = own + root @ ((target - matrix @ own) @ orthogonal)
    at_bounds = dict(zip(basis.kept[~free].tolist(), own[~free].tolist(), strict=True))
    return Bounded(basis.spread(carry @ own + shift), basis.spread(carry @ root), at_bounds)


def _check_independent(problem: Problem, basis: Basis, bounds: Bounds) -> None:
    """Leaving out a dependent term fixes it at zero, which would change what the bounds of its fellows allow."""
    for term, relation in basis.relations.items():
        fellows = [problem.names[other] for other in np.flatnonzero(relation) if other]
        if fellows and bounds.keys() & {problem.names[term], *fellows}:
            raise Invalid(
                "collinear_term",
                f"{quoted(problem.names[term])} is a linear function of {listed(fellows)}, so bounds on them "
                "have no single answer. Leave one of them out.",
            )
