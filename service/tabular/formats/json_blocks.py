"""Cutting JSON into blocks of whole rows, so that a large document is never in memory at once."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray
from pydantic_core import from_json

from service.errors import Invalid
from service.limits import Limits
from service.tabular.formats.source import row_too_long, wrong_charset

BLOCK_BYTES = 2 << 20


@dataclass(frozen=True)
class Block:
    data: bytes
    start: int
    ends: NDArray[np.intp]
    """The offset in `data` after each of its objects or arrays."""


def brackets(data: bytes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The offset of each bracket outside strings, and the depth after it."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    octets = np.frombuffer(data, np.uint8)
    # A square bracket differs from its brace in one bit.
    folded = octets | 0x20
    offsets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    offsets = offsets[np.searchsorted(np.flatnonzero(octets == ord('"')), offsets) % 2 == 0]
    return offsets, np.cumsum(np.where(folded[offsets] == ord("{"), 1, -1))


def parse_alike(block: Block, schema: pa.Schema, in_array: bool) -> pa.Table | None:
    """Objects with the keys and types of earlier ones, without a Python object for each value. Otherwise None."""
    octets = np.frombuffer(block.data, np.uint8).copy()
    if in_array and len(block.ends):
        commas = np.append(0, block.ends[:-1])
        if (octets[commas] != ord(",")).any():
            return None
        octets[commas] = ord(" ")
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(octets),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(octets) + 1),
            pyarrow.json.ParseOptions(schema, newlines_in_values=True, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table if table.num_rows == len(block.ends) else None


class Document:
    """A JSON file that is read by position, so that threads can share it."""

    def __init__(self, file: BinaryIO, limits: Limits) -> None:
        self._descriptor, self._limits = file.fileno(), limits
        self.size = os.fstat(self._descriptor).st_size

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._descriptor, min(size, self.size - start), start)

    def blocks(self, start: int, depth: int) -> Iterator[Block]:
        """The values from `start`, which lies `depth` deep, up to the bracket that closes them or the end.

        The last block may hold no value: it is whatever follows the last one.
        """
        want = BLOCK_BYTES
        while True:
            data = self.read(start, want)
            offsets, depths = brackets(data)
            closing = np.flatnonzero(depths < 0)[:1]
            if len(closing):
                data, offsets, depths = (
                    data[: offsets[closing[0]]],
                    offsets[: closing[0]],
                    depths[: closing[0]],
                )
            self.check_depth(depth + depths.max(initial=0))
            ends = offsets[depths == 0] + 1
            if len(closing) or start + len(data) == self.size:
                yield Block(data, start, ends)
                return
            if len(ends):
                yield Block(data[: ends[-1]], start, ends)
                start, want = start + int(ends[-1]), BLOCK_BYTES
            elif want > self._limits.max_row_bytes:
                raise row_too_long(f"The JSON value at line {self.line(start)}", self._limits)
            else:
                want *= 2

    def check_depth(self, depth: int) -> None:
        if depth > self._limits.max_json_depth:
            raise Invalid("too_deep", f"The JSON nests deeper than {self._limits.max_json_depth} (`max_json_depth`).")

    def line(self, offset: int) -> int:
        starts = range(0, offset, BLOCK_BYTES)
        return 1 + sum(self.read(start, min(BLOCK_BYTES, offset - start)).count(b"\n") for start in starts)

    def parse(self, data: bytes, start: int) -> Any:
        """NaN and Infinity are taken, as Python writes them."""
        try:
            return from_json(data, cache_strings="keys")
        except ValueError as error:
            try:
                data.decode()
            except UnicodeDecodeError as bad:
                line = self.line(start) + data.count(b"\n", 0, bad.start)
                raise wrong_charset(f"Line {line}", "UTF-8") from bad
            place = re.fullmatch(r"(.*) at line (\d+) column \d+", str(error))
            fault, line = (place[1], int(place[2])) if place else (str(error), 1)
            raise self.invalid(start, fault, line - 1) from error

    def invalid(self, offset: int, fault: str, more_lines: int = 0) -> Invalid:
        return Invalid("invalid_json", f"Line {self.line(offset) + more_lines} is not valid JSON: {fault}.")
