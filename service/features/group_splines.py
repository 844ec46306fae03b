"""The variables of a spec whose splines have their own knots in each group."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from service.features.encoder import Encoder, Variables
from service.features.functions.splines import as_in_r, pieces_of
from service.features.spec import ModelSpec
from service.features.transforms import Expression
from service.numerics.arrays import Array
from service.tabular.table import Columns

# Working the pieces out takes ten times their own memory.
_GROUPS_AT_ONCE = 2_000


@dataclass(frozen=True)
class GroupSplines:
    """An encoder whose spec has not learned its knots, and those of each group."""

    encoder: Encoder
    knots: tuple[Array, ...]
    """For each of the spec's `learners`: knots × groups."""

    def variables(self, columns: Columns, groups: Array) -> Variables:
        found = self._of_arguments.variables(columns, len(groups))
        values = list(found.values)
        for knots, pieces, places in zip(self.knots, self._pieces, self._places, strict=True):
            x, own = values[next(iter(places))], knots.take(groups, axis=1)
            piece = (x >= own).sum(axis=0)
            distance = x - own[np.maximum(piece - 1, 0), np.arange(len(x))]
            cells = groups * (len(knots) + 1) + piece
            for place, column in places.items():
                a, b, c, d = pieces[column].take(cells, axis=0).T
                values[place] = a + distance * (b + distance * (c + distance * d))
        return found._replace(values=values)

    def arguments(self, columns: Columns, rows: int) -> list[Array]:
        """What each spline is of."""
        values = self._of_arguments.variables(columns, rows).values
        return [values[next(iter(places))] for places in self._places]

    def learned(self, spec: ModelSpec, group: int) -> ModelSpec:
        """The spec with one group's knots."""
        pairs = zip(self.encoder.spec.learners, self.knots, strict=True)
        return spec.replaced({call: call._replace(constants=as_in_r(knots[:, group])) for call, knots in pairs}.get)

    @cached_property
    def _places(self) -> list[dict[int, int]]:
        """For each spline, the variables that are its columns, and which column each is."""
        parts = list(enumerate(variable.expression for variable in self.encoder.spec.variables))
        return [
            {at: int(part.constants[0]) for at, part in parts if part.arguments == (call,)}
            for call in self.encoder.spec.learners
        ]

    @cached_property
    def _of_arguments(self) -> Encoder:
        """The encoder in which each column of a spline is that spline's argument."""
        spec = self.encoder.spec

        def argument(step: Expression) -> Expression | None:
            return next((call.arguments[0] for call in spec.learners if step.arguments == (call,)), None)

        return replace(self.encoder, spec=spec.replaced(argument))

    @cached_property
    def _pieces(self) -> list[Array]:
        """For each spline, columns × (groups · pieces) × powers."""
        found = []
        for knots in self.knots:
            runs = np.split(knots.T, range(_GROUPS_AT_ONCE, knots.shape[1], _GROUPS_AT_ONCE))
            pieces = np.concatenate([pieces_of(run, like_r=True) for run in runs], axis=1)
            found.append(np.ascontiguousarray(pieces.reshape(4, -1, len(knots) - 1).T))
        return found
