"""The time functions of formulas, `lag`, `diff` and `rolling_mean`, on columns that have a value for every step."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from service.features.spec import ModelSpec, Variable
from service.features.transforms import ELEMENTWISE, Expression, is_sound
from service.numerics.arrays import Array

TIME_FUNCTIONS = ("lag", "diff", "rolling_mean")
MAX_REACH = 10_000


def reach(expression: Expression) -> int:
    """How many steps back it looks."""
    own = int(expression.constants[0]) if expression.function in TIME_FUNCTIONS else 0
    return own + max(map(reach, expression.arguments), default=0)


def current_columns(expression: Expression) -> set[str]:
    """The columns whose value at the step itself it needs."""
    if expression.function in ("lag", "rolling_mean"):
        return set()
    return (
        {expression.text}
        if expression.function == "column"
        else set().union(*map(current_columns, expression.arguments))
    )


def evaluate(
    expression: Expression,
    columns: Mapping[str, Array],
    count: int,
    undefined: Callable[[Expression, Array], None] | None = None,
) -> Array:
    """Its values at the last `count` steps, which run along the columns' last axis. NaN is missing.

    `undefined` is told of any part that has no finite value where its arguments have, and at which of the last steps.
    """
    function, arguments, constants, text = expression
    if function == "column":
        return columns[text][..., -count:]
    if function == "number":
        return np.full(count, constants[0])
    back = int(constants[0]) if function in TIME_FUNCTIONS else 0
    parts = [evaluate(argument, columns, count + back, undefined) for argument in arguments]
    if function == "lag":
        return parts[0][..., :count]
    if function == "diff":
        return np.asarray(parts[0][..., back:] - parts[0][..., :count])
    if function == "rolling_mean":
        return np.asarray(sliding_window_view(parts[0][..., :-1], back, axis=-1).mean(axis=-1))
    known = ~np.isnan(sum(parts))
    values = ELEMENTWISE[function](*(np.where(known, part, 1) for part in parts))
    finite = np.isfinite(values)
    if undefined and not finite.all():
        undefined(expression, known & ~finite)
    return np.where(known & finite, values, np.nan)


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

    def lifted(expression: Expression) -> Expression:
        if expression.function in TIME_FUNCTIONS:
            return column_for(expression)
        return expression._replace(arguments=tuple(map(lifted, expression.arguments)))

    def variable(old: Variable) -> Variable:
        return old._replace(expression=lifted(old.expression))

    target = column_for(spec.response.expression)
    plain = replace(
        spec,
        variables=tuple(map(variable, spec.variables)),
        offset=variable(spec.offset) if spec.offset else None,
        response=Variable(target.text, target),
    )
    return plain, {name: made[name] for name in (*plain.columns(), target.text)}


def is_sound_in_time(expression: Expression, columns: Mapping[str, object]) -> bool:
    """Whether an expression from outside could be evaluated."""
    for part in expression.walk():
        if part.function in TIME_FUNCTIONS:
            if not len(part.arguments) == len(part.constants) == 1 or part.constants[0] not in range(1, MAX_REACH + 1):
                return False
        elif part.function not in (*ELEMENTWISE, "column", "number") or not is_sound(part, columns):
            return False
    return reach(expression) <= MAX_REACH
