"""Checks a model's assumptions on the rows that it was fitted on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from service.analysis import diagnostics_report as report
from service.analysis import remedies
from service.analysis.fitted_rows import holdout_split
from service.errors import listed
from service.features.encoder import Encoder
from service.limits import Limits
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel
from service.numerics import residual_checks as checks
from service.numerics.absorb import Within
from service.numerics.arrays import EPSILON, finite, squared
from service.numerics.covariance import Covariance
from service.numerics.design import Block
from service.numerics.methods.conditioned_design import Viewed
from service.numerics.problem import Problem
from service.numerics.quadratic_form import QuadraticForm
from service.numerics.solvers.registry import SOLVERS
from service.rows.passes import Passes
from service.rows.selection import Skipped, select_for
from service.tabular.table import Table
from service.training.methods.regression.blocks import EncodedRows
from service.training.methods.regression.preparation import Prepared
from service.training.request import request_of
from service.training.resolve import resolve

_TOO_WIDE = "The model has too many terms for this (FITLINE_MAX_SUMMARY_TERMS)."
_SMOOTHED = "This does not apply to smooths, which a penalty holds steady and lets bend as the rows ask."
_NO_TERMS = "The model has no estimated terms."
_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class _Fit:
    """A model and its training rows."""

    model: FittedModel
    data: EncodedRows
    wide: bool

    def row_number(self, position: float) -> int:
        """A row's number in the dataset, of which the fit may have had only some rows."""
        return int(self.data.table.source_rows(np.array([int(position)]))[0]) + 1

    def problem_over(self, data: EncodedRows) -> Problem:
        """With any absorbed effects taken out."""
        train = self.model.report.metrics.train
        problem = Prepared(data, train.rows if train else 0, Skipped()).problem(standardize=True)
        return Within.of(problem).problem if problem.absorbed_levels else problem

    @cached_property
    def problem(self) -> Problem:
        return self.problem_over(self.data)

    @cached_property
    def working(self) -> Problem:
        """The linear regression whose residuals are checked: of a family, the one that its fit last solved."""
        if self.linear is None or self.linear.family is None:
            return self.problem
        view = partial(checks.working, self.linear.family, self.linear.coefficients)
        return replace(self.problem, data=Viewed(self.data, view))  # type: ignore[arg-type]  # it only reduces

    @property
    def linear(self) -> Linear | None:
        return self.model.estimator if isinstance(self.model.estimator, Linear) else None

    @property
    def df(self) -> float | None:
        """The residuals' degrees of freedom, which least squares and unpenalised likelihood fits have."""
        train = self.model.report.metrics.train
        return train.df_residual if train else None

    @property
    def sandwiched(self) -> bool:
        return Covariance(self.model.report.options.get("standard_errors")).is_sandwich

    @property
    def least_squares(self) -> bool:
        return self.df is not None and not self.model.classes and self.model.estimator.family is None

    @cached_property
    def without_residuals(self) -> str | None:
        """Why the residuals say nothing, if so."""
        model, train = self.model, self.model.report.metrics.train
        if model.classes:
            return "This does not apply to a classifier. Judge it by `validation` or /evaluate."
        if self.linear is None:
            return "This does not apply to knn, which assumes nothing of the errors. Judge it by `validation`."
        if model.schema.is_complex:
            return "This is defined for real residuals only."
        assert train
        moments = self.problem.moments
        size = float(np.abs(self.linear.coefficients) @ np.sqrt(moments.squares[:-1] / moments.weight))
        if (self.linear.family or self.problem.absorbed_levels) and model.spec.is_plain_target:
            size = 100 * max(abs(model.target.minimum or 0), abs(model.target.maximum or 0))
        if not train.rmse or train.rmse <= 100 * EPSILON * size + EPSILON * abs(model.spec.constant):
            return "The fit is exact, so the residuals are only rounding."
        return None

    @cached_property
    def residuals(self) -> checks.Residuals:
        train = self.model.report.metrics.train
        assert self.linear
        assert train
        variance = train.dispersion if self.linear.family else (train.rss or 0) / train.rows
        return checks.Residuals(self.linear.coefficients, math.sqrt(variance or 1))

    @cached_property
    def shape(self) -> checks.Shape:
        return self.working.data.reduce(self.residuals.shape)


