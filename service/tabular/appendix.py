"""What a dataset's file holds beside its rows: checksums, and attachments such as a long list of levels.

Each is the metadata of an empty record batch after the last partition, where reading the rows never touches it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as checksum

from service.errors import Conflict

MARK = {b"fitline.appendix": b"1"}
"""In the schema of a file that has one."""


def damaged(dataset: str) -> Conflict:
    return Conflict(
        "dataset_damaged", f"The file of dataset {dataset} is damaged. Upload it again, or restore it from a backup."
    )


@contextmanager
def damage_errors(dataset: str) -> Iterator[None]:
    """What Arrow raises on bytes that make no sense. The system's own failures have an errno."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, FileNotFoundError) or (isinstance(error, OSError) and error.errno):
            raise
        raise damaged(dataset) from error


def checksums_of(columns: Iterable[NDArray[Any]]) -> NDArray[np.uint64]:
    return np.fromiter(map(checksum, columns), np.uint64)  # type: ignore[arg-type]  # an array is a buffer


def write_appendix(
    writer: pa.ipc.RecordBatchFileWriter,
    schema: pa.Schema,
    checksums: list[NDArray[np.uint64]],
    attachments: Mapping[str, bytes],
) -> None:
    """`checksums` has each partition's, column by column."""
    nothing = {kind: pa.array([], kind) for kind in set(schema.types)}
    empty = pa.RecordBatch.from_arrays([nothing[kind] for kind in schema.types], schema=schema)
    for content in attachments.values():
        writer.write_batch(empty, {b"content": content})
    index = {name: (len(checksums) + place, checksum(data)) for place, (name, data) in enumerate(attachments.items())}
    writer.write_batch(empty, {b"checksums": np.array(checksums, "<u8").tobytes(), b"index": orjson.dumps(index)})


class Appendix:
    """Of an open file. One from before there were appendices has nothing attached, and passes every check."""

    def __init__(self, reader: pa.ipc.RecordBatchFileReader, dataset: str) -> None:
        self._reader, self._dataset = reader, dataset
        self._checksums: NDArray[np.uint64] | None = None
        self._index: dict[str, tuple[int, int]] = {}
        self.partitions: int = reader.num_record_batches
        if MARK.keys() <= (reader.schema.metadata or {}).keys():
            last = self._metadata(reader.num_record_batches - 1)
            self._checksums = np.frombuffer(last[b"checksums"], "<u8").reshape(-1, len(reader.schema) or 1)
            self._index = orjson.loads(last[b"index"])
            self.partitions = len(self._checksums)

    def _metadata(self, number: int) -> Any:
        return self._reader.get_batch_with_custom_metadata(number).custom_metadata

    def verify(self, partition: int, positions: list[int] | NDArray[np.intp], columns: Iterable[NDArray[Any]]) -> None:
        if self._checksums is not None and (self._checksums[partition, positions] != checksums_of(columns)).any():
            raise damaged(self._dataset)

    def verify_attachments(self) -> None:
        for name in self._index:
            self.attachment(name)

    def attachment(self, name: str) -> bytes | None:
        if name not in self._index:
            return None
        number, expected = self._index[name]
        with damage_errors(self._dataset):
            content: bytes = self._metadata(number)[b"content"]
        if checksum(content) != expected:
            raise damaged(self._dataset)
        return content
