"""A table's bytes out of what they are packed in, a piece at a time so that their size can be limited."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, Literal

import pyarrow as pa

from service.errors import listed
from service.limits import Limits
from service.tabular.formats.signatures import unsupported
from service.tabular.formats.source import check_size, damaged, wrong_charset
from service.tabular.schema import Packing

_PIECE = 1 << 20
# What comes with a table in an archive: folders, hidden files, and its documentation.
_NO_TABLE = re.compile(
    r"/$|(^|/)(\.[^./]|__MACOSX/|(read_?me[^/]*|licen[cs]e([-_][^/.]*)?(\.txt)?|index)$)"
    r"|\.(md|pdf|html?|docx?|rtf|xml|png|jpe?g|names)$",
    re.IGNORECASE,
)


def unpack(file: BinaryIO, packing: Packing) -> Iterator[bytes]:
    file.seek(0)
    stream: Any
    with _unpacking(packing):
        if packing == "zip":
            archive = zipfile.ZipFile(file)
            stream = archive.open(_only_table(archive))
        else:
            stream = gzip.open(file) if packing == "gzip" else pa.CompressedInputStream(file, "zstd")  # noqa: SIM115
        yield from iter(partial(stream.read, _PIECE), b"")


def workbook_format(file: BinaryIO, limits: Limits) -> Literal["xlsx", "ods"] | None:
    """Which kind of workbook a zip archive is, if any."""
    with _unpacking("zip or xlsx"), zipfile.ZipFile(file) as archive:
        names = set(archive.namelist())
        size = sum(member.file_size for member in archive.infolist())
    if names & {"word/document.xml", "ppt/presentation.xml"}:
        raise unsupported("a Word or PowerPoint document")
    if "Index/Document.iwa" in names:
        raise unsupported("a document of Apple's Numbers or Pages")
    if not names & {"xl/workbook.xml", "_rels/.rels", "content.xml"}:
        return None
    check_size(size, limits)
    return "ods" if "content.xml" in names else "xlsx"


def _only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [member for member in archive.infolist() if not _NO_TABLE.search(member.filename)]
    if len(members) != 1:
        names = listed((member.filename for member in members), 5)
        raise unsupported(f"a zip archive of {len(members)} files: {names}" if members else "a zip archive of no table")
    (member,) = members
    if member.flag_bits & 1:
        raise unsupported("a zip archive with a password")
    # Python unpacks the other methods without a bound on what one read gives.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise unsupported("a zip archive compressed by another method than deflate")
    return member


@contextmanager
def _unpacking(packing: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, NotImplementedError, zlib.error, zipfile.BadZipFile) as error:
        raise damaged(packing) from error


def to_utf8(file: BinaryIO, charset: str) -> Iterator[bytes]:
    try:
        with io.TextIOWrapper(file, charset, newline="") as text:
            while piece := text.read(_PIECE):
                yield piece.encode()
    except UnicodeError as error:
        raise wrong_charset("The text", charset) from error
