"""The operators of formulas, and the functions that are one call of NumPy."""

from collections.abc import Callable

import numpy as np

from service.features.functions.base import Constants, Function
from service.numerics.arrays import Array


class Elementwise(Function):
    """A function of each row's own values, with no constants."""

    def __init__(self, compute: Callable[..., Array], *signature: str, inputs: int = 0) -> None:
        """An operator has a count of `inputs` in place of a signature."""
        self._compute, self.signature, self.inputs = compute, signature, inputs or len(signature)

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        return self._compute(*inputs)


ARITHMETIC: dict[str, Function] = {
    "log": Elementwise(np.log, "x"),
    "log1p": Elementwise(np.log1p, "x"),
    "log2": Elementwise(np.log2, "x"),
    "log10": Elementwise(np.log10, "x"),
    "exp": Elementwise(np.exp, "x"),
    "sqrt": Elementwise(np.sqrt, "x"),
    "abs": Elementwise(np.abs, "x"),
    "pmin": Elementwise(np.minimum, "x", "y"),
    "pmax": Elementwise(np.maximum, "x", "y"),
    "negative": Elementwise(np.negative, inputs=1),
    "+": Elementwise(np.add, inputs=2),
    "-": Elementwise(np.subtract, inputs=2),
    "*": Elementwise(np.multiply, inputs=2),
    "/": Elementwise(np.divide, inputs=2),
    "^": Elementwise(np.power, inputs=2),
}
