"""Rows that would spoil a fit without spoiling a column: a second table, ragged rows, units and totals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from service.errors import Invalid, Notice, listed, quoted
from service.tabular.cells.kinds import ABSENT, Kind
from service.tabular.cells.patterns import Floats
from service.tabular.ranges import Extremes
from service.tabular.reading.plan import ColumnPlan
from service.tabular.reading.scan import Piece

_MEANS = ("average", "avg", "mean", "mittelwert", "moyenne")
_SUMS = (
    *("total", "totals", "sum", "subtotal", "sub-total", "totale", "totaal", "totalt", "summe", "gesamt"),
    *("somme", "suma", "soma", "summa", "ergebnis", "gesamtergebnis", "итого", "合計", "合计"),
)
_LABEL = rf"(?is)^(?:(?:{'|'.join(_SUMS + _MEANS)}|.* total)[: ]*$|total )"
_MOST_LABELS = 200
_NO_VALUES = ABSENT | {Kind.WORD}


def refuse_second_table(piece: Piece) -> None:
    """Names where the rows above have values, or rows of another width, after a gap or a title."""
    rows, ragged = piece.chunk.rows, piece.chunk.ragged
    valued = {name: cells for name, cells in piece.cells.items() if not cells.counts.keys() <= _NO_VALUES}
    words = [cells.meanings.kinds == Kind.WORD for cells in valued.values() if Kind.WORD in cells.counts]
    if not words and not ragged:
        return
    suspects = np.sum(words, axis=0) >= min(2, len(valued)) if words else np.zeros(len(rows), bool)
    suspects |= np.isin(rows, [row for row in ragged if row + 1 in ragged and row - 1 not in ragged])
    for index in (1 + np.flatnonzero(suspects[1:-1])[:_MOST_LABELS]).tolist():
        row, texts = rows[index], [cells.text(index) for cells in piece.cells.values()]
        if len(texts) > 1 and all(text == name for text, name in zip(texts, piece.cells, strict=True) if text):
            raise Invalid(
                "second_table",
                f"Row {row} repeats the header, so a second table starts there. Join the two with "
                f"`skip_rows={row}`, or read only the first with `skip_rows={row}-`.",
            )
        start = index
        while start > max(1, index - 3) and _is_title(piece, start - 1):
            start -= 1
        while index < min(len(rows) - 2, start + 3) and _is_title(piece, index):
            index += 1
        names = [text for cells in piece.cells.values() if (text := cells.text(index))]
        set_apart = start < index or rows[start] > rows[start - 1] + 1
        worded = all(cells.meanings.kinds[index] in _NO_VALUES for cells in piece.cells.values())
        if set_apart and worded and len(set(names)) == len(names) > 1:
            raise Invalid(
                "second_table",
                f"A second table starts at row {rows[start]}, with the columns {listed(names, 4)}. Read the first "
                f"with `skip_rows={rows[start]}-`, or the second with `header_row={rows[index]}`.",
            )


def _is_title(piece: Piece, index: int) -> bool:
    first, *rest = (cells.meanings.kinds[index] for cells in piece.cells.values())
    return bool(first == Kind.WORD) and all(kind == Kind.EMPTY for kind in rest)


def refuse_ragged(piece: Piece) -> None:
    if piece.chunk.ragged:
        row = min(piece.chunk.ragged)
        raise Invalid(
            "ragged_row",
            f"Row {row} {piece.chunk.ragged[row]}. Correct it, leave it out with `skip_rows={row}`, "
            "or pass the right `delimiter` or `header_row`.",
        )


def refuse_units(piece: Piece, plans: Mapping[str, ColumnPlan]) -> None:
    """A first row with no value but words, where the rows below have numbers."""
    words, labels = [], 0
    for name, cells in piece.cells.items():
        kind = cells.meanings.kinds[0]
        if kind in ABSENT:
            continue
        if plans[name].type == "category":
            labels += 1
        elif kind == Kind.WORD and kind in plans[name].strays:
            words.append(name)
        else:
            return
    # One word beside ordinary labels is a stray cell, which troubles only its column.
    if len(words) > (1 if labels else 0) and len(piece.cells) > 1:
        row = piece.chunk.rows[0]
        raise Invalid(
            "units_row",
            f"Row {row} looks like units or a second header: column {quoted(words[0])} has "
            f"{quoted(piece.cells[words[0]].text(0))}. Leave it out with `skip_rows={row}`, or use it "
            f"as the header with `header_row={row}`.",
        )


@dataclass
class _Suspect:
    row: int
    position: int
    values: Floats
    label: str
    column: str


class Totals:
    """Looks for rows that sum up the others: by their label, and by arithmetic."""

    def __init__(self, plans: Mapping[str, ColumnPlan]) -> None:
        self._numbers = [name for name, plan in plans.items() if plan.type == "number"]
        self._others = [name for name, plan in plans.items() if plan.type != "number"]
        self._rows = 0
        self._labelled: list[_Suspect] = []

    def add(self, piece: Piece, values: Mapping[str, NDArray[Any]]) -> None:
        columns = [values[name] for name in self._numbers]
        texts = {name: c.encoded[0] for name, c in piece.cells.items() if c.encoded and Kind.WORD in c.counts}
        for name, labels in zip(texts, _find_labels(list(texts.values())) if texts else (), strict=True):
            if labels.any() and len(self._labelled) < _MOST_LABELS:
                self._add_labelled(piece, name, labels[piece.cells[name].distinct()[1]], columns)
        self._rows += len(piece.chunk.rows)
        self._last_row, self._last_values = int(piece.chunk.rows[-1]), np.array([c[-1] for c in columns])
        self._last_is_bare = all(piece.column(name).meanings.kinds[-1] in ABSENT for name in self._others)

    @np.errstate(all="ignore")
    def _add_labelled(self, piece: Piece, name: str, labels: NDArray[np.bool_], columns: list[Floats]) -> None:
        start, agreeing = 0, []
        found = np.flatnonzero(labels)[:_MOST_LABELS].tolist()
        for index in found:
            values = np.array([column[index] for column in columns])
            label = piece.cells[name].text(index)
            self._labelled.append(_Suspect(int(piece.chunk.rows[index]), self._rows + index, values, label, name))
            group = np.array([np.nansum(column[start:index]) for column in columns])
            if index - start > 1 and _equal(values, group, 1e-4).any():
                agreeing.append(self._labelled[-1])
            start = index + 1
        # Subtotals agree with their groups as a rule; a firm called Total does so by chance.
        if 2 * len(agreeing) > len(found) - 1:
            raise _totals_row([suspect.row for suspect in self._labelled[-len(found) :]], _label(agreeing[0]))

    def finish(self, ranges: Mapping[str, Extremes]) -> list[Notice]:
        if not self._numbers:
            return []
        sums = np.array([ranges[name].total if name in ranges else 0 for name in self._numbers])
        labels = [suspect.label for suspect in self._labelled]
        with np.errstate(all="ignore"):
            for suspect in self._labelled:
                rest, alone = sums - suspect.values, labels.count(suspect.label) == 1
                if suspect.label.lower().rstrip(": ") in _MEANS:
                    sums_up = bool(_equal(suspect.values, rest / max(1, self._rows - 1), 1e-3).any())
                else:
                    at_end = suspect.position >= self._rows - 2 and not suspect.label.lower().startswith("total ")
                    sums_up = at_end or bool(_equal(suspect.values, rest, 1e-4).any())
                if alone and sums_up:
                    raise _totals_row([suspect.row], _label(suspect))
            self._refuse_unlabelled(sums)
        suspects = [s for s in self._labelled if s.label.lower().rstrip(": ") not in _MEANS]
        if not suspects:
            return []
        message = f"Row {suspects[0].row} was read as data, though {_label(suspects[0])}."
        return [Notice("possible_totals", message + " If it sums up other rows, leave it out with `skip_rows`.")]

    def _refuse_unlabelled(self, totals: Floats) -> None:
        values = self._last_values
        sums = _equal(values, totals - values, 1e-6) & (values != 1)
        needed = 1 if self._others else 2
        if self._rows > 4 and self._last_is_bare and sums.sum() >= needed and (sums | np.isnan(values)).all():
            names = listed((self._numbers[index] for index in np.flatnonzero(sums)), 3)
            raise _totals_row([self._last_row], f"it holds the sum of the other rows in {names}")


def _find_labels(columns: list[pa.Array]) -> list[NDArray[np.bool_]]:
    """In one search, as each has a fixed cost."""
    found = pl.Series(pa.concat_arrays(columns)).str.contains(_LABEL).to_numpy()
    return np.split(found, np.cumsum(list(map(len, columns)))[:-1])


def _equal(values: Floats, sums: Floats, tolerance: float) -> NDArray[np.bool_]:
    return np.abs(values - sums) < tolerance * np.abs(values)


def _label(suspect: _Suspect) -> str:
    return f"column {quoted(suspect.column)} has {quoted(suspect.label)}"


def _totals_row(rows: list[int], reason: str) -> Invalid:
    return Invalid(
        "totals_row",
        f"Row {rows[0]} looks like a totals row: {reason}. Leave it out with "
        f"`skip_rows={','.join(map(str, rows[:20]))}`, or keep it as data with `check_totals=false`.",
    )
