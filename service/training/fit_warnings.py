"""What a user should know about a fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from service.errors import Notice, listed, quoted
from service.model.report import Metrics
from service.numerics.solvers.base import Solution
from service.training.preparation import Prepared
from service.training.selection import Selection, Skipped
from service.training.solved import Solved

_ILL_CONDITIONED = 1e7


def about_skipped(selection: Selection, skipped: Skipped, gappy_keys: Sequence[str] = ()) -> Iterator[Notice]:
    if skipped.missing:
        features = () if selection.missing == "impute" else selection.features
        names = [b.column for b in (*features, selection.target, selection.weights) if b and b.gaps]
        sparse = listed(dict.fromkeys([*names, *(key.column for key in selection.keys.every if key.gaps), *gappy_keys]))
        yield Notice("rows_dropped", f"{_count_rows(skipped.missing)} left out for a missing value in {sparse}.")
    if skipped.weightless:
        yield Notice("zero_weights", f"{_count_rows(skipped.weightless)} left out for a weight of zero.")


def about_rows(prepared: Prepared) -> Iterator[Notice]:
    yield from about_skipped(prepared.data.selection, prepared.skipped)
    for entry in prepared.dropped:
        yield Notice(
            "correlated_feature",
            f"{quoted(entry.feature)} was dropped: its correlation with {quoted(entry.beside)} "
            f"is {entry.correlation:.4g}.",
        )


def about_fit(prepared: Prepared, solution: Solution, train: Metrics) -> Iterator[Notice]:
    encoder, basis = prepared.encoder, solution.basis
    for feature in encoder.schema.features:
        constant = len(feature.levels) == 1 or (feature.minimum is not None and feature.minimum == feature.maximum)
        if constant and encoder.spec.intercept and (feature.levels or basis is None):
            yield Notice("constant_term", f"{quoted(feature.name)} is constant, so it explains nothing.")
    for term, relation in (basis.relations if basis else {}).items():
        if term in solution.explained:
            continue
        name = quoted(encoder.spec.names[term])
        if others := [encoder.spec.names[other + 1] for other in np.flatnonzero(relation[1:])]:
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


def is_exact(solved: Solved, train: Metrics, df_residual: float) -> bool:
    """Whether the residuals are only rounding, so that no test on them means anything."""
    target = solved.prepared.target
    if train.rmse is None or train.r2 is None or df_residual <= 0 or not solved.solution.least_squares:
        return False
    size = (
        max(abs(target.minimum or 0), abs(target.maximum or 0)) if solved.prepared.encoder.spec.is_plain_target else 1
    )
    return train.r2 > 1 - 1e-12 and (train.r2 >= 1 or train.rmse <= 1e-14 * size)


def about_leak(solved: Solved) -> Iterator[Notice]:
    """An exact fit is suspect where a few of the features make it, or where they simply add up to the target."""
    problem, encoder, coefficients = solved.problem, solved.prepared.encoder, solved.solution.estimator
    assert isinstance(coefficients, np.ndarray)
    deviations = problem.moments.deviations
    matters = np.abs(coefficients) * deviations[:-1] > 1e-8 * deviations[-1]
    sources = (
        encoder.spec.sources[factor.variable] for at in np.flatnonzero(matters) for factor in encoder.spec.terms[at]
    )
    names = list(dict.fromkeys(name for made_from in sources for name in made_from))
    is_sum = (
        np.allclose(np.abs(coefficients[matters]), 1)
        and abs(problem.offsets[:-1] @ coefficients - coefficients[0] - problem.offsets[-1]) < 1e-8 * deviations[-1]
    )
    if names and (len(names) < len(encoder.schema.features) or is_sum):
        yield Notice(
            "target_leak",
            f"The target {quoted(solved.prepared.target.name)} is exactly a function of {listed(names)}. If that "
            "is only known once the target is, leave it out with `exclude`.",
        )


def about_order(solved: Solved, train: Metrics | None) -> Iterator[Notice]:
    """Of rows in date order, whose errors follow their neighbours'. The first block is evidence enough."""
    data, errors = solved.prepared.data, solved.solution.uncertainty
    dates = [column.name for column in data.table.info.columns if column.type == "datetime" and not column.problem]
    if not (dates and errors and errors.per_sigma and train and train.f_statistic is not None):
        return
    block = next(data.blocks())
    residuals = block.y - solved.estimator.predict(block.encoded, repeatable=False)
    residuals = residuals if block.weights is None else residuals * np.sqrt(block.weights)
    for name, days in zip(dates, block.partition.read(dates), strict=True):
        days = days[block.positions - block.partition.first_row]
        # Several series side by side repeat their dates, and keep the order that they came in.
        ordered = residuals[days.argsort()] if len(np.unique(days)) == len(days) else residuals
        correlation = ordered[1:] @ ordered[:-1] / (ordered @ ordered)
        if correlation > max(0.3, 4 / np.sqrt(len(ordered))):
            yield Notice(
                "autocorrelated_errors",
                f"Each row's error follows the one before (correlation {correlation:.2f}), so the standard errors "
                f"are too small and intervals will not hold later. To forecast, set `time` to {quoted(name)}.",
            )
            return


def _count_rows(count: int) -> str:
    return "1 row was" if count == 1 else f"{count:,} rows were"
