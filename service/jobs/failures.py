"""Turns whatever went wrong into an error that a caller may be shown."""

import errno

from service.errors import FitlineError, Invalid, Unavailable
from service.logs import log_error


def as_known_error(error: BaseException, **log_fields: object) -> FitlineError:
    if isinstance(error, FitlineError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Unavailable("disk_full", "The server's disk is full. Nothing was stored; free some space.")
    if isinstance(error, MemoryError):
        return Invalid("out_of_memory", "This needs more memory than the server has. Use fewer terms or rows.")
    log_error("unexpected error", error, **log_fields)
    return FitlineError("internal_error", "Fitline met a fault of its own. The server's log says where.")
