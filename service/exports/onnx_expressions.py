"""A graph under construction, and a formula's functions as its nodes. Where one is undefined it gives NaN."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from service.features.splines import spline_pieces
from service.features.transforms import Expression

_OPERATORS = {"log": "Log", "exp": "Exp", "sqrt": "Sqrt", "abs": "Abs", "negative": "Neg"}
_OPERATORS |= {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "^": "Pow"}
_BASES = {"log2": math.log(2), "log10": math.log(10)}


class Graph:
    """Nodes and constants, with names that no feature has."""

    def __init__(self, reserved: set[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._reserved = reserved
        self._numbers = itertools.count()
        self._expressions: dict[Expression, str] = {}

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """An input is a name, or else a constant. Gives the name of the result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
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
        return self.add("Add", value, self.add("Sub", value, value))

    def expression(self, expression: Expression, columns: Mapping[str, str]) -> str:
        """`columns` has each feature's number."""
        if expression not in self._expressions:
            self._expressions[expression] = self._expression(expression, columns)
        return self._expressions[expression]

    def inverse(self, function: str, score: str) -> str:
        """From the fitted scale to the target's units."""
        if function == "column":
            return score
        if function == "sqrt":
            return self.add("Mul", score, self.add("Where", self.add("Less", score, 0.0), 0.0, score))
        power = self.add("Exp", self.add("Mul", score, _BASES.get(function, 1.0)))
        return self.finite(self.add("Sub", power, float(function == "log1p")))

    def _expression(self, expression: Expression, columns: Mapping[str, str]) -> str:
        function, arguments, constants, text = expression
        if function == "part":
            basis = arguments[0]
            inner = self.expression(basis.arguments[0], columns)
            return (self._spline if basis.function == "ns" else self._wave)(inner, basis.constants, int(constants[0]))
        inputs = [self.expression(argument, columns) for argument in arguments]
        match function:
            case "column":
                return columns[text]
            case "number":
                return self._constant(float(constants[0]))
            case "log1p":
                return self.finite(self.add("Log", self.add("Add", inputs[0], 1.0)))
            case "log2" | "log10":
                return self.finite(self.add("Div", self.add("Log", inputs[0]), _BASES[function]))
            case "weekday":
                return self.add("Add", self._remainder(self.add("Add", self._quotient(inputs[0], 1), 3.0), 7), 1.0)
            case "hour":
                return self._remainder(
                    self._quotient(self.add("Round", self.add("Mul", inputs[0], 86_400_000.0)), 3_600_000), 24
                )
            case "year":
                return self._quotient(self._months(inputs[0]), 12)
            case "quarter" | "month":
                month = self._remainder(self._months(inputs[0]), 12)
                return self.add("Add", self._quotient(month, 3 if function == "quarter" else 1), 1.0)
        return self.finite(self.add(_OPERATORS[function], *inputs))

    def _quotient(self, value: str, divisor: float) -> str:
        return self.add("Floor", self.add("Div", value, float(divisor)))

    def _remainder(self, value: str, modulus: float) -> str:
        return self.add("Sub", value, self.add("Mul", self._quotient(value, modulus), float(modulus)))

    def _months(self, days: str) -> str:
        """Since January of the year 0. Years that start in March end with their leap day, which makes them regular."""
        quarters = self.add("Add", self.add("Mul", self._quotient(days, 1), 4.0), 4.0 * 719_468 + 3)
        centuries = self._quotient(quarters, 146_097)
        within = self.add("Add", self.add("Mul", self._quotient(self._remainder(quarters, 146_097), 4), 4.0), 3.0)
        years = self.add("Add", self.add("Mul", centuries, 100.0), self._quotient(within, 1_461))
        day = self._quotient(self._remainder(within, 1_461), 4)
        month = self._quotient(self.add("Add", self.add("Mul", day, 5.0), 308.0), 153)
        return self.add("Add", self.add("Mul", years, 12.0), month)

    def _wave(self, x: str, constants: tuple[float, ...], part: int) -> str:
        period, (harmonic, is_cosine) = constants[0], divmod(part, 2)
        angle = self.add("Mul", self._remainder(self.add("Mul", x, harmonic + 1.0), period), 2 * math.pi / period)
        return self.add("Sin", self.add("Add", angle, math.pi / 2) if is_cosine else angle)

    def _spline(self, x: str, knots: tuple[float, ...], part: int) -> str:
        edges, origins, coefficients = spline_pieces(knots)
        past = self.add("GreaterOrEqual", self.add("Unsqueeze", x, [1]), edges)
        piece = self.add("ReduceSum", self.add("Cast", past, to=TensorProto.INT64), [1], keepdims=0)
        distance = self.add("Sub", x, self.add("Gather", origins, piece))
        cubic, *lower = (self.add("Gather", power, piece) for power in coefficients[::-1, :, part])
        for coefficient in lower:
            cubic = self.add("Add", coefficient, self.add("Mul", distance, cubic))
        return cubic

    def _constant(self, value: Any) -> str:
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
