"""What can go wrong, by kind. The API maps each kind to a status; nothing here knows HTTP."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice


class FitlineError(Exception):
    """A stable `code`, and a `detail` that says what is wrong, where, and what to do."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class Malformed(FitlineError):
    """The request cannot be parsed at all."""


class Invalid(FitlineError):
    """The data or the options are the cause."""


class NotFound(FitlineError):
    """The thing named does not exist."""


class Conflict(FitlineError):
    """The request clashes with what is stored."""


class TooLarge(FitlineError):
    """The input is past a limit on bytes."""


class Unavailable(FitlineError):
    """Something the service depends on is down; the same request may work later."""


@dataclass(frozen=True)
class Notice:
    """A warning that accompanies a result."""

    code: str
    message: str


def quoted(value: object, limit: int = 60) -> str:
    """A user's value for a message, cut short so that errors never echo a large input."""
    text = str(value)
    text = text if len(text) <= limit else text[:limit] + "…"
    return "'" + text.encode(errors="replace").decode() + "'"


def listed(values: Iterable[object], limit: int = 12) -> str:
    """The first few of a user's values for a message."""
    shown = [quoted(value) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (", …" if len(shown) > limit else "")
