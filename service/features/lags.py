"""Expressions that look back in time: how far they reach, their values, and a spec without them."""

from collections.abc import Container, Mapping
from dataclasses import replace
from functools import lru_cache

from service.features.functions.lags import MAX_REACH as MAX_REACH
from service.features.functions.lags import TimeFunction
from service.features.functions.registry import FUNCTIONS
from service.features.spec import ModelSpec, Variable
from service.features.transforms import Expression, Program, Undefined, is_sound
from service.numerics.arrays import Array


def reach(expression: Expression) -> int:
    """How many steps back it looks."""
    own = FUNCTIONS[expression.function].reach(expression.constants) if expression.function in FUNCTIONS else 0
    return own + max(map(reach, expression.arguments), default=0)


def current_columns(expression: Expression) -> set[str]:
    """The columns whose value at the step itself it needs."""
    if expression.function == "column":
        return {expression.text}
    if isinstance(function := FUNCTIONS.get(expression.function), TimeFunction) and not function.reads_present:
        return set()
    return set().union(*map(current_columns, expression.arguments))


def evaluate(
    expression: Expression, columns: Mapping[str, Array], count: int, undefined: Undefined | None = None
) -> Array:
    """Its values at the last `count` steps, which run along the columns' last axis. NaN is missing."""
    program, names, back = _compiled(expression)
    (values,) = program.with_gaps([columns[name][..., -count - back :] for name in names], count + back, undefined)
    return values


@lru_cache(1024)
def _compiled(expression: Expression) -> tuple[Program, list[str], int]:
    """An expression's program, columns and reach: a forecast evaluates it again at every step."""
    names = expression.columns()
    return Program([expression], {name: at for at, name in enumerate(names)}), names, reach(expression)


def without_time(spec: ModelSpec) -> tuple[ModelSpec, dict[str, Expression]]:
    """The same terms as a plain regression, and how to make each of its columns, the target's last.

    Every outermost time function, and the response, becomes a column that is named as it was written.
    """
    made = {name: Expression.column(name) for name in spec.columns()}

    def column_for(expression: Expression) -> Expression:
        name = expression.text
        while made.setdefault(name, expression) != expression:
            name += "'"
        return Expression.column(name)

    target = column_for(spec.response.expression)
    plain = spec.replaced(lambda it: column_for(it) if isinstance(FUNCTIONS.get(it.function), TimeFunction) else None)
    plain = replace(plain, response=Variable(target.text, target))
    return plain, {name: made[name] for name in (*plain.columns(), target.text)}


def is_sound_in_time(expression: Expression, columns: Container[str]) -> bool:
    """Whether an expression from outside could be evaluated."""
    sound = all(is_sound(step, columns, timed=True) and not step.labels for step in expression.walk())
    return sound and reach(expression) <= MAX_REACH
