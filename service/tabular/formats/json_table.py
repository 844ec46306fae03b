"""JSON and JSON Lines: rows as objects, rows as arrays beside `columns`, or an object of columns."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from service.errors import Invalid, TooLarge, quoted
from service.limits import Limits
from service.tabular.formats.json_blocks import BLOCK_BYTES, Block, Document, brackets, parse_alike
from service.tabular.formats.source import Chunk, Plain, Source, check_width, no_rows
from service.tabular.options import ReadOptions
from service.tabular.schema import Reading

_ROWS_MEMBER = re.compile(rb'"(?:rows|data|records|results|items|values)"\s*:\s*\[(?=\s*[\[\]{])')
_INDEX_KEY = re.compile(r"-?[0-9]+|[0-9]{4}-[0-9]{2}-[0-9]{2}.*")
_ARROW_TYPES = {
    frozenset(): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({float, int}): pa.float64(),
    frozenset({int}): pa.int64(),
    frozenset({str}): pa.string(),
    frozenset({bool}): pa.bool_(),
}


def _not_a_table(fault: str) -> Invalid:
    return Invalid(
        "not_a_table",
        f'{fault}. A JSON table is an array of objects, or {{"columns": [...], "rows": [[...]]}}.',
    )


class JsonSource(Source):
    """A JSON table, parsed in blocks of rows; an object of columns is read whole."""

    def __init__(self, file: BinaryIO, start: int, reading: Reading, options: ReadOptions, limits: Limits) -> None:
        super().__init__(reading)
        self._document, self._limits = Document(file, limits), limits
        self._whole: dict[str, Any] | None = None
        self._whole_keys: list[str] = []
        self._wrapped = self._header_first = False
        self._usual: pa.Schema | None = None
        head = self._document.read(start, BLOCK_BYTES)
        text = head.lstrip()
        self._start = start = start + len(head) - len(text)
        if not text:
            raise no_rows()
        if text[:1] not in b"[{":
            raise self._document.invalid(start, f"it starts with {quoted(text[:20].decode(errors='replace'))}")
        offsets, depths = brackets(text)
        self._document.check_depth(depths.max(initial=0))
        closed = offsets[depths == 0][:1]
        if options.format == "jsonl" or (len(closed) and text[closed[0] + 1 :].strip()[:1] in (b"{", b"[")):
            reading.format = "jsonl"
        elif text.startswith(b"["):
            self._start += 1
        else:
            inner = set((offsets[depths == 2] + 1).tolist())
            member = next((m for m in _ROWS_MEMBER.finditer(text) if m.end() in inner), None)
            if member:
                self._open_wrapper(text[: member.end()])
            else:
                data = self._rest(start)
                self._whole, self._whole_keys = self._document.parse(data, start), _keys(data)
                return
        self._check_keys()

    def _rest(self, start: int) -> bytes:
        if self._document.size - start > self._limits.max_request_bytes:
            raise TooLarge(
                "too_large",
                f"JSON that is not laid out in rows may have {self._limits.max_request_bytes} bytes "
                "(`max_request_bytes`). Send an array of objects, or JSON Lines.",
            )
        return self._document.read(start, self._document.size)

    def _open_wrapper(self, before: bytes) -> None:
        """Parses what surrounds the rows, where the column names may come before or after them."""
        self._start, self._wrapped = self._start + len(before), True
        end = max(block.start + len(block.data) for block in self._document.blocks(self._start, 2))
        names = self._document.parse(before + self._rest(end), end).get("columns")
        if names is not None:
            if not isinstance(names, list) or any(isinstance(name, dict | list) for name in names):
                raise _not_a_table("`columns` is not a list of names")
            self.names = self.name_columns(["" if name is None else name for name in names], self._limits)

    def _check_keys(self) -> None:
        """Takes names from a first row of text, and refuses a first object that repeats a key."""
        block = next(self._document.blocks(self._start, 0))
        if not len(block.ends):
            return
        data = block.data[: block.ends[0]]
        first = self._document.parse(data, block.start)
        if isinstance(first, dict):
            self.name_columns(_keys(data), self._limits)
        elif not self.names:
            if not all(isinstance(name, str) for name in first):
                raise _not_a_table("The rows are arrays, and nothing names their columns")
            self.names, self._header_first = self.name_columns(first, self._limits), True

    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        if self._whole is not None:
            yield partial(self._from_object, self._whole)
            return
        lines = self.reading.format == "jsonl"
        first, end = 1, self._start
        for block in self._document.blocks(self._start, 0 if lines else 1 + self._wrapped):
            yield partial(self._from_block, block, first, self._usual)
            first, end = first + len(block.ends), block.start + len(block.data)
        rest = self._document.read(end, BLOCK_BYTES).strip()
        if not self._wrapped and rest != (b"" if lines else b"]"):
            raise self._document.invalid(end, "text follows the table" if rest else "the array is never closed")

    def _from_block(self, block: Block, first: int, usual: pa.Schema | None) -> Chunk:
        if usual and (table := parse_alike(block, usual, in_array=self.reading.format != "jsonl")):
            columns = {name: table[name].combine_chunks() for name in usual.names}
            return Chunk(columns, np.arange(first, first + table.num_rows))
        if self.reading.format == "jsonl":
            joined = np.insert(np.frombuffer(block.data, np.uint8), block.ends[:-1], ord(",")).tobytes()
            rows = self._document.parse(b"[" + joined + b"]", block.start)
        elif first == 1:
            rows = self._document.parse(b"[" + block.data + b"]", block.start)
        else:
            # A later block starts with the comma after the previous row.
            rows = self._document.parse(b"[[]" + block.data + b"]", block.start)[1:]
        if self._header_first and first == 1:
            rows, first = rows[1:], 2
        chunk = self._from_rows(rows, first)
        if rows and isinstance(rows[0], dict):
            self._usual = None if chunk.exact else pa.schema({name: a.type for name, a in chunk.columns.items()})
        return chunk

    def _from_object(self, members: dict[str, Any]) -> Chunk:
        values = list(members.values())
        tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        aligned = len(values) > 1 and all(isinstance(v, list) and len(v) == len(values[0]) for v in values)
        if len(tables) == 1 and not aligned:
            return self._from_rows(tables[0], 1)
        if values and all(isinstance(value, dict) for value in values):
            if _holds_rows(members):
                return self._from_rows(values, 1)
            # As pandas writes by default: each column maps the index to its values.
            index = dict.fromkeys(chain.from_iterable(values))
            self._check_density(len(index), len(values), sum(map(len, values)))
            values = [list(map(column.get, index)) for column in values]
        if not values or not all(isinstance(value, list) for value in values):
            if any(isinstance(value, list) for value in values):
                raise _not_a_table("The object holds no rows")
            return self._from_rows([members], 1)
        for name, column in zip(members, values, strict=True):
            if len(column) != len(values[0]):
                raise _not_a_table(f"{quoted(name)} has {len(column)} values, and the first {len(values[0])}")
        chunk = Chunk({}, np.arange(1, len(values[0]) + 1))
        self._fill(chunk, self.name_columns(self._whole_keys, self._limits), values)
        return chunk

    def _from_rows(self, rows: list[Any], first: int) -> Chunk:
        chunk = Chunk({}, np.arange(first, first + len(rows)))
        if not rows:
            return chunk
        shape = list if self.names and not isinstance(rows[0], dict) else dict
        if set(map(type, rows)) != {shape}:
            row = first + next(index for index, row in enumerate(rows) if not isinstance(row, shape))
            raise _not_a_table(f"Row {row} is not an {'array' if shape is list else 'object'}")
        if shape is dict:
            keys = list(dict.fromkeys(chain.from_iterable(rows)))
            check_width(len(keys), self._limits)
            cells = sum(map(len, rows))
            self._check_density(len(rows), len(keys), cells)
            whole = cells == len(rows) * len(keys)
            columns = [list(map(itemgetter(k), rows)) if whole else [row.get(k) for row in rows] for k in keys]
            self._fill(chunk, self.name_columns(keys, self._limits), columns)
            return chunk
        width = len(self.names)
        if set(map(len, rows)) != {width}:
            self._check_density(len(rows), width, sum(map(len, rows)))
            for index, row in enumerate(rows):
                if len(row) != width:
                    chunk.ragged[first + index] = f"has {len(row)} values for {width} columns"
                    rows[index] = (row + [None] * width)[:width]
        self._fill(chunk, self.names, list(zip(*rows, strict=True)))
        return chunk

    @staticmethod
    def _check_density(rows: int, columns: int, cells: int) -> None:
        if rows * columns > 100 * cells + 1_000_000:
            raise _not_a_table("The rows have almost no columns in common")

    def _fill(self, chunk: Chunk, names: Sequence[str], columns: Sequence[Sequence[Any]]) -> None:
        for name, values in zip(names, columns, strict=True):
            types = frozenset(map(type, values)) - {type(None)}
            if types == {dict}:
                nested = self._from_rows([value or {} for value in values], 1)
                arrays = {f"{name}.{key}": array for key, array in nested.columns.items()}
                chunk.exact |= {f"{name}.{key}": array for key, array in nested.exact.items()}
            else:
                try:
                    arrays = {name: pa.array(values, _ARROW_TYPES[types])}
                except (KeyError, OverflowError, pa.ArrowInvalid):
                    arrays = {name: pa.array(map(_spell, values), pa.string())}
                    floats = [value if isinstance(value, float) else None for value in values]
                    chunk.exact[name] = pa.array(floats, pa.float64())
            if repeated := arrays.keys() & chunk.columns.keys():
                raise Invalid("duplicate_column", f"A key and a nested one are both named {quoted(min(repeated))}.")
            chunk.columns |= arrays


def _keys(data: bytes) -> list[str]:
    """Those of a valid object, with any that it repeats."""
    return [key for key, _ in json.loads(data, object_pairs_hook=list, parse_float=len, parse_int=len)]


def _holds_rows(members: dict[str, dict[str, Any]]) -> bool:
    """Whether an object of objects has one for each row, as with pandas' `orient="index"`, or for each column."""
    if all(map(_INDEX_KEY.fullmatch, next(iter(members.values())))):
        return False
    # A column has one type, where a row may have several.
    shapes = {
        tuple(isinstance(value, str) for value in inner.values())
        for inner in members.values()
        if None not in inner.values()
    }
    return all(map(_INDEX_KEY.fullmatch, members)) or [len(set(shape)) for shape in shapes] == [2]


def _spell(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
