"""The functions that look back in time, on columns that have a value for every step along their last axis."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from service.features.formula_syntax import Node
from service.features.functions.base import Constants, Function
from service.numerics.arrays import Array

MAX_REACH = 10_000


class TimeFunction(Function):
    """A function of earlier steps. Its constant is its reach, and its result lacks that many steps at the start."""

    takes_gaps = True
    reads_present = False
    """It also needs its input at the step itself."""

    def read(self, arguments: Sequence[Node]) -> Constants:
        return (float(arguments[0].whole("the number of steps", MAX_REACH) if arguments else 1),)

    def written(self, constants: Constants) -> list[str]:
        return [str(self.reach(constants))]

    def reach(self, constants: Constants) -> int:
        return int(constants[0])

    def is_sound(self, constants: Constants) -> bool:
        return len(constants) == 1 and constants[0] in range(1, MAX_REACH + 1)


class Lag(TimeFunction):
    """The value so many steps earlier."""

    signature = ("x", "k?")

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        return inputs[0][..., : -self.reach(constants)]


class Difference(TimeFunction):
    """The change since so many steps earlier."""

    signature = ("x", "lag?")
    reads_present = True

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        (x,), steps = inputs, self.reach(constants)
        return np.asarray(x[..., steps:] - x[..., :-steps])

    def written(self, constants: Constants) -> list[str]:
        return super().written(constants) if constants[0] > 1 else []


class RollingMean(TimeFunction):
    """The mean of so many steps before this one."""

    signature = ("x", "k")

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        return np.asarray(sliding_window_view(inputs[0][..., :-1], self.reach(constants), axis=-1).mean(axis=-1))
