"""Expressions over a model's features, from a closed set of functions. Nothing in one is ever run as code."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from service.errors import quoted
from service.features.faults import RowFault
from service.features.functions.base import Constants, are_numbers
from service.features.functions.logic import Condition
from service.features.functions.registry import FUNCTIONS
from service.features.functions.smooths import Smooth
from service.features.schema import InputSchema
from service.numerics.arrays import Array
from service.numerics.smoothing.priors import Axis
from service.tabular.table import Columns

# Not -1, which marks a level that is missing or unknown.
_NO_POSITION = -2.0


class Expression(NamedTuple):
    """One of the `FUNCTIONS` of its arguments, or a leaf: a `column` or a `number`.

    Two more steps need no function: one `part` of a basis, and whether a column of text has a `level`.
    """

    function: str
    arguments: tuple["Expression", ...] = ()
    constants: Constants = ()
    """Those of its function, a number's value, which column a part is, or the level."""
    text: str = ""
    """A column's name; otherwise as a formula would write it."""

    @staticmethod
    def column(name: str) -> "Expression":
        return Expression("column", text=name)

    def walk(self) -> Iterator["Expression"]:
        """Every step of it, innermost first."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    def columns(self) -> list[str]:
        if self.function == "column":
            return [self.text]
        return list(dict.fromkeys(part.text for part in self.walk() if part.function == "column"))

    def replaced(self, change: Callable[["Expression"], "Expression | None"]) -> "Expression":
        """The expression with what `change` gives in place of each outermost step for which it gives anything."""
        return change(self) or self._replace(arguments=tuple(part.replaced(change) for part in self.arguments))

    def coded(self, levels: Callable[[str], Sequence[str]]) -> "Expression":
        """The expression for columns of text that hold positions among their `levels`, as they do when it runs."""

        def by_position(step: Expression) -> Expression | None:
            if step.function != "level":
                return None
            (column,), (level,) = step.arguments, step.constants
            own = levels(column.text)
            position = Expression("number", constants=(own.index(level) + 0.0 if level in own else _NO_POSITION,))
            return Expression("==", (column, position), text=step.text)

        return self.replaced(by_position) if self.arguments else self

    @property
    def is_condition(self) -> bool:
        """Whether its values are true and false."""
        return self.function == "level" or isinstance(FUNCTIONS.get(self.function), Condition)

    @property
    def labels(self) -> list[str]:
        """The names of its columns, if it is a basis."""
        return FUNCTIONS[self.function].labels(self.constants) if self.function in FUNCTIONS else []

    @property
    def axis(self) -> Axis | None:
        """The axis on which its values are positions, if it is a smooth."""
        function = FUNCTIONS.get(self.function)
        return function.axis(self.constants) if isinstance(function, Smooth) else None

    def parts(self) -> list["Expression"]:
        """The columns of a basis, each as an expression."""
        labels = enumerate(self.labels)
        return [Expression("part", (self,), (float(at),), f"{self.text}[{label}]") for at, label in labels]


INVERSES: dict[str, Callable[[Array], Array]] = {
    "column": np.asarray,
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda values: 10.0**values,
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
}
"""The functions that a target may be under, and the way back from each."""
LOG_BASES = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
"""The logarithms among them, each with the natural logarithm of its base."""


def is_sound(expression: Expression, columns: Container[str], timed: bool = False) -> bool:
    """Whether one step of an expression from outside could be evaluated, given that its arguments could."""
    name, arguments, constants, text = expression
    if not all(isinstance(constant, str) or math.isfinite(constant) for constant in constants):
        return False
    match name, len(arguments):
        case "column", 0:
            return text in columns and not constants
        case "number", 0:
            return are_numbers(constants, 1)
        case "level", 1:
            return arguments[0].function == "column" and list(map(type, constants)) == [str] and not timed
        case "part", 1:
            return len(constants) == 1 and constants[0] in range(len(arguments[0].labels))
    function = FUNCTIONS.get(name)
    if function is None or len(arguments) != function.inputs or not function.is_sound(constants):
        return False
    return not any(argument.labels or argument.axis for argument in arguments) and (
        timed or not function.reach(constants)
    )


def takes_text_by_level(expression: Expression, schema: InputSchema) -> bool:
    """Whether an expression from outside computes only on numbers, and tests only text for a level."""
    if expression.function == "level":
        return schema.feature(expression.arguments[0].text).source_type == "category"
    if expression.function == "column":
        return not schema.levels_of(expression.text)
    return all(takes_text_by_level(argument, schema) for argument in expression.arguments)


def no_finite_value(expression: Expression, given: Mapping[str, float]) -> str:
    """The sentence for a row where an expression is undefined, with that row's values of its columns."""
    values = " and ".join(f"{quoted(name)} is {value:.15g}" for name, value in given.items())
    return f"{quoted(expression.text)} has no finite value{' where ' if values else ''}{values}."


