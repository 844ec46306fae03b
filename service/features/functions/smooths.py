"""The functions that give a variable a table of effects under a penalty: a curve, or a category's shrunk levels.

Each gives a row's position in that table, as `numerics/grids.py` describes, and the table's cells are its levels.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from service.errors import Invalid, quoted
from service.features.formula_syntax import Node, invalid_formula
from service.features.functions.base import MAX_BASIS, Constants, Function, are_numbers
from service.numerics.arrays import Array
from service.numerics.smoothing.priors import Axis
from service.numerics.smoothing.splines import close_knots

_LEAST_RANK = 3
_MOST_KNOTS = 4 * MAX_BASIS


class Smooth(Function):
    """A function whose values are positions on an axis."""

    takes_gaps = categorical = True

    @abstractmethod
    def axis(self, constants: Constants) -> Axis: ...

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        return self.axis(constants).positions(inputs[0])


class Curve(Smooth):
    """`s(x)`. Its constants are the `k` that was asked for or else 0, whether a gap has a cell, and the knots."""

    signature = ("x", "k?")
    learns = True

    def axis(self, constants: Constants) -> Axis:
        return _curve_axis(constants)

    def read(self, arguments: Sequence[Node]) -> Constants:
        if arguments and arguments[0].whole("k", MAX_BASIS) < _LEAST_RANK:
            raise invalid_formula(arguments[0].position, f"k must be {_LEAST_RANK} or more.")
        return arguments[0].number() if arguments else 0.0, 0.0

    def written(self, constants: Constants) -> list[str]:
        return [f"k={constants[0]:.0f}"] if constants[0] else []

    def learn(self, constants: Constants, sample: Array, name: str) -> Constants:
        distinct = np.unique(sample)
        if len(distinct) < _LEAST_RANK:
            detail = f"{quoted(name)} needs {_LEAST_RANK} distinct values in the training rows, to bend between."
            raise Invalid("too_few_rows", f"{detail} Write it without s().")
        return constants[0], 0.0, *close_knots(distinct, int(constants[0])).tolist()

    def is_sound(self, constants: Constants) -> bool:
        if not (2 < len(constants) <= 2 + _MOST_KNOTS and are_numbers(constants, len(constants))):
            return False
        return constants[1] in (0, 1) and bool((np.diff(constants[2:]) > 0).all())


class Shrunk(Smooth):
    """A category of an additive model. Its constants are the count of its levels, and whether a gap has a cell."""

    signature = ()

    def axis(self, constants: Constants) -> Axis:
        return Axis(None, int(constants[0]), bool(constants[1]))

    def is_sound(self, constants: Constants) -> bool:
        return are_numbers(constants, 2) and constants[0] >= 1 and constants[1] in (0, 1)


@lru_cache(maxsize=4096)
def _curve_axis(constants: Constants) -> Axis:
    return Axis(np.array(constants[2:], np.float64), len(constants) - 2, bool(constants[1]))
