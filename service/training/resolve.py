"""Resolves a request against a dataset's columns, refusing all that can be refused without fitting."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from service.errors import Invalid, Notice, listed, quoted
from service.features.binding import declared
from service.features.formula import Formula
from service.features.formula_syntax import quoted_name, without_dots
from service.features.row_rule import RowRule
from service.features.schema import Feature, InputSchema
from service.features.spec import ModelSpec, Variable, shorthand_effects
from service.features.transforms import Expression
from service.limits import Limits
from service.numerics.solvers import least_squares
from service.numerics.solvers.base import Solver
from service.numerics.solvers.registry import SOLVERS
from service.rows.codes import Codings, coded_columns, learn_codings, time_steps
from service.rows.grouping import group_columns
from service.rows.passes import Passes
from service.tabular.schema import Column, TableInfo
from service.tabular.spelling import ExpectedColumn
from service.tabular.table import Table
from service.training.default_features import default_features
from service.training.methods.regression.column_stats import distinct_numbers, with_numeric_levels
from service.training.methods.series.request import with_derived, with_time
from service.training.request import FitRequest, solver_options
from service.training.smooth_terms import additive_inputs, check_smooths

_OF_LEAST_SQUARES = {"absorb", "bounds", "time", "pool"}
_COLUMN_NAMED = re.compile(r"olumn ('.*?')(?![\w'])")


@dataclass(frozen=True)
class Plan:
    """A request with its names resolved: what to read, which terms to fit, and how. Nothing is learned yet."""

    request: FitRequest
    solver: Solver[Any]
    options: Any
    schema: InputSchema
    spec: ModelSpec
    limits: Limits
    notices: list[Notice]
    codings: Codings = field(default_factory=Codings)
    formula: str | None = None
    """The request's with `.` spelled out, so that it means the same columns in another table."""


def check_fit(request: FitRequest, info: TableInfo, limits: Limits, known_where: bool = False) -> Plan:
    """The plan from the dataset's description alone, which refuses what it can before a job is queued."""
    rule = RowRule.of(request.where, request.formula, info, known_where)
    return _resolve(request, rule.described(info), limits, None)


def resolve(request: FitRequest, table: Table, passes: Passes, limits: Limits) -> Plan:
    plan = _resolve(request, table.info, limits, (table, passes))
    *features, target = with_numeric_levels(
        [*plan.schema.features, plan.schema.target], table, passes, limits.max_levels
    )
    return replace(plan, schema=replace(plan.schema, features=tuple(features), target=target))


def check_size(solver: Solver[Any], count: int, limits: Limits) -> bool:
    """Whether so many terms are too wide for a terms × terms matrix. Refuses those that are too wide altogether."""
    wide = count > limits.max_summary_terms
    if count > limits.max_terms:
        limit, advice = f"{limits.max_terms:,} (FITLINE_MAX_TERMS)", ""
    elif wide and not solver.takes_wide:
        limit = f"{limits.max_summary_terms:,} for {solver.name} (FITLINE_MAX_SUMMARY_TERMS)"
        advice = " Or use " + ", ".join(name for name, other in SOLVERS.items() if other.takes_wide) + "."
    else:
        return wide
    raise Invalid(
        "too_many_terms",
        f"The model would have {count:,} terms, and the limit is {limit}. "
        f"Use fewer features or levels, a lower degree, or no interactions.{advice}",
    )


