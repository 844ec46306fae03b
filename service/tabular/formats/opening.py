"""From uploaded bytes to the source that can parse them."""

import codecs
import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from service.errors import Invalid, quoted
from service.limits import Limits
from service.tabular.formats.columnar import ColumnarSource
from service.tabular.formats.delimited import DelimitedSource
from service.tabular.formats.json_table import JsonSource
from service.tabular.formats.source import Source, check_size, wrong_charset
from service.tabular.formats.workbook import WorkbookSource
from service.tabular.options import ReadOptions
from service.tabular.schema import FileFormat, Reading

_PIECE = 1 << 20
_SIGNATURES: dict[bytes, FileFormat] = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "xlsx",
}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook",
    b"%PDF-": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
}
# A header such as `[kg],[m]` is not JSON; JSON under a comment or a code fence is, if not valid.
_JSON = re.compile(rb'\s*(?:(?://|```)[^\n]*\n\s*)?(?:\[\s*(?:[\[\]{]|\Z)|\{\s*(?:["\'}]|\Z)|\[[^\]]*\]\s*\Z)')


@contextmanager
def open_source(path: Path, scratch: Path, options: ReadOptions, limits: Limits) -> Iterator[Source]:
    """Unpacked copies are nameless files in `scratch`, which not even a kill leaves behind."""
    with ExitStack() as stack:

        def spool(pieces: Iterable[bytes]) -> BinaryIO:
            copy = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            for piece in pieces:
                check_size(copy.tell() + len(piece), limits)
                copy.write(piece)
            copy.flush()
            return copy

        check_size(path.stat().st_size, limits)
        file: BinaryIO = stack.enter_context(path.open("rb"))
        zipped = _head(file).startswith(b"\x1f\x8b")
        if zipped:
            file = spool(_gunzip(file))
        kind = options.format or _binary_format(_head(file))
        if kind in ("parquet", "arrow"):
            yield ColumnarSource(file, Reading(format=kind, gzip=zipped), limits)
        elif kind == "xlsx":
            yield WorkbookSource(file, Reading(format=kind, gzip=zipped), options, limits)
        else:
            charset = _charset(options.charset)
            if charset != "utf-8":
                file = spool(_decode(file, charset))
            head = _head(file)
            start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
            kind = kind or ("json" if _JSON.match(head, start) else "csv")
            text_source = DelimitedSource if kind == "csv" else JsonSource
            yield text_source(file, start, Reading(format=kind, gzip=zipped, charset=charset), options, limits)


def _head(file: BinaryIO) -> bytes:
    file.seek(0)
    head = file.read(4096)
    file.seek(0)
    return head


def _binary_format(head: bytes) -> FileFormat | None:
    for signature, what in _UNSUPPORTED.items():
        if head.startswith(signature):
            raise Invalid(
                "unsupported_format",
                f"The file is {what}. Send CSV, JSON, JSON Lines, Parquet, Arrow or xlsx, gzipped or not.",
            )
    return next((kind for signature, kind in _SIGNATURES.items() if head.startswith(signature)), None)


def _gunzip(file: BinaryIO) -> Iterator[bytes]:
    try:
        with gzip.open(file) as stream:
            while piece := stream.read(_PIECE):
                yield piece
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Invalid(
            "damaged_file", "The gzip data is damaged or cut short. With curl, send it with --data-binary."
        ) from error


def _charset(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise Invalid(
            "invalid_option", f"`charset` {quoted(name)} is not known. Try windows-1252 or utf-16."
        ) from error
    return codecs.lookup(name).name


def _decode(file: BinaryIO, charset: str) -> Iterator[bytes]:
    try:
        with io.TextIOWrapper(file, charset, newline="") as text:
            while piece := text.read(_PIECE):
                yield piece.encode()
    except UnicodeError as error:
        raise wrong_charset("The text", charset) from error
