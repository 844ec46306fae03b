"""Runs a solver on prepared rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from service.errors import Invalid
from service.evaluation.splits import Split
from service.model.estimators.absorbed import AbsorbedLinear
from service.model.estimators.linear import Linear
from service.model.estimators.neighbours import NearestNeighbours
from service.model.estimators.row_estimator import RowEstimator
from service.numerics.neighbours import Neighbours
from service.numerics.problem import Problem
from service.numerics.solvers.additive import solve_with_smooths
from service.numerics.solvers.base import Solution, Solver
from service.rows.passes import Passes
from service.rows.selection import Filter
from service.tabular.table import Table
from service.training.methods.regression.preparation import Prepared, prepare
from service.training.methods.regression.separation import with_levels_named
from service.training.resolve import Plan


@dataclass(frozen=True)
class Solved:
    """A solver's solution, with all that went into it."""

    solver: Solver[Any]
    options: Any
    prepared: Prepared
    problem: Problem
    solution: Solution

    @staticmethod
    def by(solver: Solver[Any], options: Any, prepared: Prepared, problem: Problem) -> "Solved":
        encoder = prepared.encoder
        plainly_there = encoder.is_direct and any(f.levels or f.minimum or f.maximum for f in encoder.schema.features)
        if not (problem.intercept or plainly_there or problem.moments.squares[1:-1].any()):
            raise Invalid("no_features", "Every feature is zero in every row, and there is no intercept to fit.")
        try:
            if problem.splines:
                solution = solve_with_smooths(problem, options, solver.family(options))
            else:
                solution = solver.solve(problem, options)
        except Invalid as error:
            if (
                error.code in ("separation", "not_converged")
                and not problem.splines
                and (family := solver.family(options))
            ):
                raise with_levels_named(error, prepared.data, family) from None
            raise
        if not isinstance(solution.estimator, Neighbours) and not np.isfinite(solution.estimator).all():
            raise Invalid("out_of_range", "The fit overflowed. Change the units of the features or the weights.")
        return Solved(solver, options, prepared, problem, solution)

    @cached_property
    def estimator(self) -> RowEstimator:
        """An estimator that is enough to predict with. Assembly adds what intervals and explanations need."""
        found = self.solution.estimator
        if isinstance(found, Neighbours):
            return NearestNeighbours(found)
        if self.solution.absorbed:
            return AbsorbedLinear(found, np.zeros(0), effects=self.solution.absorbed.effects)
        return Linear(found, np.zeros(0), family=self.solution.family, limits=self.solution.limits)


def solve(
    plan: Plan, table: Table, passes: Passes, filters: Sequence[Filter] = (), split: Split | None = None
) -> Solved:
    prepared = prepare(plan, table, passes, filters, split)
    return Solved.by(plan.solver, plan.options, prepared, prepared.problem(plan.request.standardize))
