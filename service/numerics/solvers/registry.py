"""Every solver, by name."""

from typing import Any

from service.numerics.solvers import gradient_descent, least_squares
from service.numerics.solvers.base import Solver

_ALL: list[Solver[Any]] = [
    least_squares.AUTO,
    least_squares.NORMAL_EQUATION,
    least_squares.QR,
    least_squares.SVD,
    gradient_descent.GRADIENT_DESCENT,
]

SOLVERS = {solver.name: solver for solver in _ALL}
