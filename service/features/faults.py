"""Why some rows get no answer. A request is refused at its first such row; a batch marks each and goes on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from service.errors import Invalid, listed, quoted
from service.numerics.arrays import Array


@dataclass(frozen=True)
class RowFault:
    """One thing that is wrong, and the rows that it is wrong with."""

    code: str
    rows: Array
    """Their indices, rising."""
    describe: Callable[[int], str]
    """From such an index, a sentence that follows the row's name."""

    @staticmethod
    def where(bad: Array, code: str, describe: Callable[[int], str]) -> list["RowFault"]:
        """The fault of the rows that are true in `bad`, if there are any."""
        return [RowFault(code, np.flatnonzero(bad), describe)] if bad.any() else []

    def among(self, rows: Array) -> "RowFault":
        """Of a larger set, in which the rows that were judged have these rising indices."""
        return RowFault(self.code, rows[self.rows], lambda row: self.describe(int(np.searchsorted(rows, row))))


def refuse_first(faults: Iterable[RowFault], place: Callable[[int], str] = lambda row: f"Row {row + 1}") -> None:
    if fault := min(faults, key=lambda fault: fault.rows[0], default=None):
        row = int(fault.rows[0])
        raise Invalid(fault.code, f"{place(row)}: {fault.describe(row)}")


def faulty_rows(faults: Iterable[RowFault], rows: int) -> Array:
    bad = np.zeros(rows, bool)
    for fault in faults:
        bad[fault.rows] = True
    return bad


def unseen_level(name: str, value: object, levels: Sequence[str]) -> str:
    return f"{quoted(name)} is {quoted(value)}, which the model has not seen. Its levels are {listed(levels)}."


def unseen_levels(
    unseen: Array, name: str, codes: Array, levels: Sequence[str], known: Callable[[int], Sequence[str]], where: str
) -> list[RowFault]:
    """The fault of the rows whose level, a position among `levels`, is not among those `known` for that row."""
    return RowFault.where(
        unseen, "unknown_category", lambda row: where + unseen_level(name, levels[int(codes[row])], known(row))
    )


IN_GROUP = "in its group, "
