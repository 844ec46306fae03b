"""A graph under construction, and a formula's functions as its nodes. Where one is undefined it gives NaN."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from service.clocks import clock_named
from service.exports.calls import Call, call_of
from service.features.functions.holidays import days_in
from service.features.functions.splines import spline_pieces
from service.features.transforms import LOG_BASES, Expression
from service.numerics.arrays import Array


class Graph:
    """Nodes and constants, with names that no feature has."""

    def __init__(self, reserved: set[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._reserved = reserved
        self._numbers = itertools.count()
        self._expressions: dict[Expression, str] = {}

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Adds a node, and gives the name of its result. An input is a name, or else a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        result = self._name(output)
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def look_up(self, value: str, table: dict[Any, int], default: int) -> str:
        keys, results = _tensor(list(table)), _tensor(list(table.values()))
        return self.add(
            "LabelEncoder",
            value,
            domain="ai.onnx.ml",
            keys_tensor=keys,
            values_tensor=results,
            default_tensor=_tensor([default]),
        )

    def finite(self, value: str) -> str:
        """NaN in place of an infinity, which a later step could hide."""
        return self.add("Add", value, self.flaw(value))

    def unless_missing(self, value: str, inputs: list[str]) -> str:
        """The value, or NaN where any of the inputs is: a comparison would hide that."""
        return self.add("Sum", value, *map(self.flaw, inputs))

    def expression(self, expression: Expression, columns: Mapping[str, str]) -> str:
        """The name of an expression's value. `columns` has each feature's number."""
        if expression.function == "column":
            return columns[expression.text]
        if expression not in self._expressions:
            form, call = call_of(expression, _FORMS, lambda argument: self.expression(argument, columns))
            value = self.finite(self.add(form, *call.inputs)) if isinstance(form, str) else form(self, call)
            self._expressions[expression] = value
        return self._expressions[expression]

    def inverse(self, function: str, score: str) -> str:
        """The score, taken from the fitted scale to the target's units."""
        if function == "column":
            return score
        if function == "sqrt":
            return self.add("Mul", score, self.add("Where", self.add("Less", score, 0.0), 0.0, score))
        if function == "logit":
            return self.add("Div", 1.0, self.add("Add", 1.0, self.add("Exp", self.add("Neg", score))))
        power = self.add("Exp", self.add("Mul", score, LOG_BASES[function]))
        return self.finite(self.add("Sub", power, float(function == "log1p")))

    def quotient(self, value: str, divisor: float) -> str:
        return self.add("Floor", self.add("Div", value, float(divisor)))

    def remainder(self, value: str, modulus: float) -> str:
        return self.add("Sub", value, self.add("Mul", self.quotient(value, modulus), float(modulus)))

    def scaled(self, value: str, factor: float, shift: float) -> str:
        """factor × value + shift."""
        return self.add("Add", self.add("Mul", value, float(factor)), float(shift))

    def reached(self, value: str, edges: Array) -> str:
        """How many of the rising edges each value has reached."""
        past = self.add("GreaterOrEqual", self.column(value), edges)
        return self.add("ReduceSum", self.add("Cast", past, to=TensorProto.INT64), [1], keepdims=0)

    def column(self, value: str) -> str:
        """A value for each row, as rows × 1."""
        return self.add("Unsqueeze", value, [1])

    def flaw(self, value: str) -> str:
        """Zero, or NaN where the value is not finite."""
        return self.add("Sub", value, value)

    def constant(self, value: Any) -> str:
        self.constants.append(_tensor(value, self._name(None)))
        return self.constants[-1].name

    def _name(self, wanted: str | None) -> str:
        name = wanted or f"_{next(self._numbers)}"
        while name in self._reserved:
            name += "_"
        return name


def _tensor(value: Any, name: str | None = None) -> TensorProto:
    is_text = isinstance(value, list) and isinstance(value[0], str)
    return numpy_helper.from_array(np.array(value, object if is_text else None), name)


def _truth(g: Graph, call: Call, condition: str) -> str:
    return g.unless_missing(g.add("Cast", condition, to=TensorProto.DOUBLE), call.inputs)


def _are_true(g: Graph, call: Call) -> list[str]:
    return [g.add("Not", g.add("Equal", side, 0.0)) for side in call.inputs]


