"""A model as people read it."""

from collections import defaultdict
from dataclasses import dataclass

from service.features.spec import INTERCEPT
from service.model.report import Coefficient, Report, Scalar
from service.plots.numerals import numeral
from service.store.records import ModelVersion

METRICS = {
    "rows": "Rows",
    "r2": "R²",
    "adjusted_r2": "Adjusted R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "sigma": "Sigma",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "log_loss": "Log loss",
    "aic": "AIC",
}
MOST_TERMS = 500
"""In a table; the API has them all."""

_MOST_EQUATIONS = 4
_MOST_EQUATION_TERMS = 12


@dataclass(frozen=True)
class Equation:
    left: str
    parts: list[tuple[str, str]]
    """A signed coefficient, and its term's name; that of the intercept is empty."""
    more: int


def equations(report: Report) -> list[Equation]:
    """One, or one for each class; none without coefficients."""
    by_class: dict[str | None, list[Coefficient]] = defaultdict(list)
    for coefficient in report.coefficients:
        by_class[coefficient.label].append(coefficient)
    if len(by_class) > _MOST_EQUATIONS:
        return []
    return [_equation(_left_side(report, label), coefficients) for label, coefficients in by_class.items()]


def estimates_by_term(versions: list[ModelVersion]) -> dict[str, dict[int, Scalar | None]]:
    estimates: dict[str, dict[int, Scalar | None]] = defaultdict(dict)
    for version in versions:
        for entry in version.coefficients:
            term = entry.term if entry.label is None else f"{entry.label}: {entry.term}"
            estimates[term][version.version] = entry.estimate
    return dict(estimates)


def _left_side(report: Report, label: str | None) -> str:
    if not report.classes:
        return report.target
    return f"log odds of {report.classes[1]}" if label is None else f"score of {label}"


def _equation(left: str, coefficients: list[Coefficient]) -> Equation:
    used = [(entry.estimate, entry.term) for entry in coefficients if entry.estimate]
    parts: list[tuple[str, str]] = []
    for estimate, term in used[:_MOST_EQUATION_TERMS]:
        number = numeral(estimate, 5)
        if isinstance(estimate, str):
            number = f"({number})"
        if parts:
            number = f"− {number[1:]}" if number[0] == "−" else f"+ {number}"
        parts.append((number, "" if term == INTERCEPT else term))
    return Equation(left, parts or [("0", "")], len(used) - len(parts))
