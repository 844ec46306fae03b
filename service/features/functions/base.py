"""What a function of formulas is: how it is written, what it learns, and what it computes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from service.features.formula_syntax import Node
from service.numerics.arrays import Array

MAX_BASIS = 100
"""The most degrees of freedom of a spline, and the most harmonics of a wave."""

Constants = tuple[Any, ...]
"""The numbers and texts that are stored with one use of a function, such as a period or a spline's knots."""


class Function(ABC):
    """One function of formulas. It holds no state: what is particular to a use is in that use's constants."""

    signature: tuple[str, ...] = ("x",)
    """Its arguments' names, with `?` after an optional one. Empty for what is never called by name."""
    inputs = 1
    """How many of the arguments are expressions. They come first, and the rest become constants."""
    takes_dates = False
    """Its input must be a column of dates."""
    follows_clock = False
    """It takes a column of dates by its local clock, as does any function that takes nothing else."""
    takes_gaps = False
    """It deals with NaN itself. Any other function is missing wherever an input is."""
    categorical = False
    """As a term, each of its values is a level."""
    recurs = False
    """Its values come round again, so no input lies beyond those that it was fitted on."""
    learns = False
    """Its constants come from the training rows, through `learn`."""

    @abstractmethod
    def columns(self, constants: Constants, *inputs: Array) -> Array:
        """A value for each row or, of a basis, columns × rows."""

    def read(self, arguments: Sequence[Node]) -> Constants:
        """The constants that a formula's arguments after the inputs stand for."""
        return ()

    def written(self, constants: Constants) -> list[str]:
        """Those arguments, as the name of a term shows them."""
        return []

    def learn(self, constants: Constants, sample: Array, name: str) -> Constants:
        """The constants that suit a sample of its input. `name` is the term's, for a refusal."""
        return constants

    def labels(self, constants: Constants) -> list[str]:
        """The names of a basis's columns. A function that gives one value a row has none."""
        return []

    def reach(self, constants: Constants) -> int:
        """How many steps back in time it looks."""
        return 0

    def is_sound(self, constants: Constants) -> bool:
        """Whether constants from an imported model are ones that it can compute with."""
        return not constants


def are_numbers(constants: Constants, count: int) -> bool:
    """Whether they are so many numbers, and no text."""
    return len(constants) == count and not any(isinstance(constant, str) for constant in constants)
