"""What the cells of each column have been so far."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.tabular.cells.classify import Cells
from service.tabular.cells.kinds import FRACTIONS, NUMBERS, Kind

_EXACT_INTEGERS = 2.0**53


class Example(NamedTuple):
    row: int
    text: str
    kind: Kind


@dataclass
class CellCounts:
    """How many cells of each kind a column has had, with the first of each for messages."""

    kinds: Counter[Kind] = field(default_factory=Counter)
    examples: dict[Kind, Example] = field(default_factory=dict)
    """The first cell of each kind."""
    units: dict[str, Example] = field(default_factory=dict)
    whole: bool = True
    largest: float = 0
    """The size of the largest number, while all are whole."""

    def add(self, cells: Cells, rows: NDArray[np.int64]) -> None:
        found = cells.meanings

        def example(index: int) -> Example:
            return Example(rows.item(index), cells.text(index)[:100], Kind(found.kinds.item(index)))

        for kind, count in cells.counts.items():
            self.kinds[kind] += count
            if kind not in self.examples:
                self.examples[kind] = example(int((found.kinds == kind.value).argmax()))
        for unit, index in found.units.items():
            if unit not in self.units:
                self.units[unit] = example(index)
        if not found.units and "" not in self.units:
            bare = self.first(cells.counts.keys() & (FRACTIONS | {Kind.NUMBER}))
            self.units |= {"": bare} if bare else {}
        if self.whole:
            self.whole = not any(v is not None and (np.floor(v) < v).any() for v in (found.values, found.other))
        if self.whole and not NUMBERS.isdisjoint(cells.counts):
            self.largest = np.fmax.reduce(np.abs(found.values), initial=self.largest)

    def count(self, kinds: Container[Kind]) -> int:
        return sum([count for kind, count in self.kinds.items() if kind in kinds])

    def first(self, kinds: Container[Kind]) -> Example | None:
        return min([example for kind, example in self.examples.items() if kind in kinds], default=None)

    @property
    def rounded(self) -> bool:
        """Whether its whole numbers have more digits than a float keeps."""
        return self.whole and self.largest >= _EXACT_INTEGERS

    @property
    def counts(self) -> Counter[Kind]:
        return self.kinds


Tally = CellCounts
