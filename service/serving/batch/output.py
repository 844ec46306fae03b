"""Writing a scored table: the user's columns as they came, then the answers."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from service.serving.batch.request import OutputFormat
from service.tabular.cells.classify import Cells, as_text
from service.tabular.cells.kinds import ABSENT, NUMBERS, Kind, among
from service.tabular.reading.cell_counts import CellCounts
from service.tabular.reading.plan import ColumnPlan

_FORMULA = r"^(?:\s*[-=+@]|[\t\r])"
_HARMLESS = NUMBERS | {Kind.EMPTY, Kind.COMPLEX}

ArrowType = Literal["int64", "float64", "bool", "string"]
Write = Callable[[Sequence[str], Sequence[pa.Array]], None]


def inert(text: pa.Array) -> pa.Array:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    risky = pc.and_(pc.match_substring_regex(text, _FORMULA), pc.not_equal(text, "-"))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text) if risky.true_count else text


def for_csv(cells: Cells) -> pa.Array:
    text = as_text(cells.array)
    if cells.counts.keys() <= _HARMLESS:
        return text
    if cells.encoded:
        # Trimming may have taken off a leading tab, so only a sign is ruled out here.
        starts = pc.utf8_slice_codeunits(cells.encoded[0], 0, 1)
        signed = pc.is_in(starts, pa.array(list("-=+@"))).true_count
        if not signed and not any(pc.starts_with(text, lead).true_count for lead in "\t\r"):
            return text
    return pc.if_else(pa.array(among(cells.meanings.kinds, _HARMLESS)), text, inert(text))


def arrow_type(plan: ColumnPlan, counts: CellCounts) -> ArrowType:
    """Text becomes numbers or booleans only if no cell loses anything by it."""
    lossless = counts.kinds.keys() <= (plan.accepted - {Kind.CODE}) | ABSENT and not any(counts.units)
    if lossless and plan.type == "boolean":
        return "bool"
    if lossless and plan.type == "number" and not counts.rounded:
        return "int64" if counts.whole else "float64"
    return "string"


def for_arrow(cells: Cells, plan: ColumnPlan, kind: ArrowType) -> pa.Array:
    if kind == "string":
        return as_text(cells.array)
    values = plan.values(cells)
    return pa.array(values, mask=np.isnan(values)).cast(kind, safe=False)


@contextmanager
def table_writer(path: Path, output: OutputFormat) -> Iterator[Write]:
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        writer = None

        def write_csv(names: Sequence[str], arrays: Sequence[pa.Array]) -> None:
            if not file.tell():
                header = io.StringIO()
                csv.writer(header).writerow(inert(pa.array(names, pa.string())).to_pylist())
                file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            table = pa.table(list(arrays), [str(position) for position in range(len(arrays))])
            # Writing to the file itself, the library would lose the errno of a full disk.
            rows = io.BytesIO()
            pl.DataFrame(table).write_csv(rows, include_header=False)
            file.write(rows.getbuffer())

        def write_arrow(names: Sequence[str], arrays: Sequence[pa.Array]) -> None:
            nonlocal writer
            # An Arrow file holds one dictionary for a column, and chunks may each have their own.
            plain = [array.dictionary_decode() if pa.types.is_dictionary(array.type) else array for array in arrays]
            batch = pa.record_batch(plain, names=list(names))
            if writer is None:
                writer = stack.enter_context(_open(stack.enter_context(pa.OSFile(str(path), "wb")), batch, output))
            writer.write_batch(batch)

        yield write_csv if output == "csv" else write_arrow


def _open(file: pa.OSFile, batch: pa.RecordBatch, output: OutputFormat) -> pq.ParquetWriter:
    if output == "parquet":
        # Trying a dictionary on floats takes longer than writing them.
        repetitive = [field.name for field in batch.schema if not pa.types.is_floating(field.type)]
        return pq.ParquetWriter(file, batch.schema, use_dictionary=repetitive)
    return (pa.ipc.new_stream if output == "arrow" else pa.ipc.new_file)(file, batch.schema)
