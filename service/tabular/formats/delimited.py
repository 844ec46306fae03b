"""CSV, TSV and their kin."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from typing import BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from service.errors import Invalid, Notice, quoted
from service.limits import Limits
from service.tabular.formats.delimiters import find_delimiter, split_lines
from service.tabular.formats.header import SAMPLE_ROWS, find_header, has_row_names
from service.tabular.formats.lines import Block, blocks, quoted_cell
from service.tabular.formats.source import (
    Chunk,
    Plain,
    Source,
    Spool,
    check_width,
    row_too_long,
    wrong_charset,
)
from service.tabular.options import ReadOptions
from service.tabular.schema import PADDING, Reading

BLOCK_BYTES = 4 << 20
_SAMPLE_BYTES = 1 << 20
# Past this, what Polars spends on each column outweighs what it saves on each cell.
_MOST_PLAIN_COLUMNS = 1024
_MOST_PADDING = 1 << 22
_STRAY_RETURN = ". A lone carriage return ends it. If that is part of a cell, save the file with all text in quotes"
_SEP_LINE = re.compile(r'"?sep=([ -!#-~\t])"?[,;\t ]*[\r\n]*', re.IGNORECASE)


class DelimitedSource(Source):
    """A text table with a row on each line, parsed in blocks."""

    def __init__(
        self, file: BinaryIO, start: int, reading: Reading, spool: Spool, options: ReadOptions, limits: Limits
    ) -> None:
        super().__init__(reading)
        self._file, self._start, self._limits = file, start, limits
        lines = self._first_lines(options.header_row or 0)
        declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
        if declared:
            lines[0] = "\n"
        delimiter = find_delimiter(lines, options.separator() or (declared[1] if declared else None))
        reading.delimiter = delimiter if isinstance(delimiter, str) else " "
        self._delimiter = delimiter if isinstance(delimiter, str) else "\t"
        if not isinstance(delimiter, str):
            spaced = map(_check_utf8, blocks(file, start, 0, " ", repeat(BLOCK_BYTES), limits))
            self._file, self._start = spool(map(delimiter.with_tabs, spaced)), 0
            lines = self._first_lines(options.header_row or 0)
        self._read_header(lines, options)

    def _read_header(self, lines: list[str], options: ReadOptions) -> None:
        rows = [[cell.strip(PADDING) for cell in row] for row in split_lines(lines, self._delimiter)]
        check_width(max(map(len, rows), default=0), self._limits)
        found = find_header(rows, options)
        self.notices += found.notices
        top = self._header_row = self.reading.header_row = found.row
        skipped = options.skipped_ranges()
        body = [row for n, row in enumerate(rows[top:], top + 1) if any(row) and not any(n in s for s in skipped)]
        usual = Counter(map(len, body)).most_common(1)[0][0] if body else 0
        header = found.names or [""] * max(1, usual)
        quotes = any(line.startswith(f'"{body[0][0]}"') for line in lines[top:]) if body else False
        if usual == len(header) + 1 and has_row_names(header, body, quotes, self._delimiter):
            header = ["", *header]
            message = f"Row {top} has one name fewer than the rows have cells, so the first were read as row names."
            self.notices.append(Notice("row_names", message))
        elif top and header[0] and not header[-1] and has_row_names(header[:-1], body, quotes, self._delimiter):
            message = f"The last column has no name. If the first holds row names, move those in row {top} one right."
            self.notices.append(Notice("row_names", message))
        if header[0].startswith("# ") and header[0][2:].isidentifier():
            header[0] = header[0][2:]  # as numpy.savetxt writes it
        kept = len(header)
        while kept > 1 and not header[kept - 1] and not any(any(row[kept - 1 : kept]) for row in body):
            kept -= 1
        self.names = self.name_columns(header[:kept], self._limits)
        # Rows may end in empty cells that the header lacks, or the other way round, if most of them do.
        self._width = usual if usual >= kept else len(header)
        self._widths = {self._width, len(header)}

    def _first_lines(self, header_row: int) -> list[str]:
        self._file.seek(self._start)
        text = io.TextIOWrapper(self._file, "utf-8", "surrogateescape", newline="")
        lines: list[str] = []
        size = 0
        for line in islice(iter(partial(text.readline, self._limits.max_row_bytes + 1), ""), 20_000):
            if len(line) > self._limits.max_row_bytes:
                raise row_too_long(f"Row {len(lines) + 1}", self._limits)
            try:
                size += len(line.encode())
            except UnicodeEncodeError as error:
                raise wrong_charset(f"Line {len(lines) + 1}", "UTF-8") from error
            lines.append(line)
            if len(lines) >= header_row + (SAMPLE_ROWS if size < _SAMPLE_BYTES else 4):
                break
        text.detach()
        return lines

    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        # Each column of a block has a fixed cost, which a wide table needs more rows to spread.
        least = min(self._width * BLOCK_BYTES // 1024, 6 * BLOCK_BYTES)
        # Nothing runs beside the first block, so it is small.
        sizes = chain([max(least, BLOCK_BYTES // 4)], repeat(max(least, BLOCK_BYTES)))
        for block in blocks(self._file, self._start, self._header_row, self._delimiter, sizes, self._limits):
            # Rows are padded to the header's width, which must not multiply the memory that a block takes.
            if block.rows * self._width > 2 * len(block.data) + _MOST_PADDING:
                raise Invalid(
                    "ragged_row",
                    f"Rows {block.first_row} to {block.first_row + block.rows - 1} are mostly empty lines, or far "
                    f"shorter than the header's {self._width} cells. Delete them, or pass the right `header_row`.",
                )
            yield partial(self._parse, block, plain())

    def _parse(self, block: Block, plain: Plain) -> Chunk:
        rows = np.arange(block.first_row, block.first_row + block.rows)
        ragged: dict[int, str] = {}
        parsed = self._parse_plain(block, plain)
        columns = parsed or self._parse_as_text(block, ragged)
        for position in range(len(self.names), self._width):
            if columns[position].null_count < block.rows:
                filled = pc.not_equal(pc.utf8_trim(columns[position], PADDING), "")
                for index in pc.indices_nonzero(filled).to_pylist():
                    ragged[int(rows[index])] = self._ragged(position + 1, columns[position][index].as_py())
        empty = block.empty_lines() if columns[-1].null_count and self._width > 1 else ()
        as_text = partial(self._parse, block, {}) if parsed else None
        return Chunk(dict(zip(self.names, columns, strict=False)), rows, {}, ragged, block.last, empty, as_text)

    def _parse_plain(self, block: Block, plain: Plain) -> list[pa.Array] | None:
        """Twice as fast, with no text kept for plain numbers. None for a block that needs a closer look."""
        if not plain or not block.regular or self._width > _MOST_PLAIN_COLUMNS:
            return None
        numbers = {str(position): plain[name] for position, name in enumerate(self.names) if name in plain}
        marks = {column.mark for column in numbers.values()}
        if None in marks and self._has_leading_zeros(block):
            numbers = {key: column for key, column in numbers.items() if column.mark}
        if not numbers:
            return None
        schema: dict[str, pl.DataType] = {str(position): pl.String() for position in range(self._width)}
        schema |= {key: pl.Float64() if column.mark else pl.Int64() for key, column in numbers.items()}
        nulls = {key: column.missing for key, column in numbers.items() if column.missing}
        try:
            frame = pl.read_csv(
                block.data,
                has_header=False,
                separator=self._delimiter,
                schema=schema,
                null_values=nulls or None,
                quote_char='"' if b'"' in block.data else None,
                decimal_comma="," in marks,
            )
        except (pl.exceptions.PolarsError, OSError):  # It takes a block that starts with `x^` for compressed.
            return None
        if frame.height != block.rows:
            return None
        # Polars pads a short row with nulls.
        if frame.to_series(-1).has_nulls() and self._delimiters(block) != block.rows * (self._width - 1):
            return None
        # With decimal commas it takes a point too, as in 1.234, so every point must be in a column of text.
        if "," in marks and b"." in block.data:
            points = frame.select(pl.col(pl.String).str.count_matches(".", literal=True).sum())
            if sum(column.item() for column in points) != block.data.count(b"."):
                return None
        table = frame.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        return [column.chunk(0) for column in table.columns]

    def _has_leading_zeros(self, block: Block) -> bool:
        """Whether a cell may be a code such as 02134, which would parse as a whole number."""
        octets = np.frombuffer(block.data, np.uint8)
        zeros = (octets[:-1] == ord("0")) & (octets[1:] - ord("0") < 10)
        # A cell may also start after a space, a quote or a line end, all of which sort before `#`.
        zeros[1:] &= (octets[:-2] < ord("#")) | (octets[:-2] == ord(self._delimiter))
        return bool(zeros.any())

    def _delimiters(self, block: Block) -> int:
        octets = np.frombuffer(block.data, np.uint8)
        found = octets == ord(self._delimiter)
        if b'"' in block.data:
            found &= ~np.logical_xor.accumulate(octets == ord('"'))
        return int(np.count_nonzero(found))

    def _parse_as_text(self, block: Block, ragged: dict[int, str]) -> list[pa.Array]:
        data = _check_utf8(block).data
        if not block.regular and b' "' in data:
            data = quoted_cell(self._delimiter).sub(rb"\1", data)
        odd: dict[int, list[str]] = {}

        def set_aside(row: pa.csv.InvalidRow) -> str:
            odd[row.number - 1] = next(split_lines([row.text], self._delimiter), [])
            return "skip"

        keys = [str(position) for position in range(self._width)]
        table = pa.csv.read_csv(
            pa.py_buffer(data),
            pa.csv.ReadOptions(use_threads=False, column_names=keys, block_size=len(data) + 1),
            pa.csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pa.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]
        if not odd:
            return columns
        for index, cells in odd.items():
            filled = [position for position, cell in enumerate(cells) if cell.strip(PADDING)]
            if filled and (len(cells) not in self._widths or filled[-1] >= len(self.names)):
                fault = self._ragged(len(cells), self._delimiter.join(cells))
                ragged[block.first_row + index] = fault + _STRAY_RETURN * block.ends_in_stray_return(index)
        # The rows set aside go back to their places, padded or cut.
        is_odd = np.zeros(block.rows, bool)
        is_odd[list(odd)] = True
        order = np.argsort(np.argsort(is_odd, kind="stable"))
        patches = (
            pa.array([cells[i] if i < min(len(cells), len(self.names)) else None for cells in odd.values()], "str")
            for i in range(self._width)
        )
        return [pa.concat_arrays(pair).take(order) for pair in zip(columns, patches, strict=True)]

    def _ragged(self, cells: int, text: str) -> str:
        return f"has {cells} cell{'s' * (cells != 1)} where the header has {len(self.names)}: {quoted(text)}"


def _check_utf8(block: Block) -> Block:
    if not block.data.isascii():
        try:
            block.data.decode()
        except UnicodeDecodeError as error:
            row = block.first_row + block.data.count(b"\n", 0, error.start)
            raise wrong_charset(f"Row {row}", "UTF-8") from error
    return block