def _months(g: Graph, days: str) -> str:
    """The months since January of the year 0. Years that start in March end with their leap day, and so are regular."""
    quarters = g.scaled(g.quotient(days, 1), 4, 4 * 719_468 + 3)
    within = g.scaled(g.quotient(g.remainder(quarters, 146_097), 4), 4, 3)
    years = g.add("Add", g.add("Mul", g.quotient(quarters, 146_097), 100.0), g.quotient(within, 1_461))
    day = g.quotient(g.remainder(within, 1_461), 4)
    return g.add("Add", g.add("Mul", years, 12.0), g.quotient(g.scaled(day, 5, 308), 153))


def _local(g: Graph, call: Call) -> str:
    changes, offsets = clock_named(call.constants[0]).changes
    milliseconds = g.add("Round", g.add("Mul", call.x, 86_400_000.0))
    piece = g.reached(milliseconds, np.rint(changes * 86_400_000)) if len(changes) else 0
    return g.add("Div", g.add("Add", milliseconds, g.add("Gather", 1000 * offsets, piece)), 86_400_000.0)


def _holiday(g: Graph, call: Call) -> str:
    days = days_in(call.constants[1])
    table = np.arange(days.min(initial=0) - 1, days.max(initial=0) + 2)
    place = g.add("Cast", g.add("Sub", g.quotient(call.x, 1), float(table[0])), to=TensorProto.INT64)
    return g.add("Gather", np.isin(table, days) * 1.0, g.add("Clip", place, 0, len(table) - 1))


def _wave(g: Graph, call: Call) -> str:
    period, (harmonic, is_cosine) = call.constants[0], divmod(call.part, 2)
    within = g.remainder(g.add("Mul", call.x, harmonic + 1.0), period)
    return g.add("Sin", g.scaled(within, 2 * math.pi / period, is_cosine * math.pi / 2))


def _spline(g: Graph, call: Call) -> str:
    edges, origins, coefficients = spline_pieces(call.constants)
    piece = g.reached(call.x, edges)
    distance = g.add("Sub", call.x, g.add("Gather", origins, piece))
    cubic, *lower = (g.add("Gather", power, piece) for power in coefficients[::-1, :, call.part])
    for coefficient in lower:
        cubic = g.add("Add", coefficient, g.add("Mul", distance, cubic))
    return cubic


_FORMS: dict[str, str | Callable[[Graph, Call], str]] = {
    "number": lambda g, call: g.constant(float(call.constants[0])),
    "log": "Log",
    "log1p": lambda g, call: g.finite(g.add("Log", g.add("Add", call.x, 1.0))),
    "log2": lambda g, call: g.finite(g.add("Div", g.add("Log", call.x), LOG_BASES["log2"])),
    "log10": lambda g, call: g.finite(g.add("Div", g.add("Log", call.x), LOG_BASES["log10"])),
    "exp": "Exp",
    "sqrt": "Sqrt",
    "abs": "Abs",
    "pmin": lambda g, call: g.unless_missing(g.add("Min", *call.inputs), call.inputs),
    "pmax": lambda g, call: g.unless_missing(g.add("Max", *call.inputs), call.inputs),
    "negative": "Neg",
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "^": "Pow",
    "local": _local,
    "<": lambda g, call: _truth(g, call, g.add("Less", *call.inputs)),
    "<=": lambda g, call: _truth(g, call, g.add("LessOrEqual", *call.inputs)),
    ">": lambda g, call: _truth(g, call, g.add("Greater", *call.inputs)),
    ">=": lambda g, call: _truth(g, call, g.add("GreaterOrEqual", *call.inputs)),
    "==": lambda g, call: _truth(g, call, g.add("Equal", *call.inputs)),
    "!=": lambda g, call: _truth(g, call, g.add("Not", g.add("Equal", *call.inputs))),
    "!": lambda g, call: _truth(g, call, g.add("Equal", call.x, 0.0)),
    "&": lambda g, call: _truth(g, call, g.add("And", *_are_true(g, call))),
    "|": lambda g, call: _truth(g, call, g.add("Or", *_are_true(g, call))),
    "year": lambda g, call: g.quotient(_months(g, call.x), 12),
    "quarter": lambda g, call: g.add("Add", g.quotient(g.remainder(_months(g, call.x), 12), 3), 1.0),
    "month": lambda g, call: g.add("Add", g.remainder(_months(g, call.x), 12), 1.0),
    "holiday": _holiday,
    "weekday": lambda g, call: g.add("Add", g.remainder(g.add("Add", g.quotient(call.x, 1), 3.0), 7), 1.0),
    "hour": lambda g, call: g.remainder(g.quotient(g.add("Round", g.add("Mul", call.x, 86_400_000.0)), 3_600_000), 24),
    "fourier": _wave,
    "ns": _spline,
}
"""Each function's nodes: one ONNX operator on its inputs, or what adds them."""
