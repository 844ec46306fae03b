"""Turns a solver's solution into a `Fit`: its training scores, its inference and its warnings."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from service.errors import Notice, listed, quoted
from service.evaluation.scores import Scores
from service.evaluation.splits import Split
from service.features.uncentre import Uncentring
from service.model.estimators.linear import Linear
from service.model.estimators.neighbours import NearestNeighbours
from service.model.estimators.row_estimator import fill_spreads
from service.model.fitted import FittedModel
from service.model.results import CoefficientTable, GroupWarning, MetricColumns, Results
from service.numerics.arrays import Array
from service.numerics.solvers.base import Deviance
from service.tabular.table import Partition
from service.training.fit_warnings import (
    about_constants,
    about_leaks,
    about_metrics,
    about_skipped,
    about_smooth_leaks,
    about_total,
    of_one_fit,
)
from service.training.inference import coefficient_figures, exact_fits, information_criteria, least_squares_metrics
from service.training.methods.base import Fit
from service.training.methods.regression.absorbed import with_absorbed_columns
from service.training.methods.regression.smooths import described, ranked, with_intervals
from service.training.methods.regression.solved import Solved
from service.training.methods.regression.support import learn_support
from service.training.methods.regression.training_scores import learn_noise, training_scores
from service.training.methods.regression.update_state import update_state

# Predicting every training row from its neighbours would cost far more than the fit.
_MOST_NEIGHBOUR_SEARCHES = 20_000_000
# Past this, a change in the data's seventh digit can turn a coefficient's sign.
_ILL_CONDITIONED = 1e7


def finish(solved: Solved) -> Fit:
    """Scores a solution on its training rows, and makes the fit."""
    estimator, data, rows = solved.estimator, solved.prepared.data, solved.prepared.rows
    share = 1.0
    if isinstance(estimator, NearestNeighbours):
        share = max(_MOST_NEIGHBOUR_SEARCHES // estimator.neighbours.points.size, 200) / rows
    if share < 1:
        data = replace(data, selection=data.selection.where(partial(_sample, share)))
    scores = training_scores(solved, data)
    if solved.solution.rss is not None:
        scores = replace(scores, sums=scores.sums | {"squares": np.array([solved.solution.rss])})
    fit = with_absorbed_columns(fit_of(solved, scores, rows), solved)
    message = f"The model holds all {rows:,} rows; metrics.train is from a sample of {scores.rows:,}."
    return fit.warned(of_one_fit([Notice("sampled_metrics", message)])) if share < 1 else fit


def fit_of(solved: Solved, scores: Scores, count: float, parent: FittedModel | None = None) -> Fit:
    """The fit, whose degrees of freedom go by `count` rows. In an update, the `scores` may have only the rows."""
    prepared, solution, encoder = solved.prepared, solved.solution, solved.prepared.encoder
    rank: float = len(solution.basis.kept if solution.basis else solved.problem.terms) - len(solution.at_bounds)
    rank += solution.absorbed.parameters if solution.absorbed else 0
    rank = solution.smooths.freedom if solution.smooths else rank
    columns, exact = _metrics(solved, scores, count, rank)
    train = scores.metrics(prepared.target.levels, encoder.spec.intercept, columns)
    assert train
    fit = Fit(
        encoder,
        solved.estimator,
        Results(CoefficientTable.of([]), {"train": columns}),
        train,
        solution.route or solved.solver.name,
        asdict(solved.options) | solution.chosen,
        loss=solution.loss,
        notices=list(about_skipped(prepared.data.selection, prepared.skipped)),
        rows_dropped=prepared.skipped.missing,
        dropped_features=prepared.dropped,
        iterations=solution.iterations,
        mean_weight=_mean_weight(solved, scores, count, parent),
        update_state=update_state(solved, scores, parent),
        history=solution.history,
    )
    warnings = [*_about_terms(solved), *about_metrics(prepared.target.name, columns)]
    warnings += about_total(scores.excess) if solved.estimator.family else ()
    if isinstance(solved.estimator, Linear):
        before = parent.estimator.support if parent and isinstance(parent.estimator, Linear) else None
        linear = replace(solved.estimator, support=learn_support(solved, before.reach if before else 0.0))
        linear = replace(linear, noise=learn_noise(solved, count, rank, parent))
        fit, intercept = _with_coefficients(fit, solved, linear, count - rank, exact)
        if solution.smooths:
            assert isinstance(fit.estimator, Linear)
            fit = with_intervals(fit, fit.estimator, solution.smooths, solved.solver.searches)
            warnings += about_smooth_leaks(encoder, columns, fit.importance)
        elif exact.any():
            deviations = solved.problem.moments.deviations[1:, None]
            warnings += about_leaks(encoder, exact, linear.coefficients[1:, None], intercept, deviations)
    return fit.warned(warnings + of_one_fit(solution.notices))


def _sample(share: float, partition: Partition) -> Array:
    return Split(2**33).keys(partition) < share


def _metrics(solved: Solved, scores: Scores, count: float, rank: float) -> tuple[MetricColumns, Array]:
    """The training metrics, and whether the fit is exact."""
    solution, spec, target = solved.solution, solved.prepared.encoder.spec, solved.prepared.target
    columns, exact, errors = scores.columns(spec.intercept), np.zeros(1, bool), solution.uncertainty
    figures: dict[str, float | None] = {}
    if solution.least_squares and "rss" in columns:
        ranges = np.array([[target.minimum or 0], [target.maximum or 0]])
        exact = exact_fits(columns, np.array([count - rank]), ranges, spec)
        classical = bool(errors and errors.per_sigma and not (solution.at_bounds or solution.smooths))
        untested = exact | solved.problem.is_complex
        columns |= least_squares_metrics(
            scores, np.array([count], float), np.array([rank]), spec.intercept, untested, classical
        )
        if solution.absorbed and solution.absorbed.variation > 1e-16 * scores.variation[0]:
            columns["within_r2"] = 1 - columns["rss"] / solution.absorbed.variation
    elif fit := solution.deviance:
        coefficients = rank * max(len(target.levels) - 1, 1)
        figures = {"deviance": fit.fitted, "null_deviance": fit.null, "dispersion": fit.dispersion}
        figures["df_residual"] = max(scores.rows - coefficients, 0) if solution.basis or solution.smooths else None
        if fit.log_likelihood is not None:
            columns |= information_criteria(
                -2 * fit.log_likelihood, coefficients + fit.further_parameters, columns["rows"]
            )
    else:
        figures["sigma"] = solution.sigma
    return columns | {name: np.array([value], float) for name, value in figures.items()}, exact


def _about_terms(solved: Solved) -> Iterator[GroupWarning]:
    encoder, basis, notices = solved.prepared.encoder, solved.solution.basis, []
    for entry in solved.prepared.dropped:
        beside = f"its correlation with {quoted(entry.beside)} is {entry.correlation:.4g}"
        notices.append(Notice("correlated_feature", f"{quoted(entry.feature)} was dropped: {beside}."))
    constant = np.zeros((encoder.width, 1), bool)
    for term, relation in (basis.relations if basis else {}).items():
        others = [encoder.spec.names[other + 1] for other in np.flatnonzero(relation[1:])]
        constant[term] = not others and term not in solved.solution.explained
        if others and term not in solved.solution.explained:
            message = (
                f"{quoted(encoder.spec.names[term])} has no estimate: it is a linear function of {listed(others)}."
            )
            notices.append(Notice("collinear_term", message))
    if basis and basis.condition > _ILL_CONDITIONED:
        message = (
            f"The terms are nearly dependent (condition number {basis.condition:.2g}), so a tiny change in the "
            "data would move the coefficients far. Drop a feature, lower the degree, or use ridge."
        )
        notices.append(Notice("ill_conditioned", message))
    first = (not encoder.spec.intercept) + bool(solved.solution.absorbed)
    if (errors := solved.solution.uncertainty) and (
        names := listed(encoder.spec.names[at] for at in errors.untested if at >= first)
    ):
        message = (
            f"One cluster holds most of what is known of {names}, so the standard error is far too small, and there "
            "is no test. Compare that cluster with the others, as by giving each of them the treatment in turn."
        )
        notices.append(Notice("few_clusters", message))
    # Where dependent terms are left out, a constant number shows as such a term.
    fixed = [
        len(f.levels) == 1 or (basis is None and f.minimum is not None and f.minimum == f.maximum)
        for f in encoder.schema.features
    ]
    yield from about_constants(encoder, np.array(fixed, bool)[:, None], constant)
    yield from of_one_fit(notices)


def _mean_weight(solved: Solved, scores: Scores, count: float, parent: FittedModel | None) -> float | None:
    if solved.prepared.encoder.schema.weights is None or not scores.weight.any():
        return parent.mean_weight if parent else None
    return float(scores.weight[0] / (count if parent else scores.rows))


def _with_coefficients(fit: Fit, solved: Solved, linear: Linear, df_residual: float, exact: Array) -> tuple[Fit, Array]:
    """The fit with its covariance and its coefficients in the data's own units; and its intercept in those."""
    solution, errors, spec = solved.solution, solved.solution.uncertainty, fit.encoder.spec
    sigma, root = fit.train.sigma if fit.train else None, errors.root if errors else None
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
    uncentring = Uncentring(fit.encoder, dependent)
    # Each class takes the place of a group.
    estimates = np.array([uncentring.estimates(each, solution.low) for each in np.atleast_2d(linear.coefficients)]).T
    std_errors = None if root is None else np.linalg.norm(uncentring.apply(root), axis=1)[:, None]
    figures = coefficient_figures(estimates, std_errors, np.array([df or np.inf]) if tested else None, exact)
    figures[2:, list(errors.untested if errors else ())] = np.nan
    for term in (*dependent, *solution.at_bounds):
        figures[1:, term], figures[0, term] = np.nan, solution.at_bounds.get(term, np.nan)
    first = (not spec.intercept) + bool(solution.absorbed)
    labels = solved.prepared.target.levels if linear.coefficients.ndim == 2 else (None,)
    shown = spec.plain_terms[first:]
    names = tuple((spec.names[term], label) for label in labels for term in shown.tolist())
    table = CoefficientTable.listing(names, figures[:, shown].transpose(0, 2, 1).reshape(len(figures), -1, 1))

    def own_units(steps: Array) -> Array:
        expanded = uncentring.apply(steps.T).T
        expanded[:, 0] += spec.constant
        return expanded

    history, path = solution.history, solution.path
    if history and history.coefficients is not None:
        history = replace(history, coefficients=own_units(history.coefficients))
    if path:
        path = replace(path, coefficients=own_units(path.coefficients))
    results = replace(fit.results, coefficients=table)
    if solution.smooths:
        smooths, variation = described(fit.encoder, linear.coefficients, solution.smooths)
        fit = replace(fit, smooths=smooths, importance=ranked(fit.encoder, variation))
        spreads = variation if fit.encoder.schema.imputes else None
    else:
        spreads = _fill_spreads(solved, linear)
    return replace(fit, estimator=linear, results=results, fill_spreads=spreads, history=history, path=path), estimates[
        0
    ]


def _family_sigma(solved: Solved, deviance: Deviance) -> float | None:
    """The root of the dispersion; None where a new target cannot be taken to follow the family's distribution."""
    family = solved.solution.family
    if (
        family is None
        or solved.problem.classes
        or not deviance.distributed
        or (family.counts and solved.prepared.encoder.schema.weights)
    ):
        return None
    return math.sqrt(deviance.dispersion or 0) if family.estimates_dispersion else 1.0


def _fill_spreads(solved: Solved, linear: Linear) -> Array | None:
    encoder, problem = solved.prepared.encoder, solved.problem
    if linear.coefficients.ndim == 2 or all(feature.fill is None for feature in encoder.schema.features):
        return None
    if problem.wide:
        variances = np.abs(linear.coefficients * problem.moments.deviations[:-1]) ** 2
        return np.asarray(np.sqrt(encoder.by_feature(variances[:, None])[0]))
    covariance = problem.summary.centred()[1:-1, 1:-1] / problem.summary.weight
    return fill_spreads(encoder, linear.coefficients[1:, None], covariance[..., None])[:, 0]
