"""Turns a solver's solution and its training scores into a model with its report."""

import math
from dataclasses import asdict, replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from service.errors import Notice
from service.features.schema import complex_text
from service.features.uncentre import Uncentring
from service.model.fitted import FittedModel, UpdateState
from service.model.groups.results import nullable
from service.model.linear import Linear
from service.model.neighbours import NearestNeighbours
from service.model.report import Coefficient, LossHistory, Metrics, ModelMetrics, Report
from service.numerics import inference
from service.numerics.arrays import Array
from service.numerics.design import Block
from service.numerics.metrics import Errors
from service.numerics.solvers.base import Deviance, Solution
from service.tabular.table import Partition
from service.training import fit_warnings
from service.training.absorbed import with_absorbed_columns
from service.training.scores import Scores, finite, summarise, training_scores
from service.training.solved import Solved
from service.training.splits import Split
from service.training.support import learn_support
from service.training.update_guards import fingerprint

# Predicting every training row from its neighbours would cost far more than the fit.
_MOST_NEIGHBOUR_SEARCHES = 20_000_000


def finish(solved: Solved) -> FittedModel:
    """Scores a fit on its training rows, and makes the model."""
    estimator, data, rows = solved.estimator, solved.prepared.data, solved.prepared.rows
    share = 1.0
    if isinstance(estimator, NearestNeighbours):
        share = max(_MOST_NEIGHBOUR_SEARCHES // estimator.neighbours.points.size, 200) / rows
    if share < 1:
        data = replace(data, selection=data.selection.where(partial(_sample, share)))
    scores = training_scores(solved, data)
    if solved.solution.rss is not None and isinstance(scores, Errors):
        scores = replace(scores, squares=solved.solution.rss)
    model = assemble(solved, training_metrics(solved, scores), scores, rows)
    model = with_absorbed_columns(model, solved)
    model.report.warnings += fit_warnings.about_order(solved, model.report.metrics.train)
    if share < 1:
        message = f"The model holds all {rows:,} rows; metrics.train is from a sample of {scores.rows:,}."
        model.report.warnings.append(Notice("sampled_metrics", message))
    return model


def _sample(share: float, partition: Partition) -> Array:
    return Split(2**33).keys(partition) < share


def assemble(
    solved: Solved, train: Metrics, scores: Scores | None, count: float, parent: FittedModel | None = None
) -> FittedModel:
    """`count` is the rows that degrees of freedom go by; `scores` is None where nothing can be measured."""
    prepared, solution, encoder = solved.prepared, solved.solution, solved.prepared.encoder
    schema, target = encoder.schema, prepared.target
    rank = len(solution.basis.kept if solution.basis else solved.problem.terms) - len(solution.at_bounds)
    rank += solution.absorbed.parameters if solution.absorbed else 0
    exact = fit_warnings.is_exact(solved, train, count - rank)
    if solution.least_squares and isinstance(scores, Errors):
        train = _with_least_squares(train, scores, solved, rank, count, exact)
    elif solution.deviance:
        train = _with_likelihood(train, solution, rank * max(len(target.levels) - 1, 1))
    elif solution.sigma is not None:
        train = train.model_copy(update={"sigma": solution.sigma})
    history = solution.history
    report = Report(
        solver=solution.route or solved.solver.name,
        task="classification" if target.levels else "regression",
        target=target.name,
        features=schema.names,
        classes=list(target.levels) or None,
        options=asdict(solved.options) | solution.chosen,
        coefficients=[],
        metrics=ModelMetrics(train=train),
        fitted_on="all_rows",
        rows_dropped=prepared.skipped.missing,
        dropped_features=list(prepared.dropped),
        imputed={feature.name: feature.show(feature.fill) for feature in schema.features if feature.fill is not None},
        iterations=solution.iterations,
        loss_history=LossHistory(iterations=history.iterations.tolist(), loss=history.loss.tolist())
        if history
        else None,
        warnings=[
            *fit_warnings.about_rows(prepared),
            *fit_warnings.about_fit(prepared, solution, train),
            *(fit_warnings.about_leak(solved) if exact else ()),
            *solution.notices,
        ],
    )
    model = FittedModel(
        report,
        encoder,
        solved.estimator,
        mean_weight=_mean_weight(solved, scores, count, parent),
        update_state=_update_state(solved, scores, parent),
    )
    if not isinstance(solved.estimator, Linear):
        return model
    before = parent.estimator.support if parent and isinstance(parent.estimator, Linear) else None
    linear = replace(solved.estimator, support=learn_support(solved, before.reach if before else 0.0))
    return _with_coefficients(model, solved, linear, count - rank, exact)


def training_metrics(solved: Solved, scores: Scores) -> Metrics:
    return summarise(scores, solved.prepared.target.levels, solved.problem.intercept)


def _with_least_squares(
    train: Metrics, scores: Errors, solved: Solved, rank: int, count: float, exact: bool
) -> Metrics:
    intercept, rss, df = solved.problem.intercept, scores.squares, count - rank
    figures: dict[str, float | None] = {"df_residual": float(max(df, 0))}
    if df > 0:
        figures["sigma"] = math.sqrt(rss / df)
        if train.r2 is not None:
            figures["adjusted_r2"] = 1 - (1 - train.r2) * (count - intercept) / df
    errors, absorbed = solved.solution.uncertainty, solved.solution.absorbed
    if absorbed and absorbed.variation > 1e-16 * scores.variation:
        figures["within_r2"] = 1 - rss / absorbed.variation
    if df > 0 and train.r2 is not None and rss > 0 and not exact and not solved.problem.is_complex:
        if rank > intercept and errors and errors.per_sigma and not solved.solution.at_bounds:
            statistic, p_value = inference.f_test(scores.total(intercept) - rss, rss, rank - intercept, df)
            figures |= {"f_statistic": finite(statistic), "f_p_value": finite(p_value)}
        deviance = inference.gaussian_deviance(rss, scores.rows, scores.log_weights)
        figures["aic"] = finite(deviance + 2 * (rank + 1))
        figures["bic"] = finite(deviance + math.log(scores.rows) * (rank + 1))
    return train.model_copy(update=figures)


def _with_likelihood(train: Metrics, solution: Solution, coefficients: int) -> Metrics:
    fit = solution.deviance
    assert fit
    figures = {"deviance": finite(fit.fitted), "null_deviance": finite(fit.null), "dispersion": fit.dispersion}
    if solution.basis:
        figures["df_residual"] = float(max(train.rows - coefficients, 0))
    if fit.log_likelihood is not None:
        costs = {"aic": 2, "bic": math.log(train.rows)}
        parameters = coefficients + fit.further_parameters
        figures |= {name: finite(cost * parameters - 2 * fit.log_likelihood) for name, cost in costs.items()}
    return train.model_copy(update=figures)


def _mean_weight(solved: Solved, scores: Scores | None, count: float, parent: FittedModel | None) -> float | None:
    if solved.prepared.encoder.schema.weights is None or scores is None:
        return parent.mean_weight if parent else None
    return scores.weight / (count if parent else scores.rows)


def _update_state(solved: Solved, scores: Scores | None, parent: FittedModel | None) -> UpdateState | None:
    solution = solved.solution
    if solved.solver.update == "resume":
        state = UpdateState(state=solution.state)
    elif solved.solver.update is None or solved.problem.wide or solution.absorbed or not isinstance(scores, Errors):
        return None
    elif solved.problem.rows < solved.problem.width and "summary" not in vars(solved.problem):
        state = UpdateState(log_weights=finite(scores.log_weights), trapezoid=_trapezoid(solved))
        return replace(state, fingerprints=fingerprint(solved.prepared.data)[None])
    else:
        rss = scores.squares if solution.least_squares and not solution.at_bounds else None
        summary = solution.basis.lasting_summary(rss) if solution.basis else solved.problem.summary
        state = UpdateState(summary, finite(scores.log_weights))
    if parent:
        return state
    return replace(state, fingerprints=fingerprint(solved.prepared.data, state.summary or solved.problem.summary)[None])


def _trapezoid(solved: Solved) -> Array:
    rows = Block.joined(list(solved.prepared.data.blocks()))
    stacked = np.vstack([rows.design.matrix(), rows.y])
    return np.asarray(np.linalg.qr((stacked if rows.weights is None else stacked * np.sqrt(rows.weights)).T, "r"))


def _with_coefficients(
    model: FittedModel, solved: Solved, linear: Linear, df_residual: float, exact: bool
) -> FittedModel:
    solution, errors, names = solved.solution, solved.solution.uncertainty, model.spec.names
    sigma = model.report.metrics.train.sigma if model.report.metrics.train else None
    root = errors.root if errors else None
    if errors and errors.per_sigma:
        root = None if sigma is None else errors.root * sigma
    if df_residual <= 0 and errors and errors.distribution == "t":
        root = None
    tested = root is not None and errors is not None and errors.distribution is not None
    if deviance := solution.deviance:
        sigma = _family_sigma(solved, deviance)
    df = (errors.df or df_residual) if errors and errors.distribution == "t" else None
    linear = replace(linear, means=solved.problem.moments.means[:-1], root=root if tested else None, df=df, sigma=sigma)
    dependent = solution.basis.relations if solution.basis else {}
    uncentring = Uncentring(model.encoder, dependent)
    std_errors = None if root is None else np.linalg.norm(uncentring.apply(root), axis=1)
    labels = model.classes if linear.coefficients.ndim == 2 else (None,)
    for label, coefficients in zip(labels, np.atleast_2d(linear.coefficients), strict=True):
        columns = _inference_columns(uncentring.estimates(coefficients, solution.low), std_errors, tested, df, exact)
        entries = list(map(Coefficient, names, repeat(label), *columns))
        for term in (*dependent, *solution.at_bounds):
            entries[term] = Coefficient(names[term], label, solution.at_bounds.get(term))
        model.report.coefficients += entries[(not solved.problem.intercept) + bool(solution.absorbed) :]

    def own_units(steps: Array) -> Array:
        expanded = uncentring.apply(steps.T).T
        expanded[:, 0] += model.spec.constant
        return expanded

    history, path = solution.history, solution.path
    if history and history.coefficients is not None:
        history = replace(history, coefficients=own_units(history.coefficients))
    if path:
        path = replace(path, coefficients=own_units(path.coefficients))
    return replace(model, estimator=linear, fill_spreads=_fill_spreads(solved, linear), history=history, path=path)


def _family_sigma(solved: Solved, deviance: Deviance) -> float | None:
    """None where a new target cannot be taken to follow the family's distribution."""
    family = solved.solution.family
    if family is None or not deviance.distributed or (family.counts and solved.prepared.encoder.schema.weights):
        return None
    return math.sqrt(deviance.dispersion or 0) if family.estimates_dispersion else 1.0


def _fill_spreads(solved: Solved, linear: Linear) -> Array | None:
    encoder, problem = solved.prepared.encoder, solved.problem
    if linear.coefficients.ndim == 2 or all(feature.fill is None for feature in encoder.schema.features):
        return None
    if problem.wide:
        variances = np.abs(linear.coefficients * problem.moments.deviations[:-1]) ** 2
        return np.asarray(np.sqrt(encoder.by_feature(variances[:, None])[0]))
    effects = (encoder.by_feature(np.eye(problem.width)) > 0) * linear.coefficients[:, None]
    covariance = problem.summary.centred()[:-1, :-1] / problem.summary.weight
    spreads: Array = np.sqrt(np.abs((effects.conj() * (covariance @ effects)).sum(axis=0)))
    return spreads


def _inference_columns(
    estimates: Array, std_errors: Array | None, tested: bool, df: float | None, exact: bool
) -> list[list[Any]]:
    """As many of a `Coefficient`'s figures as there are, in its order."""
    is_complex = estimates.dtype.kind == "c"
    figures = [] if std_errors is None else [std_errors]
    if std_errors is not None and not is_complex:
        # In an exact fit these would be ratios of rounding errors.
        statistics = estimates / np.where((std_errors > 0) & (not exact), std_errors, np.nan)
        figures.append(statistics)
        if tested:
            margins = inference.critical_value(0.95, df) * std_errors
            figures += [inference.p_values(statistics, df), estimates - margins, estimates + margins]
    shown = list(map(complex_text, estimates.tolist())) if is_complex else estimates.tolist()
    return [shown, *(nullable(np.array(figures)) if figures else ())]
