"""Comparisons, and what joins them. True is 1 and false is 0; as in R, any other number counts as true."""

from collections.abc import Callable

import numpy as np

from service.features.functions.base import Constants, Function
from service.numerics.arrays import Array


class Condition(Function):
    """An operator whose value is true or false."""

    signature = ()

    def __init__(self, test: Callable[..., Array], inputs: int = 2) -> None:
        self._test, self.inputs = test, inputs

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        return self._test(*inputs).astype(np.float64)


class Junction(Condition):
    """`&` or `|`. As in R and SQL, one side can settle it although the other is missing."""

    takes_gaps = True

    def __init__(self, settled_by: bool) -> None:
        self._settled_by, self.inputs = settled_by, 2

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        left, right = (np.sign(np.abs(side)) for side in inputs)
        return np.where((left == self._settled_by) | (right == self._settled_by), float(self._settled_by), left * right)


LOGIC: dict[str, Function] = {
    "<": Condition(np.less),
    "<=": Condition(np.less_equal),
    ">": Condition(np.greater),
    ">=": Condition(np.greater_equal),
    "==": Condition(np.equal),
    "!=": Condition(np.not_equal),
    "!": Condition(np.logical_not, inputs=1),
    "&": Junction(settled_by=False),
    "|": Junction(settled_by=True),
}
