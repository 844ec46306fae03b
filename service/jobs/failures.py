"""Turns whatever went wrong into an error that a caller may be shown."""

import errno
import re

from service.errors import FitlineError, Invalid, Unavailable
from service.logs import log_error

# How Python, Arrow, Polars and the codecs say it where they raise no MemoryError. A thread needs memory for its stack.
_NO_MEMORY = re.compile(
    r"can't start new thread|(launch|spawn) (worker )?thread|Os \{ code: 11,|bad_alloc|not enough memory"
    "|Cannot allocate memory|malloc of size|Allocation error|failed to map segment",
    re.IGNORECASE,
)


def as_known_error(error: BaseException, **log_fields: object) -> FitlineError:
    if _ran_out_of_memory(error):
        return out_of_memory()
    if isinstance(error, FitlineError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Unavailable("disk_full", "The server's disk is full. Nothing was stored; free some space.")
    log_error("unexpected error", error, **log_fields)
    return FitlineError("internal_error", "Fitline met a fault of its own. The server's log says where.")


def out_of_memory() -> Invalid:
    return Invalid("out_of_memory", "This needs more memory than the server has. Use fewer terms or rows.")


def _ran_out_of_memory(error: BaseException | None) -> bool:
    """Also as the cause of another error: a reader takes whatever its library raises for a fault of the file."""
    while isinstance(error, FitlineError):
        error = error.__cause__
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    # A ValueError may quote a cell, which could say anything.
    return not isinstance(error, ValueError | LookupError | None) and bool(_NO_MEMORY.search(str(error)))
