"""Expressions over a model's features, from a closed set of functions. Nothing in one is ever run as code."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from service.errors import quoted
from service.features.faults import RowFault
from service.features.splines import spline_columns
from service.numerics.arrays import Array
from service.tabular.table import Columns


class Expression(NamedTuple):
    """A function of its arguments: `column` and `number` are the leaves."""

    function: str
    arguments: tuple["Expression", ...] = ()
    constants: tuple[float, ...] = ()
    """A number's value, a spline's knots, a period and its harmonics, or which column of those `part` takes."""
    text: str = ""
    """A column's name; otherwise as a formula would write it."""

    @staticmethod
    def column(name: str) -> "Expression":
        return Expression("column", text=name)

    def walk(self) -> Iterator["Expression"]:
        """Innermost first."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    def columns(self) -> list[str]:
        if self.function == "column":
            return [self.text]
        return list(dict.fromkeys(part.text for part in self.walk() if part.function == "column"))


def _months(days: Array) -> Array:
    """Since January 1970."""
    return np.floor(days).astype(np.int64).view("datetime64[D]").astype("datetime64[M]").view(np.int64)


def _fourier(constants: tuple[float, ...], x: Array) -> Array:
    period, harmonics = constants
    angles = np.arange(1, harmonics + 1)[:, None] * x % period * (2 * np.pi / period)
    # The sine of π must be 0, or its rounding would pass for a term.
    waves: Array = np.stack([np.sin(angles), np.cos(angles)], axis=1).round(15)
    return waves.reshape(-1, len(x))


ARITHMETIC: dict[str, Callable[..., Array]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
OPERATORS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "negative": np.negative,
}
CALENDAR: dict[str, Callable[..., Array]] = {
    "year": lambda days: _months(days) // 12 + 1970.0,
    "quarter": lambda days: _months(days) % 12 // 3 + 1.0,
    "month": lambda days: _months(days) % 12 + 1.0,
    "weekday": lambda days: (np.floor(days) + 3) % 7 + 1,
    # Through whole milliseconds, as 07:00 is a hair less than 7/24 of a day.
    "hour": lambda days: np.rint(days * 86_400_000) // 3_600_000 % 24,
}
_BASES: dict[str, Callable[[tuple[float, ...], Array], Array]] = {"ns": spline_columns, "fourier": _fourier}
ELEMENTWISE = ARITHMETIC | OPERATORS | CALENDAR

INVERSES: dict[str, Callable[[Array], Array]] = {
    "column": np.asarray,
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda values: 10.0**values,
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
}
"""The functions that a target may be under, and the way back from each."""


def is_sound(expression: Expression, columns: Mapping[str, object]) -> bool:
    """Whether one step of an expression from outside could be evaluated."""
    function, arguments, constants, text = expression
    takes_basis = [argument.function in _BASES for argument in arguments]
    if not np.isfinite(constants).all() or takes_basis != [function == "part"] * len(arguments):
        return False
    match function, len(arguments), len(constants):
        case "column", 0, 0:
            return text in columns
        case "number", 0, 1:
            return True
        case "ns", 1, count:
            return 2 <= count <= 1_000 and bool((np.diff(constants) > 0).all())
        case "fourier", 1, 2:
            return constants[0] > 0 and constants[1] in range(1, 1_000)
        case "part", 1, 1:
            return constants[0] in range(basis_width(arguments[0]))
        case _, count, 0:
            return function in ELEMENTWISE and count == 1 + (function in "+-*/^")
    return False


def basis_width(basis: Expression) -> int:
    return len(basis.constants) - 1 if basis.function == "ns" else 2 * int(basis.constants[1])


class Program:
    """Expressions as a list of steps, in which what they share is computed once."""

    def __init__(self, expressions: list[Expression], places: Mapping[str, int]) -> None:
        """`places` says which of the columns each name is, for all of them."""
        self._places = places
        self._steps: list[tuple[Expression, Callable[..., Array], tuple[int, ...]]] = []
        self._slots: dict[Expression, int] = {}
        self._results = [self._slot(expression) for expression in expressions]

    def __call__(self, columns: Columns, rows: int) -> tuple[list[Array], list[RowFault]]:
        """A value for each row of each expression, and the rows where one is undefined, which get zeros."""
        try:
            with np.errstate(all="raise", under="ignore"):
                return self._run(columns, rows, None), []
        except FloatingPointError:
            faults: list[RowFault] = []
            with np.errstate(all="ignore"):
                return self._run(columns, rows, faults), faults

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
                compute = partial(_BASES[function], constants) if function in _BASES else ELEMENTWISE[function]
            self._slots[expression] = 1 + len(self._places) + len(self._steps)
            self._steps.append((expression, compute, inputs))
        return self._slots[expression]

    def _run(self, columns: Columns, rows: int, faults: list[RowFault] | None) -> list[Array]:
        values: list[Any] = [rows, *columns]
        for expression, compute, inputs in self._steps:
            value = compute(values[inputs[0]]) if len(inputs) == 1 else compute(values[inputs[0]], values[inputs[1]])
            if faults is not None and (bad := np.asarray(~np.isfinite(value).reshape(-1, rows).all(axis=0))).any():
                faults.append(self._undefined(expression, columns, bad))
                value = np.where(bad, 0, value)
            values.append(value)
        return list(map(values.__getitem__, self._results))

    def _undefined(self, expression: Expression, columns: Columns, bad: Array) -> RowFault:
        def describe(row: int) -> str:
            names = expression.columns()[:5]
            given = " and ".join(f"{quoted(name)} is {columns[self._places[name]][row]:.15g}" for name in names)
            return f"{quoted(expression.text)} has no finite value{' where ' if names else ''}{given}."

        return RowFault("invalid_value", np.flatnonzero(bad), describe)
