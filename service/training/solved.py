"""Runs a solver on prepared rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from service.errors import Invalid
from service.model.absorbed import AbsorbedLinear
from service.model.estimator import Estimator
from service.model.linear import Linear
from service.model.neighbours import NearestNeighbours
from service.numerics.neighbours import Neighbours
from service.numerics.problem import Problem
from service.numerics.solvers.base import Solution, Solver
from service.tabular.table import Table
from service.training.passes import Passes
from service.training.preparation import Prepared, prepare
from service.training.resolve import Plan
from service.training.rows import EncodedRows
from service.training.selection import Filter
from service.training.separation import with_levels_named
from service.training.splits import Split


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
            solution = solver.solve(problem, options)
        except Invalid as error:
            if error.code in ("separation", "not_converged") and (family := solver.family(options)):
                raise with_levels_named(error, prepared.data, family) from None
            raise
        if not isinstance(solution.estimator, Neighbours) and not np.isfinite(solution.estimator).all():
            raise Invalid("out_of_range", "The fit overflowed. Change the units of the features or the weights.")
        return Solved(solver, options, prepared, problem, solution)

    @cached_property
    def estimator(self) -> Estimator:
        """Enough to predict with. Assembly adds what intervals and explanations need."""
        found = self.solution.estimator
        if isinstance(found, Neighbours):
            return NearestNeighbours(found)
        if self.solution.absorbed:
            return AbsorbedLinear(found, np.zeros(0), effects=self.solution.absorbed.effects)
        return Linear(found, np.zeros(0), family=self.solution.family)

    def held_out(self, testing: Filter) -> EncodedRows:
        """Other rows of the same table, less those with a level that training lacked."""
        data, absorbed = self.prepared.data, self.solution.absorbed
        known = partial(data.selection.keys.determined, absorbed.effects) if absorbed else None
        return replace(data, selection=replace(data.selection, filters=(testing,), known=known).lenient())


def solve(
    plan: Plan, table: Table, passes: Passes, filters: Sequence[Filter] = (), split: Split | None = None
) -> Solved:
    prepared = prepare(plan, table, passes, filters, split)
    return Solved.by(plan.solver, plan.options, prepared, prepared.problem(plan.request.standardize))
