"""Total least squares: the plane with the least perpendicular distances to the rows."""

from dataclasses import dataclass

import numpy as np
import scipy

from service.errors import Invalid, Notice, listed, quoted
from service.numerics.arrays import Array, conjugate
from service.numerics.problem import Problem
from service.numerics.solvers.base import Solution, Solver, option

# The answer's relative error is about 1e-16 over the gap between the two best directions.
_LEAST_GAP = 1e-9


@dataclass(frozen=True)
class Options:
    error_scales: dict[str, float] | None = option(
        None, "The standard deviation of the errors in each feature and the target; 1 where not given."
    )
    exact: list[str] | None = option(None, "Columns that have no error. Categories never have any.")

    def __post_init__(self) -> None:
        if not all(scale == 0 or 1e-100 < scale < 1e100 for scale in (self.error_scales or {}).values()):
            raise ValueError("each of error_scales must be 0, or a positive number between 1e-100 and 1e100")


def _solve(problem: Problem, options: Options) -> Solution:
    """With u = Rβ, the objective is (‖u − Qᴴy‖² + rss) / (‖Mu‖² + s²), for M = SR⁻¹ and the error scales S and s.

    Working with R⁻¹ needs only a largest singular value, which keeps its digits whatever the units.
    """
    scales, basis = _error_scales(problem, options), problem.basis
    noise = scales[basis.kept, None] * basis.inverse
    rss = basis.summary.rss(basis.spread(basis.inverse @ basis.projection))
    whole = np.zeros((len(noise) + 1,) * 2, noise.dtype)
    whole[:-1, :-1], whole[:-1, -1], whole[-1, -1] = noise * np.sqrt(rss), -noise @ basis.projection, scales[-1]
    largest = np.linalg.norm(whole, 2)
    shrunk = noise * (np.sqrt(rss) / largest) if largest else None
    if shrunk is None or 1 - np.linalg.norm(shrunk, 2) ** 2 < _LEAST_GAP:
        raise Invalid(
            "no_unique_solution",
            "Total least squares has no unique solution here: several planes are equally near the rows, or the "
            f"nearest is parallel to the axis of {quoted(problem.target)}. Give `error_scales` that fit the "
            "columns' units, mark columns `exact`, or use the solver auto.",
        )
    stretched = np.linalg.solve(np.eye(len(noise)) - conjugate(shrunk).T @ shrunk, basis.projection)
    coefficients = basis.spread(scipy.linalg.solve_triangular(basis.triangle, stretched))
    notices = []
    is_linear = np.count_nonzero(problem.linear_terms, axis=1) == 1
    is_linear &= problem.linear_terms.max(axis=1) == np.arange(problem.width)
    if scales[basis.kept[~is_linear[basis.kept]]].any():
        message = "Each power or product of a noisy feature counts as a column with errors of its own."
        notices.append(Notice("noisy_products", message))
    return Solution(coefficients, basis=basis, notices=notices)


def _error_scales(problem: Problem, options: Options) -> Array:
    """The size of the errors in each term and, last, in the target."""
    names = [*problem.names, problem.target]
    places = {name.strip().casefold(): at for at, name in enumerate(names)} | {n: at for at, n in enumerate(names)}
    given = {}
    for name, scale in ((options.error_scales or {}) | dict.fromkeys(options.exact or [], 0.0)).items():
        place = places.get(name, places.get(name.strip().casefold()))
        if place:
            given[place] = scale
        elif scale or not any(term.startswith(f"{name}=") for term in names):
            detail = f"`error_scales` or `exact` names {quoted(name)}, which is not among {listed(names[1:])}."
            raise Invalid("invalid_option", detail)
    # A term is exact where every numeric feature in it is, as the constant and a category's levels are.
    scales = [float(any(given.get(term, 1) for term in terms if term)) for terms in problem.linear_terms.tolist()] + [
        1.0
    ]
    result = np.array([given.get(place, scale) for place, scale in enumerate(scales)], float)
    if not result.any():
        raise Invalid("invalid_option", "Every column is marked exact. Leave at least one with errors.")
    return result


TOTAL_LEAST_SQUARES = Solver(
    "total_least_squares",
    "For features that are measured with noise too, which flattens the slopes of least squares.",
    Options,
    _solve,
    any_basis=lambda _: False,
    takes_complex=True,
    update="merge",
)
