"""What a request with smooths may ask, and which variables an additive model starts from."""

from dataclasses import replace
from typing import Any

from service.errors import Invalid, listed, quoted
from service.features.formula_functions import Names
from service.features.formula_syntax import Node
from service.features.schema import InputSchema
from service.features.spec import Component, ModelSpec, Variable
from service.numerics.solvers.base import Solver
from service.numerics.solvers.registry import SOLVERS
from service.tabular.schema import TableInfo
from service.training.request import FitRequest

DATE_PARTS = ("month", "weekday", "hour")
"""The parts of a date that get a curve of their own, beside the date itself."""


def check_smooths(request: FitRequest, spec: ModelSpec, solver: Solver[Any], options: Any) -> None:
    """Refuses what neither an additive model nor a formula with `s(x)` goes with."""
    what = "The solver additive" if solver.searches else "s()"
    if not (solver.searches or solver.takes_smooths):
        takers = listed((name for name, other in SOLVERS.items() if other.takes_smooths), 12)
        raise Invalid(
            "invalid_formula", f"{solver.name} takes no s(). Use ns(x, df=4), or one of the solvers {takers}."
        )
    given = {name: getattr(request, name) for name in ("time", "group_by", "absorb", "max_correlation")}
    given |= {f"options.{name}": getattr(options, name, None) for name in ("alpha", "bounds", "cluster")}
    given["options.standard_errors"] = getattr(options, "is_sandwich", False)
    if solver.searches:
        given |= {"degree": request.degree > 1, "interactions": request.interactions, "intercept": not spec.intercept}
    for name in filter(given.get, given):
        advice = "Leave it out." if solver.searches else "Leave it out, or use ns(x, df=4), which has no penalty."
        raise Invalid("invalid_option", f"{what} does not go with this `{name}`. {advice}")


def additive_inputs(schema: InputSchema, spec: ModelSpec, info: TableInfo) -> tuple[InputSchema, ModelSpec]:
    """The features, open to gaps and unseen levels, and a plain variable for each effect that they may have."""
    variables: dict[Variable, None] = {}
    for effect in spec.effects:
        variable = spec.variables[effect[0].variables[0]]
        if len(effect) > 1 or len(effect[0].variables) > 1 or effect[0].degree > 1:
            detail = f"additive finds its own curves and pairs, so it takes no {quoted(spec.effect_name(effect))}."
            raise Invalid("invalid_formula", f"{detail} Name each variable alone.")
        expression = variable.unsmoothed
        feature = schema.feature(expression.text) if expression.function == "column" else None
        variables[Variable.of(feature) if feature else Variable(expression.text, expression)] = None
        if feature and feature.type == "datetime":
            calls = (Node("call", 0, part, (Node("name", 0, feature.name),), ("",)) for part in DATE_PARTS)
            variables |= {Variable(made.text, made): None for made in map(Names(info).expression, calls)}
    if not variables:
        raise Invalid("no_features", "additive needs a feature to find the effect of.")
    # An offset has no effect for a gap to take, and a comparison needs a level that it knows.
    closed = spec.offset.expression.columns() if spec.offset else []
    made = (name for v in variables if v.expression.function != "column" for name in v.expression.columns())
    closed += [name for name in made if schema.feature(name).type == "category"]
    features = tuple(feature._replace(is_open=feature.name not in closed) for feature in schema.features)
    effects = tuple((Component((at,)),) for at in range(len(variables)))
    return replace(schema, features=features), replace(spec, variables=tuple(variables), effects=effects)
