"""Cutting delimited text into blocks of whole rows, so that threads can parse them apart."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from service.errors import Invalid
from service.limits import Limits
from service.tabular.formats.source import row_too_long

_LF, _CR, _QUOTE = b'\n\r"'
_NUMBER = re.compile(rb" *-?[0-9][0-9.,]* *")


@dataclass(frozen=True)
class Block:
    """The bytes of whole rows."""

    data: bytes
    first_row: int
    rows: int
    delimiter: str
    regular: bool
    """Quotes only enclose cells and no line ends in a bare CR, so that every parser reads it alike."""
    last: bool

    @cached_property
    def lengths(self) -> NDArray[np.intp]:
        """Of each row, in bytes."""
        breaks, outside, _, _ = _line_ends(self.data + b" ", self.delimiter)
        return np.diff(breaks[outside], prepend=0)

    @cached_property
    def _ends(self) -> NDArray[np.intp]:
        return np.cumsum(self.lengths)

    def ends_in_stray_return(self, index: int) -> bool:
        """Whether a row ends in a bare CR, among lines that end in LF."""
        return not self.regular and self.data[self._ends[index] - 1] == _CR and self.data.find(b"\n", 0, -1) >= 0

    def empty_lines(self) -> list[int]:
        starts = self._ends - self.lengths
        unprinted = np.flatnonzero(np.frombuffer(self.data, np.uint8)[starts] <= ord(" "))
        short = unprinted[self.lengths[unprinted] < 100].tolist()
        lines = (self.data[starts[index] : starts[index] + self.lengths[index]] for index in short)
        return [self.first_row + i for i, line in zip(short, lines, strict=True) if not line.strip(b" \r\n")]


def quoted_cell(delimiter: str) -> re.Pattern[bytes]:
    """Matches a quoted cell, closed or not, after any spaces. A quote elsewhere is only a character."""
    spaces = b"" if delimiter == " " else b" *"
    edge = re.escape(delimiter.encode())
    return re.compile(rb"(?<![^" + edge + rb"\r\n])" + spaces + rb'("(?:[^"]++|"")*+("|\Z))')


def blocks(
    file: BinaryIO, start: int, skip: int, delimiter: str, sizes: Iterator[int], limits: Limits
) -> Iterator[Block]:
    """The rows from byte `start` on, less the first `skip`, in blocks of about so many bytes each."""
    size = os.fstat(file.fileno()).st_size
    row, want = 1, next(sizes)
    while start < size:
        # The last block is never tiny, so that it holds all of a table's footer.
        last = size - start <= want + want // 4
        # Reading up to a line's end saves a copy.
        more = size - start - want if last else os.pread(file.fileno(), want >> 6, start + want).find(b"\n") + 1
        data = os.pread(file.fileno(), want + more, start)
        if last and not data.endswith(b"\n"):
            data += b"\n"
        if row > skip and len(data) <= limits.max_row_bytes and (rows := _count_simple_rows(data)):
            yield Block(data, row, rows, delimiter, True, last)
            start, row, want = start + len(data), row + rows, next(sizes)
            continue
        breaks, outside, regular, in_quotes = _line_ends(data, delimiter)
        ends = breaks[outside]
        overlong = not len(ends) and len(data) > limits.max_row_bytes
        if in_quotes and (last or overlong):
            raise _unclosed_quote(row + len(ends))
        lengths = np.diff(ends, prepend=0)
        long_rows = np.flatnonzero(lengths > limits.max_row_bytes)
        if overlong or len(long_rows):
            raise row_too_long(f"Row {row + (0 if overlong else long_rows[0])}", limits)
        if not len(ends):
            want *= 2
            continue
        if len(ends) < len(breaks):
            for index in np.unique(np.cumsum(outside)[~outside]).tolist():
                text = data[ends[index - 1] if index else 0 : ends[index]] if index < len(ends) else b""
                if _swallows_rows(text, delimiter):
                    raise _unclosed_quote(row + index)
        skipped = max(0, skip - row + 1)
        if skipped < len(ends):
            begin = ends[skipped - 1] if skipped else 0
            yield Block(data[begin : ends[-1]], row + skipped, len(ends) - skipped, delimiter, regular, last)
        start, row, want = start + int(ends[-1]), row + len(ends), next(sizes)


def _count_simple_rows(data: bytes) -> int:
    """0 unless each line is a row, which is quicker to tell than where each ends."""
    if not data.endswith(b"\n") or b'"' in data:
        return 0
    octets = np.frombuffer(data, np.uint8)
    breaks = octets == _LF
    return 0 if b"\r" in data and ((octets[:-1] == _CR) > breaks[1:]).any() else int(np.count_nonzero(breaks))


def _unclosed_quote(row: int) -> Invalid:
    return Invalid(
        "unclosed_quote", f'Row {row} opens a quote (") that runs on over the rows below. Close or remove it.'
    )


def _swallows_rows(text: bytes, delimiter: str) -> bool:
    """Whether each line of a row would be a row by itself, as between two stray quotes or ditto marks."""
    lines = [line.split(delimiter.encode()) for line in text.splitlines()]
    if len(set(map(len, lines))) != 1:
        return False
    width = 1 + quoted_cell(delimiter).sub(b"", text).count(delimiter.encode())
    columns = zip(*lines, strict=True)
    return len(lines[0]) == width > 1 and any(all(map(_NUMBER.fullmatch, cells)) for cells in columns)


def _line_ends(data: bytes, delimiter: str) -> tuple[NDArray[np.intp], NDArray[np.bool_], bool, bool]:
    """The offset after each line, which of those end rows, if all is regular, and if it stops in quotes."""
    octets = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero(octets == _LF)
    regular = True
    if b"\r" in data:
        returns = np.flatnonzero(octets[:-1] == _CR)
        bare = returns[octets[returns + 1] != _LF]
        if len(bare):
            breaks, regular = np.sort(np.concatenate([breaks, bare])), False
    if b'"' not in data:
        return breaks + 1, np.ones(len(breaks), bool), regular, False
    quotes = np.flatnonzero(octets == _QUOTE)
    edges = np.zeros(256, bool)
    edges[[_LF, _CR, _QUOTE, ord(delimiter)]] = True
    opening, closing = quotes[::2], quotes[1::2]
    if not edges[octets[opening[opening > 0] - 1]].all():
        spans = (cell.span(1) if cell[2] else [cell.start(1)] for cell in quoted_cell(delimiter).finditer(data))
        quotes, regular = np.array([offset for span in spans for offset in span], np.intp), False
    elif not edges[octets[closing[closing < len(data) - 1] + 1]].all():
        regular = False
    outside = np.searchsorted(quotes, breaks, side="right") % 2 == 0
    return breaks + 1, outside, regular, len(quotes) % 2 == 1
