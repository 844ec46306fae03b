"""What a column's dates show as a whole: the clock that their offsets follow, and which order gives even steps."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from service.clocks import Floats, find_clock
from service.tabular.cells.kinds import Kind, Meanings

_FEWEST_EVEN, _MOST_EVEN = 5, 20_000


@dataclass
class DateEvidence:
    """A summary of the dates so far, whose size grows with the weeks that they span and not with the rows."""

    zone: str | None = None
    """The one that the file itself names."""
    has_local_times: bool = False
    """Whether any date lacks an offset."""
    offsets: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    """Instants over their offsets: the first and the last with each offset in each week."""
    readings: Floats | None = field(default_factory=lambda: np.zeros((2, 0)))
    """The distinct dates with the day first, over the same with the month first, while no cell has settled that."""

    def add(self, found: Meanings, dated: np.ndarray) -> None:
        values, kinds = found.values, found.kinds
        other = values if found.other is None else found.other
        self.zone = self.zone or found.zone
        if found.offsets is None:
            self.has_local_times = True
        else:
            self.has_local_times |= bool(np.isnan(found.offsets[dated]).any())
            # A date that can be read two ways does not say when its offset held.
            self._add_offsets(np.where(kinds == Kind.MONTH_FIRST, other, values), found.offsets, dated, kinds)
        if self.readings is not None and found.other is not None and dated.any():
            both = np.hstack([self.readings, np.floor([values[dated], other[dated]])])
            both = both[:, np.unique(both[0], return_index=True)[1]]
            self.readings = None if np.isnan(both).any() or both.shape[1] > _MOST_EVEN else both

    def _add_offsets(self, instants: Floats, offsets: Floats, dated: np.ndarray, kinds: np.ndarray) -> None:
        known = dated & ~np.isnan(offsets)
        certain = known & (kinds != Kind.EITHER_DATE)
        rows = certain if certain.any() or self.offsets.size else known
        instants, offsets = np.hstack([self.offsets, [instants[rows], offsets[rows]]])
        if not len(instants):
            return
        keys = (instants // 7).astype(np.int64) * 2**20 + 2 * offsets.astype(np.int64) + np.signbit(offsets)
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-(2**62)))
        ends = [extreme.reduceat(instants[order], starts) for extreme in (np.minimum, np.maximum)]
        self.offsets = np.array([np.concatenate(ends), np.tile(offsets[order[starts]], 2)])

    @property
    def clock(self) -> str | None:
        """The name of the clock that the offsets follow, if there are any."""
        return self.zone or (_clock_of(self.offsets.tobytes()) if self.offsets.size else None)

    @property
    def even_order(self) -> Kind | None:
        """01.01.2021, 01.02.2021 … 01.01.2022 are months, as nobody keeps twelve days of each January."""
        if self.readings is None or self.readings.shape[1] < _FEWEST_EVEN:
            return None
        day_first, month_first = map(_is_even, self.readings)
        return None if day_first == month_first else Kind.DAY_FIRST if day_first else Kind.MONTH_FIRST


@lru_cache(16)
def _clock_of(evidence: bytes) -> str:
    """A column's plan is made more than once, and a search of the zones takes milliseconds."""
    return find_clock(*np.frombuffer(evidence).reshape(2, -1))


def _is_even(days: Floats) -> bool:
    """Whether the dates follow each other at one step, but for a few short gaps. Months differ by three days."""
    gaps = np.diff(np.sort(days))
    usual = np.median(gaps)
    return bool((np.abs(gaps - usual) <= 3 * (usual >= 28)).mean() >= 0.8 and gaps.max() <= 4 * usual)
