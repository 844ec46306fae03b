"""What the cells of each column have been so far."""

from collections import Counter
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.tabular.cells.classify import Cells
from service.tabular.cells.kinds import DATES, FRACTIONS, NUMBERS, Form, Kind, Meanings, among
from service.tabular.cells.number_dates import packed_dates
from service.tabular.reading.date_evidence import DateEvidence

_EXACT_INTEGERS = 2.0**53
_WORDS = frozenset({Kind.WORD, Kind.BOOLEAN})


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
    forms: dict[Form, Example] = field(default_factory=dict)
    answers: dict[str, float] | None = field(default_factory=dict)
    """Its words for true and false, while it has no other words."""
    whole: bool = True
    largest: float = 0
    """The size of the largest number, while all are whole."""
    packed_dates: bool = True
    """Whether all its numbers could be dates such as 20240131."""
    midnights: bool = True
    """Whether all its numbers are whole days in seconds."""
    dates: DateEvidence | None = None

    def add(self, cells: Cells, rows: NDArray[np.int64]) -> None:
        found = cells.meanings

        def example(index: int) -> Example:
            return Example(rows.item(index), cells.text(index)[:100], Kind(found.kinds.item(index)))

        for kind, count in cells.counts.items():
            self.kinds[kind] += count
            if kind not in self.examples:
                self.examples[kind] = example(found.kinds.tobytes().find(kind))
        for unit, index in found.units.items():
            if unit not in self.units:
                self.units[unit] = example(index)
        for form, index in found.forms.items():
            self.forms.setdefault(form, example(index))
        if self.answers is not None and cells.encoded and cells.counts.keys() & _WORDS:
            self.answers = None if (answers := _answers(cells)) is None else self.answers | answers
        if not found.units and "" not in self.units:
            bare = self.first(cells.counts.keys() & (FRACTIONS | {Kind.NUMBER}))
            self.units |= {"": bare} if bare else {}
        if not DATES.isdisjoint(cells.counts):
            self.dates = self.dates or DateEvidence()
            self.dates.add(found, among(found.kinds, DATES))
        if self.whole and not NUMBERS.isdisjoint(cells.counts):
            self._add_while_whole(found)

    def _add_while_whole(self, found: Meanings) -> None:
        ways = [found.values] if found.other is None else [found.values, found.other]
        self.whole = not 0 < found.values.item(0) % 1 < 1 and not any((np.floor(v) < v).any() for v in ways)
        if self.whole:
            self.largest = np.fmax.reduce(np.abs(found.values), initial=self.largest)
        if not self.whole or self.largest < 1e5:
            self.packed_dates = self.midnights = False
        if not self.packed_dates and not self.midnights:
            return
        values = found.values[among(found.kinds, NUMBERS)]
        for some in (values[:8], values):
            self.packed_dates = self.packed_dates and not np.isnan(packed_dates(some)).any()
            self.midnights = self.midnights and not (some % 86_400).any()

    def count(self, kinds: Container[Kind]) -> int:
        return sum([count for kind, count in self.kinds.items() if kind in kinds])

    def has(self, kinds: Collection[Kind]) -> bool:
        return not self.kinds.keys().isdisjoint(kinds)

    def first(self, kinds: Container[Kind]) -> Example | None:
        return min([example for kind, example in self.examples.items() if kind in kinds], default=None)

    @property
    def rounded(self) -> bool:
        """Whether its whole numbers have more digits than a float keeps."""
        return self.whole and self.largest >= _EXACT_INTEGERS


def _answers(cells: Cells) -> dict[str, float] | None:
    """None if a word is neither yes nor no."""
    found = cells.meanings
    words = among(found.kinds, _WORDS)
    if np.isnan(found.values[words]).any():
        return None
    texts, indices = cells.distinct()
    values = np.full(len(texts), np.nan)
    values[indices[words]] = found.values[words]
    return {texts[index].as_py(): values[index] for index in np.flatnonzero(~np.isnan(values))}
