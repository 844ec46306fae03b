"""Every solver, by name."""

from typing import Any

from service.numerics.solvers import (
    additive,
    elastic_net,
    glm,
    gradient_descent,
    knn,
    least_squares,
    lms,
    logistic,
    quantile,
    ridge,
    robust,
    total_least_squares,
)
from service.numerics.solvers.base import Solver

_ALL: list[Solver[Any]] = [
    least_squares.AUTO,
    least_squares.NORMAL_EQUATION,
    least_squares.QR,
    least_squares.SVD,
    gradient_descent.GRADIENT_DESCENT,
    lms.LMS,
    total_least_squares.TOTAL_LEAST_SQUARES,
    ridge.RIDGE,
    elastic_net.LASSO,
    elastic_net.ELASTIC_NET,
    robust.HUBER,
    robust.BISQUARE,
    quantile.QUANTILE,
    glm.POISSON,
    glm.NEGATIVE_BINOMIAL,
    glm.GAMMA,
    glm.TWEEDIE,
    logistic.LOGISTIC,
    glm.BINOMIAL,
    additive.ADDITIVE,
    knn.KNN,
]

SOLVERS = {solver.name: solver for solver in _ALL}
