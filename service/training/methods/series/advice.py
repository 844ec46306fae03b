"""How to turn a request without `time` into one with it."""

from service.errors import quoted
from service.features.formula_syntax import without_dots
from service.rows.series.advice import making_series
from service.tabular.schema import fold_name
from service.tabular.table import Table
from service.training.methods.series.request import NEVER, ONLY_WITH_FORMULA
from service.training.resolve import Plan


def to_forecast(plan: Plan, table: Table, time: str) -> str:
    """The advice that turns a request without `time` into one that is taken with it. Empty if no request would be."""
    request, schema, solver, options = plan.request, plan.schema, plan.solver, plan.options
    needed = making_series(table, table.info.column(time), request.group_by, schema.target.name)
    if needed is None or schema.target.type != "number":
        return ""
    given = request.model_dump(exclude_defaults=True)
    is_linear = not (solver.family(options) or solver.name in ("knn", "additive") or getattr(options, "cluster", None))
    refused = [*NEVER, "pool", *(() if request.formula and is_linear else ONLY_WITH_FORMULA)]
    unwanted = [f"`{name}`" for name in refused if given.get(name, {}) != {}]
    unwanted += ["`missing`"] * (request.missing == "impute")
    unwanted += ["`validation`"] * bool(request.validation and request.validation.order_by)
    unwanted += [f"the feature {quoted(time)}"] * (fold_name(time) in map(fold_name, request.features or ()))
    unwanted += ["the formula's `.`"] * bool(request.formula and without_dots(request.formula, list) != request.formula)
    settings = "".join(f" and `{name}` to {value}" for name, value in needed.items())
    rest = f", and leave out {', '.join(unwanted)}" if unwanted else ""
    smooths = " Write ns(x, df=4) for each s(x)." if plan.spec.has_smooths and not solver.searches else ""
    return f" To forecast, set `time` to {quoted(time)}{settings}{rest}.{smooths}"
