"""Tables in archives, and files that are no table."""

import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from tests.tabular.small_table import CSV, FRAME, VALUES, zipped


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def test_packed_tables(read):
    extras = {"data/": "", "__MACOSX/data/._t.csv": "x", "README.txt": "x", ".DS_Store": "x", "codebook.pdf": "x"}
    book = io.BytesIO()
    FRAME.to_excel(book, index=False, engine="xlsxwriter")
    for data, packing in [
        (zipped({"data/t.csv": CSV} | extras), ["zip"]),
        (zipped({"licenses.csv": CSV, "LICENSE": "x", "License.txt": "x", "LICENSE-MIT": "x"}), ["zip"]),
        (zipped({"t.xlsx": book.getvalue()}), ["zip"]),
        (gzip.compress(zipped({"t.parquet": FRAME.to_parquet()})), ["gzip", "zip"]),
        (zstd(CSV[:20]) + zstd(CSV[20:]), ["zstd"]),
    ]:
        result = read(data)
        assert (result.values, result.info.reading.packing) == (VALUES, packing)


@pytest.mark.parametrize("pack", [zstd, lambda data: zipped({"t.csv": data})])
def test_unpacking_is_bounded_and_checked(read, pack):
    data = pack(b"x\n" + b"1\n" * 100_000)
    read.refusal(data, "too_large", {"max_upload_bytes": 50_000})
    read.refusal(data[:-8], "damaged_file")


def tar():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return file.getvalue()


def stata(version):
    file = io.BytesIO()
    FRAME.to_stata(file, version=version)
    return file.getvalue()


OTHER_FILES = {
    "2 files: 'a.csv', 'b.csv'": lambda: zipped({"a.csv": CSV, "b.csv": CSV}),
    "2 files: 'license_plates.csv'": lambda: zipped({"license_plates.csv": CSV, "owners.csv": CSV}),
    "another method": lambda: zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2),
    "Word": lambda: zipped({"_rels/.rels": "", "word/document.xml": ""}),
    "more than 2 times": lambda: zstd(zstd(zstd(CSV))),
    "password": lambda: b"\xd0\xcf\x11\xe0" + bytes(999) + "EncryptedPackage".encode("utf-16-le"),
    "tar archive": tar,
    "Stata": lambda: stata(114),
    "Stata data": lambda: stata(118),
    "SPSS": lambda: b"$FL2@(#) SPSS DATA FILE",
    "saved R data": lambda: gzip.compress(b"RDX3\nX\n"),
    "pickle": lambda: pickle.dumps(FRAME),
    "picture": lambda: b"GIF89a\x01\0",
    "web page": lambda: b"\n<HTML><table>",
    "not text": lambda: np.random.default_rng(0).bytes(999),
}


@pytest.mark.parametrize("cause", OTHER_FILES)
def test_other_files_are_named(read, cause):
    assert cause in read.refusal(OTHER_FILES[cause](), "unsupported_format")
