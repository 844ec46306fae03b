"""What a request with `time` may ask for, and what its callers then send."""

from typing import Any

from service.errors import Invalid, quoted
from service.features import lags
from service.features.binding import declared
from service.features.formula_syntax import quoted_name
from service.features.functions.holidays import holidays_of
from service.features.schema import Feature, InputSchema
from service.features.spec import ModelSpec
from service.numerics.solvers.base import Solver
from service.rows.series.advice import refuse_years_as_columns
from service.rows.series.derived import COUNT, Derived
from service.tabular.schema import Column, TableInfo, fold_name
from service.training.request import FitRequest

MOST_AUTOMATIC_TERMS = 60
NEVER = ("weights", "absorb", "max_correlation")
ONLY_WITH_FORMULA = ("solver", "options", "intercept")


def derived_for(request: FitRequest) -> Derived:
    parts = request.time_columns if request.time_columns[1:] else ()
    return Derived(parts, (request.target or COUNT) if request.aggregate == "count" else None)


def with_derived(request: FitRequest, info: TableInfo) -> tuple[TableInfo, str | None, str]:
    """The table's description with the columns that the request makes, and the names of its time and its target."""
    derived, names = derived_for(request), request.time_columns
    refuse_years_as_columns(info, names)
    time = derived.time_name(info) if derived.time_parts else next(iter(names), None)
    return derived.described(info), time, derived.counted or request.target or ""


def with_time(
    request: FitRequest, time: Column, schema: InputSchema, spec: ModelSpec, solver: Solver[Any], options: Any
) -> InputSchema:
    """The schema of what is known ahead: the model supplies the time and the target's past itself."""
    given, target = request.model_dump(exclude_defaults=True), schema.target
    for name in NEVER + (() if request.formula else ONLY_WITH_FORMULA):
        if given.get(name, {}) != {}:
            advice = "" if name in NEVER else " Give a `formula`, such as y ~ lag(y, 1), to choose how it is fitted."
            raise _refusal(f"A time series {'' if name in NEVER else 'without a formula '}takes no `{name}`.{advice}")
    if request.step and time.type == "number":
        raise _refusal(f"`step` is for dates, and {quoted(time.name)} holds numbers. Make it a datetime with `types`.")
    if request.aggregate == "count" and fold_name(target.name) != fold_name(request.target or COUNT):
        raise _refusal(f"The count of rows is called {COUNT}, so the formula must start `{COUNT} ~`.")
    if request.holidays is not None:
        region = holidays_of(request.holidays).region
        if request.formula:
            raise _refusal(f"A formula states its own terms. Add holiday({quoted_name(time.name)}, '{region}') to it.")
        if time.type != "datetime":
            raise _refusal(f"`holidays` needs dates, which {quoted(time.name)} does not have.")
    if request.missing == "impute":
        raise _refusal("A time series fills in nothing: a mean would draw on later rows. Set `missing` to drop.")
    if target.type in ("category", "complex") or any(feature.type == "complex" for feature in schema.features):
        raise _refusal(
            f"A time series predicts real numbers from real numbers, unlike this fit of {quoted(target.name)}."
        )
    if solver.family(options) or solver.name == "knn":
        raise _refusal(f"A time series needs a linear equation with no link, which {solver.name} does not give.")
    if getattr(options, "cluster", None):
        raise _refusal("A time series takes no clusters. For errors that follow one another, use `hac`.")
    order_by = request.validation and request.validation.order_by
    if order_by and fold_name(order_by) != fold_name(time.name):
        raise _refusal("A time series is backtested in the order of `time`. Leave `validation.order_by` out.")
    if time.name == target.name or (time.name in schema.places and not request.formula):
        detail = "Fitline finds a trend and a season itself; to state them, use a `formula`."
        raise _refusal(
            f"{quoted(time.name)} is the time, so it is neither the target nor one of the `features`. {detail}"
        )
    if fold_name(time.name) in map(fold_name, request.group_by):
        raise _refusal(f"{quoted(time.name)} is the time, so it cannot be in `group_by` too.")
    if any(schema.feature(name).type == "category" for name in (time.name, target.name) if name in schema.places):
        raise _refusal("The time and the target cannot be categories in a time series.")
    made = [variable.expression for variable in filter(None, [*spec.variables, spec.offset, spec.response])]
    if max(map(lags.reach, made)) > lags.MAX_REACH:
        raise Invalid("invalid_formula", f"A formula may look {lags.MAX_REACH:,} steps back at most.")
    inputs: tuple[Feature, ...] = tuple(f for f in schema.features if f.name not in (time.name, target.name))
    return InputSchema(inputs, target, time=declared(time))


def _refusal(detail: str) -> Invalid:
    return Invalid("not_for_time_series", detail)