Undefined = Callable[[Expression, Array], None]
"""Is told of a step that has no finite value though its arguments have, with a mask of the rows where that is so."""


class Program:
    """Expressions as a list of steps, in which what they share is computed once."""

    def __init__(self, expressions: list[Expression], places: Mapping[str, int]) -> None:
        """`places` says which of the columns each name is, for all of them."""
        self._places = places
        self._steps: list[tuple[Expression, Callable[..., Array], tuple[int, ...]]] = []
        self._slots: dict[Expression, int] = {}
        self._results = [self._slot(expression) for expression in expressions]

    @staticmethod
    def of(expressions: Iterable[Expression], schema: InputSchema) -> "Program":
        """The program for rows of a schema's features."""
        return Program([expression.coded(schema.levels_of) for expression in expressions], schema.places)

    def __call__(self, columns: Columns, rows: int, gaps: bool = False) -> tuple[list[Array], list[RowFault]]:
        """The values, and the faults of the rows where one is undefined and is made 0.

        With `gaps`, a value may be missing, and what is missing or undefined stays NaN.
        """
        if not gaps:
            with suppress(FloatingPointError), np.errstate(all="raise", under="ignore"):
                return self._run(columns, rows, None), []
        faults: list[RowFault] = []
        values = self.with_gaps(columns, rows, partial(self.note_fault, faults, columns))
        return values if gaps else [np.nan_to_num(value) for value in values], faults

    def with_gaps(self, columns: Columns, rows: int, undefined: Undefined | None = None) -> list[Array]:
        """The values on rows that may have NaN for what is missing. What is missing or undefined is NaN."""
        with np.errstate(all="ignore"):
            return self._run(columns, rows, partial(_guarded, undefined))

    def _slot(self, expression: Expression) -> int:
        """Where `_run` keeps its value: after the count of rows and the columns, one place for each step."""
        function, arguments, constants, text = expression
        if function == "column":
            return 1 + self._places[text]
        if expression not in self._slots:
            inputs = tuple(map(self._slot, arguments))
            compute: Callable[..., Array]
            if function == "number":
                compute, inputs = partial(np.full, fill_value=constants[0]), (0,)
            elif function == "part":
                compute = itemgetter(int(constants[0]))
            else:
                compute = partial(FUNCTIONS[function].columns, constants)
            self._slots[expression] = 1 + len(self._places) + len(self._steps)
            self._steps.append((expression, compute, inputs))
        return self._slots[expression]

    def _run(self, columns: Columns, rows: int, guard: Callable[..., Array] | None) -> list[Array]:
        values: list[Any] = [rows, *columns]
        for expression, compute, slots in self._steps:
            inputs = map(values.__getitem__, slots)
            values.append(guard(expression, compute, *inputs) if guard else compute(*inputs))
        return list(map(values.__getitem__, self._results))

    def note_fault(self, faults: list[RowFault], columns: Columns, expression: Expression, bad: Array) -> None:
        """Adds an undefined step to the `faults`."""

        def describe(row: int) -> str:
            names = expression.columns()[:5]
            return no_finite_value(expression, {name: columns[self._places[name]][row] for name in names})

        faults.append(RowFault("invalid_value", np.flatnonzero(bad.reshape(-1, bad.shape[-1]).any(axis=0)), describe))


def _guarded(undefined: Undefined | None, step: Expression, compute: Callable[..., Array], *inputs: Array) -> Array:
    """One step's values, with NaN where an input is missing or the step is undefined."""
    if step.function not in FUNCTIONS:
        return compute(*inputs)
    # What looks back in time is shorter at the start, so the inputs line up at their ends.
    length = min(values.shape[-1] for values in inputs)
    inputs = tuple(values[..., values.shape[-1] - length :] for values in inputs)
    if FUNCTIONS[step.function].takes_gaps:
        return compute(*inputs)
    known = ~np.isnan(sum(inputs))
    result = compute(*(np.where(known, values, 1) for values in inputs))
    finite = np.isfinite(result)
    if undefined and (bad := known & ~finite).any():
        undefined(step, bad)
    return np.where(known & finite, result, np.nan)