def _resolve(request: FitRequest, info: TableInfo, limits: Limits, rows: tuple[Table, Passes] | None) -> Plan:
    info, time_name, target_name = with_derived(request, info)
    time = _of_type(info, time_name, "time", "number", "datetime") if time_name is not None else None
    formula = None if request.formula is None else Formula.parse(request.formula, info, timed=time is not None)
    target = _with_values(info.column(formula.target.name if formula else target_name), info)
    weights = None if request.weights is None else _of_type(info, request.weights, "weights", "number", "boolean")
    if request.validation and request.validation.order_by is not None:
        _of_type(info, request.validation.order_by, "validation.order_by", "number", "datetime")
    categorical = {
        _of_type(info, name, "categorical", "number", "boolean", "category").name for name in request.categorical
    }
    as_label = formula.response.categorical if formula else target.name in categorical
    is_chance = (formula is None or formula.response.expression.function == "column") and _means_a_chance(
        request, target, rows
    )
    solver, options, classifies = _choose_solver(request, target, as_label, info, is_chance)
    clusters, absorbed = coded_columns(info, request.absorb, solver, options, target)
    group_keys = group_columns(request.group_by, info, limits)
    with_roles = [*clusters, *absorbed, *group_keys, *([weights] if weights else [])]
    with_roles += map(info.column, formula.target_columns if formula else ())
    notices: list[Notice] = []
    most_terms = limits.max_terms if solver.takes_wide else limits.max_summary_terms
    others = cache(
        partial(_other_columns, request, info, rows, target, with_roles, categorical, notices, most_terms - 1)
    )
    if formula:
        features, spec = _from_formula(
            formula,
            lambda: [replace(c, type="category") if c.name in categorical else c for c in others()],
            info,
            limits,
            notices,
        )
    else:
        columns = _feature_columns(request, others, target, info)
        features, spec = _from_shorthand(request, columns, target, categorical, solver, limits)
    _check_link(spec, target, solver, options, classifies)
    schema = InputSchema(
        features, _declare_target(target, features, solver, classifies), declared(weights) if weights else None
    )
    if solver.searches or spec.has_smooths:
        check_smooths(request, spec, solver, options)
    if solver.searches:
        schema, spec = additive_inputs(schema, spec, info)
    spec = replace(spec, centred_products=solver.any_basis(options), intercept=spec.intercept or bool(absorbed))
    check_size(solver, spec.count_terms(), limits)
    if group_keys:
        _check_grouping(group_keys, request, schema)
    if request.pool:
        _check_pooling(request, solver, options)
    if time:
        schema = with_time(request, _with_values(time, info), schema, spec, solver, options)
    elif rows and (steps := time_steps(options, *rows)):
        clusters, options = steps, replace(options, order_by=steps[0].name)
    codings = learn_codings(clusters, absorbed, *rows) if rows else Codings()
    spelled = request.formula and without_dots(
        request.formula,
        lambda: [("C({})" if c.name in categorical else "{}").format(quoted_name(c.name)) for c in others()],
    )
    notices += column_warnings(info, schema.expected()) if info.warnings else []
    return Plan(request, solver, options, schema, spec, limits, notices, codings, spelled)


def _other_columns(
    request: FitRequest,
    info: TableInfo,
    rows: tuple[Table, Passes] | None,
    target: Column,
    with_roles: list[Column],
    categorical: set[str],
    notices: list[Notice],
    most_terms: int,
) -> list[Column]:
    """The default features, which `.` stands for too. Codes join the `categorical`, and `notices` says what went."""
    if request.time is not None:
        raise Invalid("invalid_formula", "A time series' inputs must be known ahead, so name each in place of `.`.")
    taken = {_named(info, name).name for name in request.exclude} | {column.name for column in with_roles}
    drops_rows = request.missing == "drop"
    chosen = default_features(
        info,
        target,
        rows,
        taken=taken,
        wanted=categorical,
        drops_rows=drops_rows,
        additive=SOLVERS[request.solver].searches,
        most_terms=most_terms,
    )
    notices += chosen.notices
    # A formula that names such a column itself says what it is.
    categorical.update(
        c.name for c in chosen.columns if c.name in chosen.codes and c.name not in (request.formula or "")
    )
    return chosen.columns


