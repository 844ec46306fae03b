"""From uploaded bytes to the source that can parse them."""

import codecs
import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from service.errors import Invalid, quoted
from service.limits import Limits
from service.tabular.formats.columnar import ColumnarSource
from service.tabular.formats.delimited import DelimitedSource
from service.tabular.formats.json_table import JsonSource
from service.tabular.formats.signatures import binary_kind, check_text, unsupported
from service.tabular.formats.source import Source, Spool, check_size
from service.tabular.formats.unpacking import to_utf8, unpack, workbook_format
from service.tabular.formats.workbook import WorkbookSource
from service.tabular.options import ReadOptions
from service.tabular.schema import FileFormat, Packing, Reading

_MOST_LAYERS = 2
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
            copy.seek(0)
            return copy

        check_size(path.stat().st_size, limits)
        file, found, layers = _unpack(stack.enter_context(path.open("rb")), spool, limits)
        reading = Reading(format=options.format or found or "csv", gzip="gzip" in layers, packing=layers or None)
        if reading.format in ("parquet", "arrow"):
            yield ColumnarSource(file, reading, limits)
        elif reading.format in ("xlsx", "xls", "ods"):
            yield WorkbookSource(file, reading, options, limits)
        else:
            yield _open_text(file, reading, spool, options, limits)


def _unpack(file: BinaryIO, spool: Spool, limits: Limits) -> tuple[BinaryIO, FileFormat | None, list[Packing]]:
    """The table's own bytes, their format unless they are text, and what they were packed in."""
    layers: list[Packing] = []
    while True:
        kind = binary_kind(_head(file))
        if kind == "zip" and (workbook := workbook_format(file, limits)):
            return file, workbook, layers
        if kind not in ("gzip", "zstd", "zip"):
            return file, kind, layers
        if len(layers) == _MOST_LAYERS:
            raise unsupported(f"packed more than {_MOST_LAYERS} times over")
        layers.append(kind)
        file = spool(unpack(file, kind))


def _open_text(file: BinaryIO, reading: Reading, spool: Spool, options: ReadOptions, limits: Limits) -> Source:
    reading.charset = _charset(options.charset)
    if reading.charset == "utf-8":
        # Given three bytes, it goes by a byte order mark and by nothing else.
        reading.charset = json.detect_encoding(_head(file)[:3]).removesuffix("-sig")
    if options.format is None and not reading.charset.startswith(("utf-16", "utf-32")):
        check_text(_head(file))
    if reading.charset != "utf-8":
        file = spool(to_utf8(file, reading.charset))
    head = _head(file)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    if options.format is None and _JSON.match(head, start):
        reading.format = "json"
    if reading.format == "csv":
        return DelimitedSource(file, start, reading, spool, options, limits)
    return JsonSource(file, start, reading, options, limits)


def _head(file: BinaryIO) -> bytes:
    file.seek(0)
    head = file.read(4096)
    file.seek(0)
    return head


def _charset(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise Invalid(
            "invalid_option", f"`charset` {quoted(name)} is not known. Try windows-1252 or utf-16."
        ) from error
    return codecs.lookup(name).name
