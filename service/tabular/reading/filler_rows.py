"""Rows of a sheet that are layout, not data: blank rows, comments and the notes under a table."""

import re

import numpy as np
from numpy.typing import NDArray

from service.errors import Notice, quoted
from service.tabular.cells.classify import Cells
from service.tabular.cells.kinds import Kind
from service.tabular.formats.source import Chunk

_NOTE = re.compile(r"#|\*|```|\x1a|\(\d+ rows?\b|(sources?|notes?)\s*:", re.IGNORECASE)


def filler_rows(chunk: Chunk, columns: list[Cells], keep_gaps: bool) -> tuple[NDArray[np.bool_], list[Notice]]:
    """With `keep_gaps`, a row of empty cells between others counts as data, as it does in a single column."""
    first, *rest = columns
    filler = np.zeros(len(chunk.rows), bool)
    ragged = np.searchsorted(chunk.rows, list(chunk.ragged))
    # Lower down, `#12` may be a cell. The lines that open a file without a header need no space after the mark.
    opening = {index for count, index in enumerate(np.sort(ragged), 1) if chunk.rows[index] == count}
    notes = [index for index in ragged if f"{first.text(index)} ".startswith("#" if index in opening else "# ")]
    if all(Kind.EMPTY in cells.counts for cells in rest):
        rest_empty = np.ones(len(chunk.rows), bool)
        for cells in rest:
            rest_empty &= cells.meanings.kinds == Kind.EMPTY
        blank = rest_empty & (first.meanings.kinds == Kind.EMPTY)
        blank[ragged] = False
        data = np.flatnonzero(~rest_empty if rest else ~blank)
        footer = data[-1] + 1 if len(data) else 0
        begin = 0 if rest and not keep_gaps else footer if chunk.last else len(blank)
        filler[begin:] = blank[begin:]
        filler |= np.isin(chunk.rows, chunk.empty_lines)
        if chunk.last and rest:
            set_apart = np.logical_or.accumulate(blank[footer:])
            notes += [
                index
                for index in (footer + np.flatnonzero(first.meanings.kinds[footer:] == Kind.WORD)).tolist()
                if set_apart[index - footer] or _NOTE.match(first.text(index))
            ]
    if not notes:
        return filler, []
    filler[notes] = True
    message = f"Row {chunk.rows[notes[0]]} ({quoted(first.text(notes[0]))}) was left out as a note"
    more = len(set(notes)) - 1
    return filler, [Notice("note_skipped", message + (f", with {more} more." if more else "."))]