def diagnose(model: FittedModel, table: Table, passes: Passes, limits: Limits) -> report.Diagnostics:
    """`table` is the one that the model was fitted on."""
    split, selection = holdout_split(model, table, passes, limits), select_for(model, table, encoded=True)
    if model.report.absorbed or model.report.options.get("cluster"):
        selection = replace(selection, codings=resolve(request_of(model, table.info), table, passes, limits).codings)
    data = EncodedRows(
        table, passes, selection.where(*split.training) if split else selection, model.estimator.family is not None
    )
    wide = model.spec.count_terms() > limits.max_summary_terms
    fit = _Fit(model, data, wide)
    with np.errstate(all="ignore"):
        condition, inflation = _collinearity(fit)
        reason = fit.without_residuals
        return report.Diagnostics(
            rows=int(fit.problem.summary.count if not (wide or model.spec.smooths) else data.reduce(_count)),
            condition_number=condition,
            variance_inflation=inflation,
            normality=report.Normality(advice=reason) if reason else _normality(fit),
            breusch_pagan=report.BreuschPagan(advice=reason) if reason else _breusch_pagan(fit),
            durbin_watson=report.DurbinWatson(advice=reason) if reason else _durbin_watson(fit),
            influence=_influence(fit),
            family=report.FamilyChoice(advice=reason) if reason else _family(fit),
            linearity=report.Linearity(advice=reason) if reason else _linearity(fit),
        )


def _count(block: Block) -> int:
    return len(block.y)


def _collinearity(fit: _Fit) -> tuple[report.ConditionNumber, report.VarianceInflation]:
    if reason := _SMOOTHED if fit.model.spec.smooths else _TOO_WIDE if fit.wide else None:
        return report.ConditionNumber(advice=reason), report.VarianceInflation(advice=reason)
    problem, spec = fit.problem, fit.model.spec
    if spec.centred_products and any(len(term) > 1 for term in spec.terms):
        # The figures are of the terms as the model reports them: powers of x, not of x less its centre.
        problem = fit.problem_over(
            fit.data.encoded_by(Encoder(fit.model.schema, replace(spec, centred_products=False)))
        )
    basis, first = problem.basis, int(problem.intercept)
    if not len(basis.kept):
        return report.ConditionNumber(advice=_NO_TERMS), report.VarianceInflation(advice=_NO_TERMS)
    offsets = problem.offsets[basis.kept] * first
    own_units = basis.triangle + np.outer(basis.triangle[:, 0], offsets)
    inverse = basis.inverse.copy()
    inverse[0] -= offsets @ inverse
    centred = basis.triangle[first:, first:]
    norms = np.linalg.norm(centred, axis=0)
    scaled = float(np.linalg.cond(centred / norms)) if len(norms) else 1.0
    condition = report.ConditionNumber(
        value=finite(float(np.linalg.norm(own_units, 2) * np.linalg.norm(inverse, 2))),
        scaled=finite(scaled),
        concern=scaled > 30,
        advice="Some terms are nearly dependent, so small changes in the data move their coefficients far. "
        "Drop one, lower the degree, or use ridge."
        if scaled > 30
        else "The terms are distinct enough for stable coefficients. Nothing to change.",
    )
    factors = squared(basis.inverse[first:]).sum(axis=1) * norms**2
    values = dict(zip(basis.kept[first:].tolist(), factors.tolist(), strict=True))
    terms = [report.TermInflation(term=name, value=values.get(at)) for at, name in enumerate(problem.names) if at]
    inflated = [entry.term for entry in terms if entry.value is None or entry.value > 10]
    advice = (
        f"Other terms explain over 90% of {listed(inflated, 6)}, so those coefficients are imprecise. "
        "Drop a feature, set `max_correlation`, or use ridge."
        if inflated
        else "No term is mostly explained by the others. Nothing to change."
    )
    return condition, report.VarianceInflation(terms=terms, concern=bool(inflated), advice=advice)


