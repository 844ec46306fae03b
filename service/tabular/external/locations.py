"""Files named by an absolute path or an `s3://` URL.

A location holds no endpoint and no credentials. Each process takes those from its own `AWS_*` variables, so a
location is safe to store, to log and to send to a cluster.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import pyarrow as pa
from pyarrow import fs

from service.errors import Unavailable

S3 = "s3://"
_AWS_ERROR = re.compile(r"AWS Error (\w+(?: \(HTTP status \d+\))?)")


def filesystem_of(location: str) -> tuple[fs.FileSystem, str]:
    """The filesystem that holds a location, and its path there."""
    if location.startswith(S3):
        return _object_store(), location.removeprefix(S3)
    return fs.LocalFileSystem(), location


def open_file(location: str) -> pa.NativeFile:
    filesystem, path = filesystem_of(location)
    return filesystem.open_input_file(path)


@contextmanager
def store_errors() -> Iterator[None]:
    """Tells the object store's failures from a file's: Arrow raises OSError for both."""
    try:
        yield
    except OSError as error:
        if found := _AWS_ERROR.search(str(error)):
            raise Unavailable(
                "object_store_unavailable",
                f"The object store did not take the call: {found[1]}. Try again shortly. If it lasts, check the "
                "bucket, and the AWS_* variables of each API, worker and Dask worker.",
            ) from error
        raise


@cache
def _object_store() -> fs.S3FileSystem:
    return fs.S3FileSystem(
        endpoint_override=os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None,
        region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or None,
        connect_timeout=3,
        request_timeout=10,
        allow_delayed_open=True,  # A small file then takes one request instead of three.
    )
