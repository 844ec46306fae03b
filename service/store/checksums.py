"""Checksums on what is stored of a version, so that damage is refused rather than answered from."""

from collections.abc import Iterator
from contextlib import contextmanager

from xxhash import xxh3_64_digest

from service.errors import Conflict, quoted
from service.store.backend import DatabaseDamaged

CHECKSUM_BYTES = 8


class Damage(Exception):
    """Stored bytes are not those that were written."""


class ModelDamaged(Conflict):
    """A version that cannot be read. Other versions, and new fits, do not depend on reading it."""


def checksum(data: bytes | memoryview) -> bytes:
    return xxh3_64_digest(data)


def require(intact: object) -> None:
    if not intact:
        raise Damage


def sealed(data: bytes) -> bytes:
    return data + checksum(data)


def unsealed(stored: bytes) -> bytes:
    require(isinstance(stored, bytes))  # Damage can change a value's type in SQLite.
    data = stored[:-CHECKSUM_BYTES]
    require(checksum(data) == stored[-CHECKSUM_BYTES:])
    return data


@contextmanager
def naming_damage(name: str, version: int) -> Iterator[None]:
    """Turns damage into `model_damaged`, whether a checksum found it or the database did."""
    try:
        yield
    except (Damage, DatabaseDamaged) as error:
        raise ModelDamaged(
            "model_damaged",
            f"What is stored of version {version} of {quoted(name)} is damaged. Roll back to another version, fit"
            " it again with POST /models, or restore a backup.",
        ) from error
