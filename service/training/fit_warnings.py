"""What a user should know about a fit."""

from collections.abc import Iterator

import numpy as np

from service.errors import Notice, listed, quoted
from service.model.report import Metrics
from service.numerics.solvers.base import Solution
from service.training.preparation import Prepared

_ILL_CONDITIONED = 1e7


def about_rows(prepared: Prepared) -> Iterator[Notice]:
    selection, skipped = prepared.data.selection, prepared.skipped
    if skipped.missing:
        bindings = [
            *selection.features,
            selection.target,
            *([selection.weights] if selection.weights else []),
        ]
        sparse = listed(binding.column for binding in bindings if binding.gaps and binding.feature.fill is None)
        yield Notice("rows_dropped", f"{_rows(skipped.missing)} left out for a missing value in {sparse}.")
    if skipped.weightless:
        yield Notice("zero_weights", f"{_rows(skipped.weightless)} left out for a weight of zero.")
    for entry in prepared.dropped:
        yield Notice(
            "correlated_feature",
            f"{quoted(entry.feature)} was dropped: its correlation with {quoted(entry.beside)} "
            f"is {entry.correlation:.4g}.",
        )


def about_fit(prepared: Prepared, solution: Solution, train: Metrics) -> Iterator[Notice]:
    encoder, basis = prepared.data.encoder, solution.basis
    for feature in encoder.features:
        constant = len(feature.levels) == 1 or (feature.minimum is not None and feature.minimum == feature.maximum)
        if constant and encoder.intercept and (feature.levels or basis is None):
            yield Notice("constant_term", f"{quoted(feature.name)} is constant, so it explains nothing.")
    for term, relation in (basis.relations if basis else {}).items():
        name = quoted(encoder.names[term])
        if others := [encoder.names[other + 1] for other in np.flatnonzero(relation[1:])]:
            yield Notice("collinear_term", f"{name} has no estimate: it is a linear function of {listed(others)}.")
        else:
            yield Notice("constant_term", f"{name} has no estimate: it is constant in the training rows.")
    if basis and basis.condition > _ILL_CONDITIONED:
        yield Notice(
            "ill_conditioned",
            f"The terms are nearly dependent (condition number {basis.condition:.2g}), so a tiny change in the "
            "data would move the coefficients far. Drop a feature, lower the degree, or use ridge.",
        )
    if train.df_residual == 0:
        yield Notice(
            "no_residual_freedom",
            "There are no more rows than terms, so the fit passes through every row and says nothing of its "
            "own accuracy. Add rows, or use ridge.",
        )
    if train.r2 is None and train.rss is not None:
        yield Notice("constant_target", f"The target {quoted(prepared.target.name)} is constant: R² is undefined.")


def _rows(count: int) -> str:
    return "1 row was" if count == 1 else f"{count:,} rows were"
