"""Turns a solver's solution and its training scores into a model with its report."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from service.errors import Invalid
from service.features.expansion import Expansion
from service.features.feature import complex_text
from service.model.fitted import FittedModel, Linear, Memory
from service.model.report import Coefficient, LossHistory, Metrics, ModelMetrics, Report
from service.numerics import inference
from service.numerics.arrays import Array
from service.numerics.metrics import ClassScores, Errors
from service.numerics.neighbours import Neighbours
from service.numerics.problem import Problem
from service.numerics.solvers.base import Solution, Solver
from service.training import fit_warnings
from service.training.evaluate import Scores, finite, summarise
from service.training.preparation import Prepared


@dataclass(frozen=True)
class Solved:
    solver: Solver[Any]
    options: Any
    prepared: Prepared
    problem: Problem
    solution: Solution

    @staticmethod
    def by(solver: Solver[Any], options: Any, prepared: Prepared, problem: Problem) -> "Solved":
        plainly_there = any(f.levels or f.minimum or f.maximum for f in prepared.data.encoder.features)
        if not (problem.intercept or plainly_there or problem.moments.squares[1:-1].any()):
            raise Invalid("no_features", "Every feature is zero in every row, and there is no intercept to fit.")
        solution = solver.solve(problem, options)
        if not isinstance(solution.estimator, Neighbours) and not np.isfinite(solution.estimator).all():
            raise Invalid("out_of_range", "The fit overflowed. Change the units of the features or the weights.")
        return Solved(solver, options, prepared, problem, solution)


def assemble(solved: Solved, train: Metrics, scores: Scores | None, count: float) -> FittedModel:
    """`count` is the rows that degrees of freedom go by; `scores` is None where nothing can be measured."""
    prepared, solution = solved.prepared, solved.solution
    encoder, target = prepared.data.encoder, prepared.target
    rank = len(solution.basis.kept if solution.basis else solved.problem.terms)
    if solution.least_squares and isinstance(scores, Errors):
        train = _with_least_squares(train, scores, solved, rank, count)
    elif isinstance(scores, ClassScores) and solution.basis:
        train = _with_likelihood(train, scores, rank * (len(target.levels) - 1))
    elif solution.sigma is not None:
        train = train.model_copy(update={"sigma": solution.sigma})
    history = solution.history
    report = Report(
        solver=solution.route or solved.solver.name,
        task="classification" if target.levels else "regression",
        target=target.name,
        features=[feature.name for feature in encoder.features],
        classes=list(target.levels) or None,
        options=asdict(solved.options) | solution.chosen,
        coefficients=[],
        metrics=ModelMetrics(train=train),
        fitted_on="all_rows",
        rows_dropped=prepared.skipped.missing,
        dropped_features=list(prepared.dropped),
        imputed={feature.name: feature.show(feature.fill) for feature in encoder.features if feature.fill is not None},
        iterations=solution.iterations,
        loss_history=history and LossHistory(iterations=history.iterations.tolist(), loss=history.loss.tolist()),
        warnings=[
            *fit_warnings.about_rows(prepared),
            *fit_warnings.about_fit(prepared, solution, train),
            *solution.notices,
        ],
    )
    model = FittedModel(report, encoder, target, memory=_memory(solved, scores))
    if isinstance(solution.estimator, Neighbours):
        return replace(model, neighbours=solution.estimator)
    return _with_coefficients(model, solved, solution.estimator, train.sigma, count - rank)


def training_metrics(solved: Solved, scores: Scores) -> Metrics:
    return summarise(scores, solved.prepared.target.levels, solved.problem.intercept)


def _with_least_squares(train: Metrics, scores: Errors, solved: Solved, rank: int, count: float) -> Metrics:
    intercept, rss, df = solved.problem.intercept, scores.squares, count - rank
    figures: dict[str, float | None] = {"df_residual": float(max(df, 0))}
    if df > 0:
        figures["sigma"] = math.sqrt(rss / df)
        if train.r2 is not None:
            figures["adjusted_r2"] = 1 - (1 - train.r2) * (count - intercept) / df
    errors = solved.solution.uncertainty
    if df > 0 and train.r2 is not None and train.r2 < 1 and rss > 0 and not solved.problem.is_complex:
        if rank > intercept and errors and errors.per_sigma:
            statistic, p_value = inference.f_test(scores.total(intercept) - rss, rss, rank - intercept, df)
            figures |= {"f_statistic": finite(statistic), "f_p_value": finite(p_value)}
        deviance = inference.gaussian_deviance(rss, scores.rows, scores.log_weights)
        figures["aic"] = finite(deviance + 2 * (rank + 1))
        figures["bic"] = finite(deviance + math.log(scores.rows) * (rank + 1))
    return train.model_copy(update=figures)


def _with_likelihood(train: Metrics, scores: ClassScores, parameters: int) -> Metrics:
    deviance, rows = 2 * scores.neg_log_likelihood, scores.rows
    figures = {"aic": deviance + 2 * parameters, "bic": deviance + math.log(rows) * parameters}
    return train.model_copy(update=figures | {"df_residual": float(max(rows - parameters, 0))})


def _memory(solved: Solved, scores: Scores | None) -> Memory | None:
    solution = solved.solution
    if solved.solver.update == "resume":
        return Memory(state=solution.state)
    if solved.solver.update is None or solved.problem.wide or not isinstance(scores, Errors):
        return None
    rss = scores.squares if solution.least_squares else None
    summary = solution.basis.lasting_summary(rss) if solution.basis else solved.problem.summary
    return Memory(summary, finite(scores.log_weights))


def _with_coefficients(
    model: FittedModel, solved: Solved, rule: Array, sigma: float | None, df_residual: float
) -> FittedModel:
    solution, errors = solved.solution, solved.solution.uncertainty
    root = errors.root if errors else None
    if errors and errors.per_sigma:
        root = None if sigma is None else errors.root * sigma
    tested = root is not None and errors is not None and errors.distribution is not None
    df = df_residual if errors and errors.distribution == "t" else None
    linear = Linear(rule, solved.problem.moments.means[:-1], root if tested else None, df, sigma)

    dependent = solution.basis.relations if solution.basis else {}
    expansion = Expansion(model.encoder, dependent)
    std_errors = None if root is None else np.linalg.norm(expansion.apply(root), axis=1)
    labels = model.classes if rule.ndim == 2 else (None,)
    for label, coefficients in zip(labels, np.atleast_2d(rule), strict=True):
        estimates = expansion.estimates(coefficients, solution.low, model.target.centre)
        columns = _inference_columns(estimates, std_errors, tested, df)
        model.report.coefficients += [
            Coefficient(term=model.encoder.names[term], label=label, estimate=None)
            if term in dependent
            else Coefficient(term=model.encoder.names[term], label=label, **{k: v[term] for k, v in columns.items()})
            for term in solved.problem.terms.tolist()
        ]

    def own_units(steps: Array) -> Array:
        expanded = expansion.apply(steps.T).T
        expanded[:, 0] += model.target.centre
        return expanded

    history, path = solution.history, solution.path
    if history and history.coefficients is not None:
        history = replace(history, coefficients=own_units(history.coefficients))
    if path:
        path = replace(path, coefficients=own_units(path.coefficients))
    return replace(model, linear=linear, history=history, path=path)


def _inference_columns(
    estimates: Array, std_errors: Array | None, tested: bool, df: float | None
) -> dict[str, list[Any]]:
    figures = {} if std_errors is None else {"std_error": std_errors}
    if estimates.dtype.kind == "c":
        shown: list[Any] = [complex_text(value) for value in estimates.tolist()]
    else:
        shown = estimates.tolist()
        if std_errors is not None:
            figures["statistic"] = estimates / np.where(std_errors > 0, std_errors, np.nan)
        if std_errors is not None and tested:
            margins = inference.critical_value(0.95, df) * std_errors
            p_values = inference.p_values(figures["statistic"], df)
            figures |= {"p_value": p_values, "lower": estimates - margins, "upper": estimates + margins}
    return {"estimate": shown} | {name: list(map(finite, values.tolist())) for name, values in figures.items()}
