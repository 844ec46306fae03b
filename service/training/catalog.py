"""The solvers, described for users."""

from typing import Any

from pydantic import BaseModel, Field

from service.numerics.solvers.registry import SOLVERS
from service.training.request import options_adapter


class SolverInfo(BaseModel):
    name: str
    when: str = Field(description="When to use it.")
    options: dict[str, dict[str, Any]] = Field(description="The JSON Schema of each option, with its default.")
    complex: bool = Field(description="Whether it takes complex numbers.")
    updates: bool = Field(description="Whether /observations can make its next version.")


def describe_solvers() -> list[SolverInfo]:
    return [
        SolverInfo(
            name=name,
            when=solver.when,
            options=options_adapter(name).json_schema().get("properties", {}),
            complex=solver.takes_complex,
            updates=solver.update is not None,
        )
        for name, solver in SOLVERS.items()
    ]