def _normality(fit: _Fit) -> report.Normality:
    skewness, kurtosis = fit.shape.skewness_and_kurtosis()
    if math.isnan(skewness):
        return report.Normality(advice="There are too few distinct residuals to judge their shape.")
    statistic = fit.shape.powers[0] / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    p_value = checks.chi_squared_tail(statistic, 2)
    # Among enough rows every departure is significant, so it must also be large enough to matter.
    departs = p_value < _SIGNIFICANT and (abs(skewness) > 0.3 or abs(kurtosis - 3) > 0.5)
    solver = SOLVERS.get(fit.model.report.solver)
    if fit.model.estimator.family or (solver and solver.robust):
        departs, advice = False, "This solver does not assume normal errors. Nothing to change."
    elif not departs:
        advice = "The residuals look close to normal. Nothing to change."
    elif abs(skewness) > 0.3:
        advice = "The residuals are skewed. Try the logarithm of the target, or the solver quantile."
    elif kurtosis > 3:
        advice = "The residuals have heavy tails, so a few rows steer the fit. Try the solver huber or bisquare."
    else:
        advice = "The residuals are flatter than normal, as when a group is missing. Try adding a category."
    return report.Normality(
        statistic=statistic,
        p_value=p_value if fit.least_squares else None,
        skewness=skewness,
        kurtosis=kurtosis,
        concern=departs,
        advice=advice,
    )


def _breusch_pagan(fit: _Fit) -> report.BreuschPagan:
    if fit.wide:
        return report.BreuschPagan(advice=_TOO_WIDE)
    # The regression needs a constant, whether or not the model has one.
    data = Viewed(fit.working.data, fit.residuals.as_target)
    problem = replace(fit.problem, data=data, intercept=True)  # type: ignore[arg-type]  # it only reduces
    if fit.model.spec.smooths:
        # Their cells are too many to regress on, so the spread is held against the prediction alone.
        data = Viewed(data, fit.residuals.against_fitted)
        problem = replace(problem, data=data, names=["", ""], offsets=np.zeros(3), linear_terms=np.zeros((2, 1), int))  # type: ignore[arg-type]
    basis = problem.basis
    rows, df = basis.summary.count, len(basis.kept) - 1
    variation = float(basis.summary.moments.deviations[-1] ** 2 * rows)
    if not 0 < df < rows - 1 or variation < 1e-20 * rows:
        return report.BreuschPagan(advice="There are too few rows, terms or distinct residuals to compare spreads.")
    explained = float(squared(basis.projection[1:]).sum()) / variation
    p_value = checks.chi_squared_tail(rows * explained, df)
    uneven = p_value < _SIGNIFICANT and explained > 1e-3
    robust_errors = '"standard_errors": "hc3" in `options`, ' * (
        fit.df is not None and not (fit.sandwiched or fit.model.spec.smooths)
    )
    remedy = "another family" if fit.model.estimator.family else "the logarithm of the target"
    advice = (
        f"The spread of the errors changes with the features, which misleads intervals. Try {robust_errors}"
        f"`weights` or {remedy}."
        if uneven
        else "The spread of the errors looks even. Nothing to change."
    )
    shown = p_value if fit.least_squares else None
    return report.BreuschPagan(statistic=rows * explained, df=df, p_value=shown, concern=uneven, advice=advice)


def _durbin_watson(fit: _Fit) -> report.DurbinWatson:
    statistic = fit.shape.durbin_watson
    # Without correlation it is about 2, give or take 2/√n.
    correlated = bool(abs(statistic - 2) > max(4 / math.sqrt(fit.shape.powers[0]), 0.2))
    allowed = correlated and fit.model.report.options.get("standard_errors") in ("cluster", "hac")
    if allowed:
        advice = "Neighbouring rows' errors are related, which the model's standard errors allow for."
        return report.DurbinWatson(statistic=statistic, concern=False, advice=advice)
    takes_them = "standard_errors" in fit.model.report.options and not fit.model.spec.smooths
    refit = "" if takes_them else "Least squares can allow for that, with ns(x, df=4) for any curve in place of s(x). "
    advice = (
        f"Neighbouring rows' errors {'are alike' if statistic < 2 else 'alternate'}, so standard errors mislead. "
        f'{refit}If the rows are in time order, set `time`, or "standard_errors": "hac" in `options`; if they come in '
        "groups, `cluster` by those; if they are sorted by a feature, give it a curve."
        if correlated
        else "Neighbouring rows' errors look unrelated. Nothing to change."
    )
    return report.DurbinWatson(statistic=statistic, concern=correlated, advice=advice)


