"""One step of an expression, as a format's table of functions takes it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from service.errors import Invalid, quoted
from service.features.functions.base import Constants
from service.features.transforms import Expression

Form = TypeVar("Form")


class Call(NamedTuple):
    """A function's constants and inputs, the inputs already written in the format."""

    constants: Constants
    inputs: list[str]
    part: int
    """Of a basis, the column that is wanted."""

    @property
    def x(self) -> str:
        return self.inputs[0]


def call_of(step: Expression, forms: Mapping[str, Form], write: Callable[[Expression], str]) -> tuple[Form, Call]:
    """A step's entry in a format's `forms`, and what to give it. A function without one cannot be exported."""
    step, part = (step.arguments[0], int(step.constants[0])) if step.function == "part" else (step, 0)
    if step.function not in forms:
        raise Invalid("not_exportable", f"This format has nothing for {quoted(step.text)}. Use format=json.")
    return forms[step.function], Call(step.constants, list(map(write, step.arguments)), part)