def _feature_columns(
    request: FitRequest, others: Callable[[], list[Column]], target: Column, info: TableInfo
) -> list[Column]:
    if request.time is not None and not request.features:
        return []
    return others() if request.features is None else _chosen(request.features, target, info)


def _check_link(spec: ModelSpec, target: Column, solver: Solver[Any], options: Any, classifies: bool) -> None:
    """What a formula may not ask of a family or a classifier."""
    if not spec.is_plain_target and (classifies or solver.family(options)):
        detail = f"{solver.name} takes the target as it is. Write {quoted(target.name)} alone before the `~`."
        raise Invalid("invalid_formula", detail)
    if spec.offset and classifies and (solver.family(options) is None or len(target.levels or ()) > 2):
        raise Invalid("invalid_formula", "A classifier takes offset() only as `logistic` with two classes.")


def _means_a_chance(request: FitRequest, target: Column, rows: tuple[Table, Passes] | None) -> bool:
    """Whether `auto` meets a target of 0 and 1, and nothing else that it is asked for needs least squares."""
    asked = request.model_dump(exclude_defaults=True)
    if request.solver != "auto" or target.type != "number" or _OF_LEAST_SQUARES & {*asked, *asked.get("options", ())}:
        return False
    if target.range and (target.range.minimum, target.range.maximum) != (0, 1):
        return False
    if rows is None:
        return target.range is not None
    found = rows[1].map(partial(distinct_numbers, [target.name], 2), rows[0].partitions)
    return {value for (values,) in found for value in values.tolist()} == {0, 1}


def _choose_solver(
    request: FitRequest, target: Column, as_label: bool, info: TableInfo, is_chance: bool
) -> tuple[Solver[Any], Any, bool]:
    """The solver, its options, and whether it classifies."""
    is_label = as_label or target.type in ("category", "boolean")
    # Text that is new in most rows is more likely numbers that could not be read than classes.
    few = as_label or 2 * len(target.levels or ()) <= max(info.rows, 6)
    automatic = "logistic" if is_label and few else "binomial" if is_chance else "auto"
    solver = SOLVERS[automatic if request.solver == "auto" else request.solver]
    options = solver_options(solver.name, request.options.model_dump())
    classifies = solver.classifies(options, is_label)
    if target.type == "datetime":
        raise Invalid(
            "wrong_target_type", f"The target {quoted(target.name)} is a date. Upload it as a number of days."
        )
    if not classifies and (target.type == "category" or as_label):
        raise Invalid(
            "wrong_target_type",
            f"The target {quoted(target.name)} is a category, and {solver.name} predicts numbers here. "
            "To classify, use the solver logistic or knn.",
        )
    return solver, options, classifies


