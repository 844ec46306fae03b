"""The calendars of many series, most of which share one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array
from service.numerics.calendars.calendar import Calendar, Cycles


@dataclass(frozen=True)
class Calendars:
    """Series `s` is on the calendar `distinct[chosen[s]]`.

    The methods are those of a `Calendar`, and take the series of each entry along their argument's first axis.
    """

    distinct: tuple[Calendar, ...]
    chosen: Array

    @staticmethod
    def of(calendars: Sequence[Calendar], chosen: Array) -> "Calendars":
        """With each calendar that is chosen once, and the commonest first."""
        places: dict[Calendar, int] = {}
        chosen = np.array([places.setdefault(calendar, len(places)) for calendar in calendars])[chosen]
        counts, listed = np.bincount(chosen, minlength=len(places)), list(places)
        order = np.argsort(-counts, kind="stable")
        return Calendars(tuple(listed[at] for at in order if counts[at]), order.argsort()[chosen])

    @property
    def usual(self) -> Calendar:
        return self.distinct[0]

    def __getitem__(self, series: int) -> Calendar:
        return self.distinct[int(self.chosen[series])]

    def ticks(self, times: Array, series: Array) -> Array:
        return self.each(Calendar.ticks, times, series)

    def times(self, ticks: Array, series: Array) -> Array:
        return self.each(Calendar.times, ticks, series)

    def is_closed(self, times: Array, series: Array) -> Array:
        return self.each(Calendar.is_closed, times, series)

    def is_repeat(self, times: Array, series: Array) -> Array:
        return self.each(Calendar.is_repeat, times, series)

    def written(self, times: Array, series: Array) -> Array:
        return self.each(Calendar.written, times, series)

    def gaps(self, method: Callable[[Calendar, Array], Array], values: Array, series: Array) -> Array:
        """What the method counts between each value and the one before it. They are in order of series and time."""
        counts = self.each(lambda calendar, own: np.append(0, method(calendar, own)), values, series)
        return np.where(np.diff(series, prepend=-1) == 0, counts, 0)

    def following(self, last: Array, series: Array, count: int) -> tuple[Array, Array]:
        times, ahead = np.empty((len(last), count)), np.empty((len(last), count), np.int64)
        for calendar, places in self.split(series):
            times[places], ahead[places] = calendar.following(last[places], count)
        return times, ahead

    def seasons(self, season: int | None) -> Array:
        """Each series' main cycle, or the `season` that is given."""
        return np.array([calendar.cycles(season).season for calendar in self.distinct])[self.chosen]

    def batches(self, season: int | None) -> list[tuple[Cycles, Array]]:
        """The series that have each set of cycles, and so can be fitted together."""
        places: dict[Cycles, int] = {}
        batch = np.array([places.setdefault(one.cycles(season), len(places)) for one in self.distinct])[self.chosen]
        return [(cycles, np.flatnonzero(batch == place)) for cycles, place in places.items()]

    def each(self, method: Callable[[Calendar, Array], Array], values: Array, series: Array) -> Array:
        """What the method makes of each value, on the calendar of its series."""
        if len(self.distinct) == 1 or not len(values):
            return method(self.usual, values)
        parts = [(places, method(calendar, values[places])) for calendar, places in self.split(series)]
        result = np.empty(values.shape, np.result_type(*{part.dtype for _, part in parts}))
        for places, part in parts:
            result[places] = part
        return result

    def split(self, series: Array) -> Iterator[tuple[Calendar, Array]]:
        """Each calendar that any of the series is on, with the places of those among them."""
        chosen = self.chosen[series]
        order = np.argsort(chosen, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(chosen[order])) + 1) if len(order) else ():
            yield self.distinct[int(chosen[places[0]])], places
