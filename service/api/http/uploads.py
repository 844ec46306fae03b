"""Tables as they arrive: streamed to a temporary file, then read in the pool."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self

from fastapi import Request
from fastapi.responses import FileResponse
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.types import Receive, Scope, Send

from service.api.http.bodies import declared_length
from service.api.http.state import Service
from service.errors import Invalid, Malformed, TooLarge, quoted
from service.jobs.tasks.training import read_upload
from service.store.scratch import remove_folder
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo
from service.tabular.spelling import ExpectedColumn

TABLE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "One table as CSV, TSV, text aligned with spaces, JSON, JSON Lines, Parquet, Arrow IPC, xlsx,"
        " xls or ods; plain, or in gzip, zstd or zip. The format is known from the bytes, whatever the content type."
        " It may also come as the field `file` of a multipart form.",
        # With the form as a second type, OpenAPI Generator's Java imports a class that it never writes.
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
"""The `openapi_extra` of a route that takes a table."""

_WRITE_BYTES = 2 << 20
_WRITE_PIECES = 1 << 10


@dataclass(frozen=True)
class Upload:
    path: Path
    filename: str | None

    def digest(self) -> bytes:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()


@asynccontextmanager
async def scratch_folder(service: Service) -> AsyncIterator[Path]:
    """A folder that goes when the block ends or, after a crash, when the service next runs."""
    folder = service.scratch.new_folder()
    try:
        yield folder
    finally:
        await asyncio.to_thread(remove_folder, folder)


class ScratchResponse(FileResponse):
    """An answer that is streamed from a `file` in a scratch folder, so that one which nobody reads holds no memory."""

    chunk_size = 1 << 18

    def __init__(self, folder: Path) -> None:
        self.file = folder / "answer"
        super().__init__(self.file)

    @classmethod
    @asynccontextmanager
    async def written(cls, service: Service) -> AsyncIterator[Self]:
        """For a block that writes the file. The folder goes if that fails, or else once the answer has been sent."""
        response = cls(service.scratch.new_folder())
        try:
            yield response
        except BaseException:
            await asyncio.to_thread(remove_folder, response.file.parent)
            raise

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await asyncio.to_thread(remove_folder, self.file.parent)


async def spool(request: Request, service: Service, folder: Path) -> Upload:
    """Writes the raw body, or its multipart field `file`, into the folder."""
    limit = service.settings.max_upload_bytes
    _check_size(declared_length(request.scope), limit)
    path = folder / "upload"
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    with path.open("wb") as file:
        if media_type.lower() != b"multipart/form-data":
            await _copy(request, file.writelines, limit)
            return Upload(path, None)
        try:
            form = _FileField(parameters.get(b"boundary", b""), file)
            await _copy(request, lambda pieces: form.parser.write(b"".join(pieces)), limit)
        except FormParserError:
            raise _broken_form() from None
        return Upload(path, form.finish())


async def read_as_table(
    service: Service, upload: Upload, options: ReadOptions, expected: Sequence[ExpectedColumn] = ()
) -> tuple[Path, TableInfo]:
    """Uses up the upload, and gives the file of the typed table."""
    destination = upload.path.with_name("table")
    info = await service.pool.run(read_upload, upload.path, destination, options.plain(), expected)
    # Freeing a large file takes a while, and can go on while the table is stored.
    asyncio.get_running_loop().run_in_executor(None, partial(upload.path.unlink, missing_ok=True))
    return destination, info


async def _copy(request: Request, write: Callable[[list[bytes]], object], limit: int) -> None:
    """Some pieces are written, on a thread, while the next arrive."""
    loop = asyncio.get_running_loop()
    pieces: list[bytes] = []
    received = handed_on = 0
    writing: asyncio.Future[object] | None = None
    try:
        async for piece in request.stream():
            received += len(piece)
            _check_size(received, limit)
            pieces.append(piece)
            if received - handed_on >= _WRITE_BYTES or len(pieces) == _WRITE_PIECES or not piece:
                if writing:
                    await writing
                writing, pieces, handed_on = loop.run_in_executor(None, write, pieces), [], received
    finally:
        if writing:
            await writing


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge("upload_too_large", f"The upload is over {limit:,} bytes (FITLINE_MAX_UPLOAD_BYTES).")


def _broken_form() -> Malformed:
    return Malformed("invalid_multipart", "The multipart body is cut short, or does not match its boundary.")


class _FileField:
    """Copies the field `file` out of a multipart body as it streams by."""

    def __init__(self, boundary: bytes, file: BinaryIO) -> None:
        self._file = file
        self._header = bytearray()
        self._disposition: dict[bytes, bytes] = {}
        self._found: dict[bytes, bytes] | None = None
        self._ended = False
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_header,
                "on_header_end": self._end_header,
                "on_headers_finished": self._start_data,
                "on_part_data": self._add_data,
                "on_end": self._end,
            },
        )

    def finish(self) -> str | None:
        """The name that the file came with."""
        if not self._ended:
            raise _broken_form()
        if self._found is None:
            raise Invalid("missing_file", "A multipart upload carries its table in the field `file`.")
        return self._found.get(b"filename", b"").decode(errors="replace") or None

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _end_header(self) -> None:
        name = b"content-disposition"
        if self._header[: len(name)].lower() == name:
            self._disposition = parse_options_header(bytes(self._header[len(name) :]))[1]
        self._header.clear()

    def _start_data(self) -> None:
        field = self._disposition.get(b"name", b"")
        if field != b"file" or self._found is not None:
            # Ignoring a field such as `decimal` would misread the table unnoticed.
            raise Invalid(
                "unexpected_field",
                "A multipart upload has the one field `file`, but this has a field"
                f" {quoted(field.decode(errors='replace'))}. `name` and other options go in the query.",
            )
        self._found, self._disposition = self._disposition, {}

    def _add_data(self, data: bytes, start: int, end: int) -> None:
        self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self._ended = True