def _from_shorthand(
    request: FitRequest,
    columns: list[Column],
    target: Column,
    categorical: set[str],
    solver: Solver[Any],
    limits: Limits,
) -> tuple[tuple[Feature, ...], ModelSpec]:
    for name in categorical - {column.name for column in [*columns, target] if categorical}:
        raise Invalid("not_a_feature", f"`categorical` names {quoted(name)}, which is not among the features.")
    if request.interactions:
        check_size(solver, len(columns) * (len(columns) + 1) // 2, limits)
    features = tuple([declared(column, column.name in categorical) for column in columns])
    effects = shorthand_effects(features, request.intercept, request.degree, request.interactions)
    return features, ModelSpec(
        tuple(map(Variable.of, features)),
        effects,
        Variable(target.name, Expression.column(target.name)),
        request.intercept,
    )


def _from_formula(
    formula: Formula, others: Callable[[], list[Column]], info: TableInfo, limits: Limits, notices: list[Notice]
) -> tuple[tuple[Feature, ...], ModelSpec]:
    spec, remarks = formula.spec(others, limits.max_terms)
    notices += remarks
    labels = {v.name for v in spec.variables if v.categorical and v.expression.function == "column"}
    # A column that also serves as a number is read as one, and its category is made from that.
    numbers = replace(spec, variables=tuple(v for v in spec.variables if not (v.categorical and v.name in labels)))
    labels -= set(numbers.columns())
    columns = [_with_values(info.column(name), info) for name in spec.columns()]
    features = {column.name: declared(column, column.name in labels) for column in columns}
    variables = (v._replace(levels=features[v.name].levels) if v.name in labels else v for v in spec.variables)
    return tuple(features.values()), replace(spec, variables=tuple(variables))


def _declare_target(target: Column, features: tuple[Feature, ...], solver: Solver[Any], classifies: bool) -> Feature:
    if target.type != "complex" and all(feature.type != "complex" for feature in features):
        return declared(target, classifies)
    if not solver.takes_complex:
        takers = ", ".join(name for name, other in SOLVERS.items() if other.takes_complex)
        raise Invalid("complex_not_supported", f"{solver.name} takes no complex numbers. Use one of {takers}.")
    # A complex feature makes the predictions complex, even of a real target.
    return declared(target)._replace(type="complex")


def column_warnings(info: TableInfo, columns: Sequence[ExpectedColumn]) -> list[Notice]:
    """The dataset's warnings about these columns, which the fit reads."""
    used = {quoted(column.name) for column in columns}
    return [notice for notice in info.warnings if used.intersection(_COLUMN_NAMED.findall(notice.message))]


def _chosen(names: list[str], target: Column, info: TableInfo) -> list[Column]:
    columns = [_with_values(info.column(name), info) for name in names]
    if not columns:
        raise Invalid("no_features", "`features` is empty. Name a column, or leave it out to use them all.")
    counts = Counter(column.name for column in columns)
    if target.name in counts:
        raise Invalid("target_as_feature", f"{quoted(target.name)} is the target; take it out of `features`.")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise Invalid("repeated_feature", f"`features` names {listed(repeated)} more than once.")
    return columns


def _named(info: TableInfo, name: str) -> Column:
    """Whether or not it could be read."""
    return info.find(name) or info.column(name)


def _with_values(column: Column, info: TableInfo) -> Column:
    if column.missing == info.rows:
        raise Invalid("empty_column", f"Column {quoted(column.name)} has no values.")
    return column


def _of_type(info: TableInfo, name: str, role: str, *types: str) -> Column:
    column = info.column(name)
    if column.type not in types:
        raise Invalid(
            "wrong_column_type",
            f"`{role}` takes a {' or '.join(types)} column, and {quoted(column.name)} is {column.type}.",
        )
    return column


def _check_grouping(keys: Sequence[Column], request: FitRequest, schema: InputSchema) -> None:
    for name in {key.name for key in keys} & {*schema.with_weights.names, schema.target.name}:
        detail = f"{quoted(name)} is in `group_by`, so it is constant in each group and can have no other part there."
        raise Invalid("invalid_option", f"{detail} Take it out of one or the other.")
    refused = (
        (schema.is_complex, "complex numbers."),
        (request.solver == "knn", "knn, which has no coefficients. Make the keys features instead."),
        (request.absorb, "`absorb`. Make that column a category among the features."),
    )
    for applies, what in refused:
        if applies:
            raise Invalid("invalid_option", f"`group_by` does not go with {what}")


def _check_pooling(request: FitRequest, solver: Solver[Any], options: Any) -> None:
    if type(options) is not least_squares.Options:
        raise Invalid("invalid_option", f"`pool` is for least squares, and this fit is by {solver.name}.")
    refused = (
        (request.time, "`time`"),
        (options.bounds, "`bounds`"),
        (options.is_sandwich, "`standard_errors`: its own allow for the groups"),
        (request.missing == "impute", "imputing. Fill the gaps in, or let `missing` drop their rows"),
        (request.max_correlation, "`max_correlation`"),
    )
    for applies, what in refused:
        if applies:
            raise Invalid("invalid_option", f"`pool` does not go with {what}.")
