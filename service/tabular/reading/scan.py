"""One pass over a source: chunks are parsed and classified on threads, and handed on in order."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.errors import Invalid, Notice, listed, quoted
from service.limits import Limits
from service.tabular.cells.classify import STRING, Cells, Classifier
from service.tabular.cells.kinds import Kind
from service.tabular.cells.numbers import octets_of
from service.tabular.formats.source import (
    Chunk,
    Plain,
    PlainColumn,
    Source,
    cell_too_long,
    check_size,
    check_width,
    no_rows,
)
from service.tabular.options import ReadOptions
from service.tabular.reading.cell_counts import CellCounts
from service.tabular.reading.filler_rows import filler_rows
from service.tabular.reading.plan import ColumnPlan, plan_columns
from service.tabular.schema import ColumnType, match_names
from service.tabular.spelling import ExpectedColumn
from service.threads import ordered_map

Item = TypeVar("Item")
Plan = TypeVar("Plan")
Result = TypeVar("Result")

# One more than the cores, as each sometimes waits for the interpreter lock.
_THREADS = min(4, (os.cpu_count() or 1) + 1)


@dataclass
class Piece:
    """A chunk with its cells classified."""

    chunk: Chunk
    cells: dict[str, Cells]
    notes: list[Notice]

    def column(self, name: str) -> Cells:
        """JSON rows may leave a column out."""
        return self.cells.get(name) or Cells.empty(len(self.chunk.rows))


class Scan:
    """A reading of a source, which counts the kinds of cell in each column and so comes to a plan for it."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        limits: Limits,
        *,
        expected: Sequence[ExpectedColumn] = (),
        verbatim: bool = False,
    ) -> None:
        """`expected` columns are read as a model read them. `verbatim` keeps what writing the table out needs."""
        self.source, self.options, self._limits = source, options, limits
        self.cell_counts = {name: CellCounts() for name in source.names}
        self.rows = 0
        self._classifier = Classifier(options)
        self._skipped = options.skipped_ranges()
        self._asked = options.column_types()
        self._wanted = {column.name: column for column in expected}
        self._classifiers = {name: Classifier(options, column) for name, column in self._wanted.items()}
        self._declared, self.expected = self._match(self.cell_counts)
        self._verbatim = verbatim
        self._plain: Plain = {}

    def declared(self, name: str) -> ColumnType | None:
        return self._declared.get(name)

    def asked(self, name: str) -> bool:
        """Once the table is read: whether the request itself gave the column's type."""
        return name in self._asked_columns

    @cached_property
    def _asked_columns(self) -> dict[str, ColumnType]:
        return _by_own_name(self._asked, self.cell_counts)

    def _match(self, names: Iterable[str]) -> tuple[dict[str, ColumnType], dict[str, ExpectedColumn]]:
        """The types that columns were given and what a model expects of them, by the table's own names."""
        asked, expected = _by_own_name(self._asked, names), _by_own_name(self._wanted, names)
        return self.source.types | asked | {name: column.type for name, column in expected.items()}, expected

    def plans(self) -> dict[str, ColumnPlan]:
        return plan_columns(self.cell_counts, self.declared, self.options, self.source.reading.delimiter, self.expected)

    def run(self, decide: Callable[[], Plan], consume: Callable[[Plan, Iterator[Piece]], Result]) -> Result:
        """Consumes the table as its first chunk suggests, and again if the whole of it says otherwise."""
        with closing(self._pieces()) as pieces:
            surveyed = map(self._survey, pieces)
            first = next(surveyed, None)
            if first is None:
                raise no_rows()
            plan, rows = decide(), self.rows
            result = consume(plan, chain([first], surveyed))
        matches = zip(self._asked, match_names(list(self._asked), self.cell_counts), strict=True)
        if unknown := [name for name, found in matches if found is None]:
            raise Invalid(
                "unknown_column",
                f"`types` names {listed(unknown)}, but the table has {listed(self.cell_counts)}.",
            )
        if self.rows == rows or (final := decide()) == plan:
            return result
        with closing(self._pieces()) as pieces:
            return consume(final, pieces)

    def _pieces(self) -> Generator[Piece, None, None]:
        tasks = self.source.chunks(lambda: self._plain)
        # The first is read alone: a small table needs no threads, and a large one learns its plain columns.
        yield from filter(None, map(self._read, islice(tasks, 1)))
        with ThreadPoolExecutor(_THREADS) as pool:
            yield from filter(None, ordered_map(pool, self._read, tasks, ahead=_THREADS + 1))

    def _read(self, task: Callable[[], Chunk]) -> Piece | None:
        chunk = task()
        if self._skipped and len(chunk.rows):
            keep = np.ones(len(chunk.rows), bool)
            for rows in self._skipped:
                keep[slice(*np.searchsorted(chunk.rows, [rows.start, rows.stop]))] = False
            chunk = chunk.filter(keep)
        if not len(chunk.rows) or not chunk.columns:
            return None
        cells = self._classify(chunk)
        notes: list[Notice] = []
        if self.source.reading.header_row is not None:
            filler, notes = filler_rows(chunk, list(cells.values()), self._verbatim)
            if filler.any() and chunk.as_text:
                return self._read(chunk.as_text)
            if filler.all():
                return None
            if filler.any():
                chunk = chunk.filter(~filler)
                cells = self._classify(chunk)
        return Piece(chunk, cells, notes)

    def _classify(self, chunk: Chunk) -> dict[str, Cells]:
        # JSON rows may bring names that no earlier chunk had.
        declared, expected = self._match(self.cell_counts.copy() | chunk.columns)
        classifiers = {name: self._classifiers[column.name] for name, column in expected.items()}
        cells = self._classifier.classify_together(
            {
                name: array
                for name, array in chunk.columns.items()
                if declared.get(name) in (None, "number")
                and name not in chunk.exact
                and classifiers.get(name, self._classifier).missing_spellings == self._classifier.missing_spellings
            }
        )
        for name, array in chunk.columns.items():
            classified = cells.pop(name, None)
            cells[name] = classified or classifiers.get(name, self._classifier).classify(
                array, declared.get(name), chunk.exact.get(name)
            )
            self._check_lengths(name, cells[name].array, chunk)
        return cells

    def _check_lengths(self, name: str, array: pa.Array, chunk: Chunk) -> None:
        longest = self._limits.max_cell_length
        if array.type != STRING or array.get_total_buffer_size() <= longest:
            return
        if np.diff(octets_of(array)[1]).max() > longest:
            too_long = pc.indices_nonzero(pc.greater(pc.utf8_length(array), longest))
            if len(too_long):
                raise cell_too_long(f"Row {chunk.rows[too_long[0].as_py()]}, column {quoted(name)}", self._limits)

    def _survey(self, piece: Piece) -> Piece:
        for name, cells in piece.cells.items():
            if name not in self.cell_counts:
                self.cell_counts[name] = CellCounts()
            self.cell_counts[name].add(cells, piece.chunk.rows)
        self._declared, self.expected = self._match(self.cell_counts)
        self.rows += len(piece.chunk.rows)
        check_width(len(self.cell_counts), self._limits)
        check_size(self.rows * len(self.cell_counts), self._limits)
        if (self._plain or not piece.chunk.last) and not self._verbatim:
            self._plain = self._plain_columns()
        return piece

    def _plain_columns(self) -> Plain:
        """Once a column has shown its decimal mark, no spelling of a bare number can change its reading."""
        shown = {kind for counts in self.cell_counts.values() for kind in counts.kinds}
        mark = self.options.decimal or ("," if Kind.COMMA in shown and Kind.POINT not in shown else ".")
        sure, either = (Kind.COMMA, Kind.EITHER_COMMA) if mark == "," else (Kind.POINT, Kind.EITHER_POINT)
        bare = {Kind.EMPTY, Kind.MISSING, Kind.NUMBER, sure, either}
        contrary = {name for name, c in self.expected.items() if c.spelling and c.spelling.decimal not in (None, mark)}
        return {
            name: PlainColumn(
                counts.examples[Kind.MISSING].text if Kind.MISSING in counts.examples else None,
                mark if counts.kinds[sure] else None,
            )
            for name, counts in self.cell_counts.items()
            if (counts.kinds[sure] or not counts.kinds[either])
            and counts.kinds.keys() <= bare
            and counts.units.keys() == {""}
            and not counts.forms
            and self.declared(name) in (None, "number")
            and name not in contrary
        }


def _by_own_name(wanted: Mapping[str, Item], names: Iterable[str]) -> dict[str, Item]:
    matches = match_names(list(wanted), names) if wanted else []
    return {name: item for name, item in zip(matches, wanted.values(), strict=True) if name is not None}
