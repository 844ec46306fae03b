"""What a file is, from its first bytes."""

import re
from typing import Literal

from service.errors import Invalid
from service.tabular.schema import Packing

Binary = Packing | Literal["parquet", "arrow", "xls"]

_READABLE: dict[Binary, bytes] = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1\x15",
    "arrow": rb"ARROW1\0\0|\xff\xff\xff\xff",
    "xls": rb"\xd0\xcf\x11\xe0",
}
_UNREADABLE = {
    "a tar archive": rb".{257}ustar[\0 ]",
    "a 7z archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "compressed with xz": rb"\xfd7zXZ",
    "compressed with bzip2": rb"BZh[1-9]1AY",
    "compressed with lz4": rb"\x04\x22\x4d\x18",
    "a picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0{4}|\0...ftyp(hei|mif|avif)",
    "a PDF": rb"%PDF-",
    "a text document": rb"\{\\rtf",
    "a Stata data set": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "an SPSS data set": rb"\$FL[23]",
    "a SAS data set": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "saved R data": rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]",
    "saved MATLAB data": rb"MATLAB \d\.\d MAT",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05][\x95c]",
    "an SQLite database": rb"SQLite format 3\0",
    "HDF5 or NetCDF": rb"\x89HDF|CDF[\x01\x02\x05]",
    "Avro": rb"Obj\x01",
    "a web page": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table[ >])",
    "XML": rb"(\xef\xbb\xbf)?\s*<\?xml",
}
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_MOST_CONTROLS = 12


def binary_kind(head: bytes) -> Binary | None:
    return next((kind for kind, signature in _READABLE.items() if re.match(signature, head)), None)


def check_text(head: bytes) -> None:
    """Refuses what is no table of text, by its name if it has a well-known one."""
    for what, signature in _UNREADABLE.items():
        if re.match(signature, head, re.DOTALL):
            raise unsupported(what)
    controls = set(_CONTROL.findall(head))
    if len(controls) > _MOST_CONTROLS or (controls and bytes(4) in head):
        raise unsupported("not text, unless in a `charset` such as utf-16-le, nor in any format that is read")


def unsupported(what: str) -> Invalid:
    return Invalid(
        "unsupported_format",
        f"The file is {what}. Send one table as CSV, JSON, JSON Lines, Parquet, Arrow, xlsx, xls or ods, "
        "plain or in gzip, zstd or zip.",
    )
