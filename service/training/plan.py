"""Resolves a request against a dataset's columns, refusing all that can be refused without fitting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from service.errors import Invalid, Notice, listed, quoted
from service.features.binding import levels_of
from service.features.feature import Feature
from service.features.terms import count_terms
from service.limits import Limits
from service.numerics.solvers.base import Solver
from service.numerics.solvers.registry import SOLVERS
from service.tabular.schema import Column, TableInfo
from service.training.request import FitRequest, Validation, solver_options


@dataclass(frozen=True)
class Plan:
    request: FitRequest
    solver: Solver[Any]
    options: Any
    features: tuple[Feature, ...]
    """As the dataset declares them. A category made from numbers has no levels yet."""
    target: Feature
    validation: Validation | None
    is_complex: bool
    limits: Limits
    notices: list[Notice]


def check_fit(request: FitRequest, info: TableInfo, limits: Limits) -> Plan:
    solver = SOLVERS[request.solver]
    options = solver_options(solver.name, request.options.model_dump())
    target = _with_values(info.column(request.target), info)
    reserved = {target.name: "target"}
    if request.weights is not None:
        weights = _of_type(info.column(request.weights), "weights", "number", "boolean")
        reserved.setdefault(weights.name, "weights")
    validation = request.validation or (Validation(holdout=0.2) if request.promote == "if_better" else None)
    if validation and validation.order_by is not None:
        _of_type(info.column(validation.order_by), "validation.order_by", "number", "datetime")

    notices: list[Notice] = []
    if request.features is None:
        columns = _usable_columns(info, reserved, notices)
    else:
        columns = [_with_values(info.column(name), info) for name in request.features]
        _check_chosen(columns, target)
    categorical = {
        _of_type(info.column(name), "categorical", "number", "boolean", "category").name for name in request.categorical
    }
    for name in categorical - {column.name for column in [*columns, target]}:
        raise Invalid("not_a_feature", f"`categorical` names {quoted(name)}, which is not among the features.")

    is_label = target.type in ("category", "boolean") or target.name in categorical
    classifies = solver.classifies(options, is_label)
    _check_target(target, solver.name, classifies, target.name in categorical)
    is_complex = any(column.type == "complex" for column in [*columns, target])
    if is_complex and not solver.takes_complex:
        takers = ", ".join(name for name, other in SOLVERS.items() if other.takes_complex)
        raise Invalid("complex_not_supported", f"{solver.name} takes no complex numbers. Use one of {takers}.")
    features = tuple(_declare(column, column.name in categorical) for column in columns)
    if is_complex:  # A complex feature makes the predictions complex, even of a real target.
        target = target.model_copy(update={"type": "complex"})
    plan = Plan(
        request,
        solver,
        options,
        features,
        _declare(target, classifies),
        validation,
        is_complex,
        limits,
        notices,
    )
    check_size(plan, features)
    return plan


def check_size(plan: Plan, features: Sequence[Feature]) -> bool:
    """Whether the model is too wide for a terms × terms matrix. Refuses one that is too wide altogether."""
    count = count_terms(features, plan.request.degree, plan.request.interactions)
    wide = count > plan.limits.max_summary_terms
    if count > plan.limits.max_terms:
        limit, advice = f"{plan.limits.max_terms:,} (FITLINE_MAX_TERMS)", ""
    elif wide and not plan.solver.takes_wide:
        limit = f"{plan.limits.max_summary_terms:,} for {plan.solver.name} (FITLINE_MAX_SUMMARY_TERMS)"
        advice = " Or use " + ", ".join(name for name, solver in SOLVERS.items() if solver.takes_wide) + "."
    else:
        return wide
    raise Invalid(
        "too_many_terms",
        f"The model would have {count:,} terms, and the limit is {limit}. "
        f"Use fewer features or levels, a lower degree, or no interactions.{advice}",
    )


def _declare(column: Column, as_category: bool) -> Feature:
    if column.type != "category" and not as_category:
        return Feature(column.name, column.type)
    return Feature(column.name, "category", () if column.type == "number" else levels_of(column), column.type)


def _usable_columns(info: TableInfo, reserved: dict[str, str], notices: list[Notice]) -> list[Column]:
    columns = []
    for column in info.columns:
        if column.name in reserved:
            continue
        if column.identifier:
            message = f"{quoted(column.name)} was left out: it names each row instead of describing it."
            notices.append(Notice("identifier_column", message))
        elif column.missing == info.rows:
            notices.append(Notice("empty_column", f"{quoted(column.name)} was left out: it has no values."))
        elif 2 * column.missing > info.rows:
            message = f"{quoted(column.name)} was left out: most rows lack it. Name it in `features` to use it."
            notices.append(Notice("sparse_column", message))
        elif column.levels and len(column.levels) == 1:
            notices.append(Notice("constant_term", f"{quoted(column.name)} was left out: it is constant."))
        elif column.problem:
            advice = "To fit without this column, list the others in `features`."
            raise Invalid(column.problem.code, f"{column.problem.message} {advice}")
        else:
            columns.append(column)
    if not columns:
        reasons = "".join(f" {notice.message}" for notice in notices[:5])
        raise Invalid("no_features", f"The dataset has no other column to predict from.{reasons}")
    return columns


def _check_chosen(columns: list[Column], target: Column) -> None:
    if not columns:
        raise Invalid("no_features", "`features` is empty. Name a column, or leave it out to use them all.")
    counts = Counter(column.name for column in columns)
    if target.name in counts:
        raise Invalid("target_as_feature", f"{quoted(target.name)} is the target; take it out of `features`.")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise Invalid("repeated_feature", f"`features` names {listed(repeated)} more than once.")


def _check_target(target: Column, solver: str, classifies: bool, categorical: bool) -> None:
    if target.type == "datetime":
        raise Invalid(
            "wrong_target_type", f"The target {quoted(target.name)} is a date. Upload it as a number of days."
        )
    if not classifies and (target.type == "category" or categorical):
        raise Invalid(
            "wrong_target_type",
            f"The target {quoted(target.name)} is a category, and {solver} predicts numbers here. "
            "To classify, use the solver logistic or knn.",
        )


def _with_values(column: Column, info: TableInfo) -> Column:
    if column.missing == info.rows:
        raise Invalid("empty_column", f"Column {quoted(column.name)} has no values.")
    return column


def _of_type(column: Column, field: str, *types: str) -> Column:
    if column.type not in types:
        raise Invalid(
            "wrong_column_type",
            f"`{field}` takes a {' or '.join(types)} column, and {quoted(column.name)} is {column.type}.",
        )
    return column