def _family(fit: _Fit) -> report.FamilyChoice:
    model, linear = fit.model, fit.linear
    assert linear
    if any(notice.code == "overdispersed" for notice in model.report.warnings):
        advice = "The counts vary more than Poisson's. Try the solver negative_binomial."
        return report.FamilyChoice(solver="negative_binomial", concern=True, advice=advice)
    if model.report.solver == "additive":
        return report.FamilyChoice(advice="An additive model chooses its own family.")
    if linear.family or not model.spec.is_plain_target or (model.target.minimum or 0) < 0:
        return report.FamilyChoice(advice="This is for a straight fit of a target that is never negative.")
    return remedies.family_for(fit.problem.data, linear.coefficients, model.spec)


def _linearity(fit: _Fit) -> report.Linearity:
    assert fit.linear
    if fit.model.spec.smooths:
        return report.Linearity(advice=_SMOOTHED)
    if fit.df is None or fit.wide or fit.problem.absorbed_levels or fit.model.report.options.get("bounds"):
        return report.Linearity(advice="This is for least squares and families, with no penalty, bounds or `absorb`.")
    return remedies.linearity(fit.working, fit.linear.coefficients, fit.model.spec, fit.df)


def _influence(fit: _Fit) -> report.Influence:
    linear, df = fit.linear, None if fit.model.spec.smooths else fit.df
    if linear and linear.family and df is not None and (fit.model.classes or not fit.without_residuals):
        return _by_cooks_distance(fit, linear, df)
    if fit.without_residuals or linear is None:
        return report.Influence(advice=fit.without_residuals or "")
    if df is not None and not fit.wide and len(fit.problem.basis.kept):
        return _by_cooks_distance(fit, linear, df)
    found = fit.problem.data.reduce(partial(checks.farthest, linear.coefficients, linear.family)).rows.tolist()
    return report.Influence(
        rows=[report.InfluentialRow(row=fit.row_number(at), residual=residual) for _, at, residual, _ in found],
        advice="Cook's distance does not apply to this fit, so these are the rows farthest from it. Check them.",
    )


def _by_cooks_distance(fit: _Fit, linear: Linear, df: float) -> report.Influence:
    basis, family = fit.working.basis, linear.family
    hat = QuadraticForm(basis.spread(basis.inverse))
    influence = partial(checks.most_influential, linear.coefficients, hat, family)
    found, rank = fit.problem.data.reduce(influence), len(basis.kept)
    variance = 1.0 if fit.model.classes else fit.shape.powers[2] * fit.residuals.unit**2 / np.float64(df)
    rows = []
    for score, position, residual, leverage in found.rows:
        internal = score / variance * (1 - leverage) / leverage
        external = np.sign(residual) * np.sqrt(internal * (df - 1) / (df - internal))
        entry = report.InfluentialRow(
            row=fit.row_number(position),
            residual=residual,
            leverage=leverage,
            studentized_residual=None if family or df <= 1 else finite(external),
            cooks_distance=finite(score / variance / rank),
        )
        rows.append(entry)
    strong = [entry.row for entry in rows if entry.cooks_distance is None or entry.cooks_distance > 0.5]
    remedy = "a penalty (`alpha`)" if family else "the solver huber or bisquare"
    advice = (
        f"Leaving out data row {' or '.join(map(str, strong))} would move the fit far. Check for a mistake or a "
        f"level with one row, or try {remedy}."
        if strong
        else "No single row decides the fit. Nothing to change."
    )
    return report.Influence(rows=rows, concern=bool(strong), advice=advice)
