"""A model as people read it."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from service.analysis.preview import Cell
from service.features.schema import number_text
from service.features.spec import INTERCEPT
from service.model.estimators.series.automatic import BASE
from service.model.fitted import FittedModel
from service.model.report import Coefficient, KeyValue, Report, Scalar
from service.plots.catalog import linear_scale
from service.plots.numerals import numeral
from service.store.records import ModelVersion
from service.training.request import FitRequest

METRICS = {
    "rows": "Rows",
    "r2": "R²",
    "adjusted_r2": "Adjusted R²",
    "rmse": "RMSE",
    "naive_rmse": "Naive RMSE",
    "mae": "MAE",
    "bias": "Bias",
    "out_of_range": "Share out of range",
    "coverage": "Share inside 95% interval",
    "sigma": "Sigma",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "log_loss": "Log loss",
    "precision": "Precision",
    "recall": "Recall",
    "brier": "Brier score",
    "within_r2": "Within R²",
    "deviance": "Deviance",
    "null_deviance": "Null deviance",
    "dispersion": "Dispersion",
    "aic": "AIC",
}
MOST_TERMS = 500
"""In a table; the API has them all."""

_SETTINGS = {
    "formula": "Formula",
    "where": "Only rows where",
    "time": "Time column",
    "aggregate": "Rows of a step",
    "step": "Step",
    "horizon": "Horizon",
    "holidays": "Holidays",
    "season": "Season",
    "window": "Steps kept",
    "group_by": "A model for each",
    "pool": "Pooled",
    "degree": "Degree",
    "interactions": "Products of pairs",
    "intercept": "Intercept",
    "categorical": "As categories",
    "absorb": "Fixed effects",
    "weights": "Weights",
    "standardize": "Standardize",
    "max_correlation": "Most correlation",
    "missing": "Missing values",
    "validation": "Validation",
}
_MOST_LISTED = 8
_MOST_EQUATIONS = 4
_MOST_EQUATION_TERMS = 12
_MOST_LEVELS = 4
_LEVEL = re.compile(r"([^=:(]+(?:\([^=()]*\))?)=[^:]*")
"""A term such as `region=north` or `weekday(date)=2`."""


@dataclass(frozen=True)
class Equation:
    """A model's equation, on the scale on which it is linear."""

    left: str
    parts: list[tuple[str, str]]
    """A signed coefficient, and its term's name; that of the intercept is empty."""
    more: int
    added: list[str]
    """What is added with no coefficient."""


def equations(report: Report, model: FittedModel) -> list[Equation]:
    """One, or one for each class; none without coefficients."""
    left, _, right = (report.equation or "").partition(" = ")
    if right.startswith(BASE):  # Its coefficients are those of two equations, one inside the other.
        outer = right.partition(f", where {BASE}")[0].count(" × ")
        constant, *terms = report.coefficients
        base = _equation(BASE, [constant, *terms[outer:]], [])
        return [_equation(left, terms[:outer], [BASE]), base]
    by_class: dict[str | None, list[Coefficient]] = defaultdict(list)
    for coefficient in report.coefficients:
        by_class[coefficient.label].append(coefficient)
    if len(by_class) > _MOST_EQUATIONS:
        return []
    added = [model.spec.offset.expression.text] if model.spec.offset else []
    added += [f"effect of {name}" for name in report.absorbed]
    smooths = [smooth.term for smooth in report.smooths if smooth.kind != "none"]
    added += [f"effect of {term}" for term in smooths[:_MOST_LISTED]]
    added += [f"{len(smooths) - _MOST_LISTED} smaller effects"] * (len(smooths) > _MOST_LISTED)
    return [_equation(linear_scale(model, label), entries, added) for label, entries in by_class.items()]


def settings(version: ModelVersion) -> dict[str, str]:
    """What was asked for beyond the defaults, and the solver's options as they were used."""
    asked, fields = version.request or {}, FitRequest.model_fields
    given = {
        label: asked[name] for name, label in _SETTINGS.items() if name in asked and asked[name] != fields[name].default
    }
    return {
        name: _setting(value) for name, value in (given | version.options).items() if value not in (None, "classical")
    }


def fitted_scale(report: Report) -> str:
    """What the training metrics measure: the target, or the function of it that a formula names."""
    return (
        report.formula.partition("~")[0].strip()
        if report.formula and "(" in report.formula.partition("~")[0]
        else report.target
    )


def span(low: float, high: float) -> str:
    """A range, with enough digits to tell its ends apart."""
    ends = ([numeral(end, digits) for end in (low, high)] for digits in range(4, 17))
    return " to ".join(next((pair for pair in ends if pair[0] != pair[1]), [numeral(low, 12)]))


def cell(value: Cell) -> str:
    if isinstance(value, float):
        return number_text(value)
    return "–" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def group_query(group: dict[str, KeyValue], **others: str) -> str:
    """What names this group in an address, with any other parameters; nothing for neither."""
    query = urlencode({f"x.{name}": cell(value) for name, value in group.items()} | others)
    return query and f"?{query}"


def estimates_by_term(versions: list[ModelVersion]) -> dict[str, dict[int, Scalar | None]]:
    estimates: dict[str, dict[int, Scalar | None]] = defaultdict(dict)
    for version in versions:
        for entry in version.coefficients:
            term = entry.term if entry.label is None else f"{entry.label}: {entry.term}"
            estimates[term][version.version] = entry.estimate
    return dict(estimates)


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        # A seed of 0 or a `refit` of false says nothing.
        value = [f"{name} {_setting(inner)}" for name, inner in value.items() if inner]
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting, value[:_MOST_LISTED])) + (", …" if value[_MOST_LISTED:] else "")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else numeral(value)


def _equation(left: str, coefficients: list[Coefficient], added: list[str]) -> Equation:
    used = [(entry.estimate, entry.term) for entry in coefficients if entry.estimate]
    if len(used) > _MOST_EQUATION_TERMS:  # The levels of one category, or the holidays, would crowd out the rest.
        categories = {term: level[1] for _, term in used if (level := _LEVEL.fullmatch(term))}
        long = [name for name, count in Counter(categories.values()).items() if count > _MOST_LEVELS]
        used = [(estimate, term) for estimate, term in used if categories.get(term) not in long]
        added = [f"effect of {name}" for name in long] + added
    parts: list[tuple[str, str]] = []
    for estimate, term in used[:_MOST_EQUATION_TERMS]:
        number = numeral(estimate, 5)
        if isinstance(estimate, str):
            number = f"({number})"
        if parts:
            number = f"− {number[1:]}" if number[0] == "−" else f"+ {number}"
        parts.append((number, "" if term == INTERCEPT else term))
    return Equation(left, parts or [("0", "")] * (not added), len(used) - len(parts), added)
