"""Local clocks: a time zone or a fixed offset, and the way between instants and what such a clock shows.

Both are counted in days since 1970: an instant from midnight UTC, a local time from the clock's own midnight. An offset
is in seconds. NaN stands for a time that was written without one, and -0.0 for `Z`, which by RFC 9557 gives the instant
and says nothing of the local clock.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from service.errors import Invalid, quoted

Floats = NDArray[np.float64]

AS_WRITTEN = "local"
"""In place of a zone: each time is what its own clock showed, and the offsets are dropped."""

_DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# From 1900 to 2100, at a spacing that no zone's offset has been shorter than. Outside, a clock keeps its offset.
_SAMPLED_SECONDS = range(-25_567 * _DAY, 47_482 * _DAY, 6 * _DAY)
_FIXED = re.compile(r"([-+])([01][0-9]):([0-5][0-9])")
_SUMMER_TIME = 3600
# Many zones share their changes, so the best known of each kind is tried first.
_BEST_KNOWN = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"),
    *("America/Halifax", "America/Sao_Paulo", "America/Santiago", "Europe/Moscow"),
)


@dataclass(frozen=True)
class Clock:
    """The clock of a zone such as `Europe/Berlin`, of one offset such as `+02:00`, or `AS_WRITTEN`."""

    name: str

    @cached_property
    def fixed_offset(self) -> int | None:
        """Of a clock that is known only by the one offset that its times had."""
        match = _FIXED.fullmatch(self.name)
        return match and int(f"{match[1]}1") * (3600 * int(match[2]) + 60 * int(match[3]))

    @cached_property
    def tzinfo(self) -> tzinfo:
        if self.name in ("UTC", AS_WRITTEN) or self.fixed_offset is not None:
            return timezone(timedelta(seconds=self.fixed_offset or 0))
        return ZoneInfo(zone_named(self.name))

    @cached_property
    def changes(self) -> tuple[Floats, Floats]:
        """The instants at which the offset changes, and the offsets before, between and after them."""
        if not isinstance(zone := self.tzinfo, ZoneInfo):
            return np.zeros(0), np.array([self.fixed_offset or 0.0], np.float64)
        sampled = [(second, _offset(zone, second)) for second in _SAMPLED_SECONDS]
        seconds = [
            start + bisect_left(range(start, stop), True, key=lambda second: _offset(zone, second) != before)
            for (start, before), (stop, after) in pairwise(sampled)
            if before != after
        ]
        return np.array(seconds) / _DAY, np.array([sampled[0][1], *(_offset(zone, second) for second in seconds)])

    def offsets(self, instants: Floats) -> Floats:
        changes, offsets = self.changes
        return offsets[changes.searchsorted(instants, "right")]

    def local(self, instants: Floats) -> Floats:
        """What the clock shows. It goes through whole milliseconds, so that midnight is never a hair early."""
        return (np.rint(instants * (1000 * _DAY)) + 1000 * self.offsets(instants)) / (1000 * _DAY)

    def instants(self, local: Floats, second_time: bool = False) -> Floats:
        """When the clock shows those times: in an hour that repeats, first. One that it skips is an hour later."""
        offsets = self.changes[1][self.local_changes[second_time].searchsorted(local, "right")]
        return _moved(local, -offsets)

    def is_repeat(self, instants: Floats) -> NDArray[np.bool_]:
        """At which instants the clock shows a time for the second time."""
        if not len(self.changes[0]):
            return np.zeros(instants.shape, bool)
        return instants - self.instants(self.local(instants)) > 1 / _DAY

    @cached_property
    def local_changes(self) -> tuple[Floats, Floats]:
        """The local times from which each later offset holds, if a repeated time is its first, and its second."""
        changes, offsets = self.changes
        before, after = offsets[:-1], offsets[1:]
        return _moved(changes, np.maximum(before, after)), _moved(changes, after)

    def read(self, days: Floats, offsets: Floats, assumed: "Clock | None" = None) -> Floats:
        """Cells as instants on this clock. Those without an offset are its local times, or those of `assumed`.

        One offset does not tell when summer time starts. So a time that is within an hour of it is taken to be from
        the same place, and keeps the hour that it shows.
        """
        if self.name == AS_WRITTEN:
            return _moved(days, np.nan_to_num(offsets))
        if self.fixed_offset is not None:
            ahead = offsets - self.fixed_offset
            days = _moved(days, np.where((np.abs(ahead) <= _SUMMER_TIME) & ~_is_utc(offsets), ahead, 0))
        return np.where(np.isnan(offsets), (assumed or self).instants(days), days)

    def written(self, instants: Floats, unit: str) -> NDArray[Any]:
        """ISO 8601 text, to a NumPy unit of time. A time of day carries its offset."""
        local = np.rint(self.local(instants) * (1000 * _DAY)).astype(np.int64).astype("M8[ms]")
        texts = local.astype(f"M8[{unit}]").astype(str)
        if unit == "D" or self.name == AS_WRITTEN:
            return texts
        offsets, places = np.unique(self.offsets(instants), return_inverse=True)
        return np.strings.add(texts, np.array(list(map(offset_text, offsets)), str)[places])


clock_named = lru_cache(1024)(Clock)
"""The one `Clock` of that name, which finds its changes once."""


def zone_named(name: str) -> str:
    """The database's own spelling of a zone's name. An offset and `AS_WRITTEN` stand for themselves."""
    if _FIXED.fullmatch(name):
        return name
    if (found := _zones().get(name.strip().casefold())) is None:
        raise Invalid("invalid_option", f"`timezone` is a zone such as Europe/Berlin, or `local`, not {quoted(name)}.")
    return found


def offset_text(seconds: float) -> str:
    minutes, rest = divmod(abs(int(seconds)), 60)
    return f"{'-' if seconds < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}" + (f":{rest:02}" if rest else "")


def find_clock(instants: Floats, offsets: Floats) -> str:
    """The name of a clock that has each offset at its instant: the only offset, a zone, or else `AS_WRITTEN`."""
    if (offsets == offsets[0]).all():
        return "UTC" if _is_utc(offsets).all() else offset_text(offsets[0])
    seconds = np.floor(np.rint(instants * (1000 * _DAY)) / 1000).clip(_SAMPLED_SECONDS.start, _SAMPLED_SECONDS.stop)
    seen = list(zip(seconds.tolist(), offsets.tolist(), strict=True))
    if np.ptp(offsets) <= _SUMMER_TIME:
        for name in (*_BEST_KNOWN, *sorted(name for name in _zones().values() if "/" in name)):
            zone = ZoneInfo(name)
            if all(_offset(zone, second) == offset for second, offset in seen):
                return name
    shown = ~_is_utc(offsets)
    return AS_WRITTEN if shown.all() else find_clock(instants[shown], offsets[shown])


def zones_that_repeat(local: Floats, each: bool) -> list[str]:
    """The best known zones whose clocks show all those local times twice: `each` zone alone, or all together."""
    moments = [_EPOCH + timedelta(seconds=round(time * _DAY)) for time in np.unique(local)[:500].clip(-25_567, 47_482)]

    def repeats(zone: ZoneInfo, moment: datetime) -> bool:
        first, second = (moment.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        return first > second

    table = np.array([[repeats(ZoneInfo(name), moment) for moment in moments] for name in _BEST_KNOWN])
    fitting = table.all(axis=1) if each else table.any(axis=1) & table.any(axis=0).all()
    return [name for name, fits in zip(_BEST_KNOWN, np.ravel(fitting), strict=True) if fits]


def changing_zone(offset: int, instants: Floats) -> str | None:
    """A well-known zone that has the offset at those instants, and another within the year after the last."""
    seconds = np.floor(instants * _DAY).clip(_SAMPLED_SECONDS.start, _SAMPLED_SECONDS.stop)
    for zone in map(ZoneInfo, _BEST_KNOWN):
        later = {_offset(zone, seconds.max() + 91 * _DAY * quarter) for quarter in range(4)}
        if len(later) > 1 and all(_offset(zone, second) == offset for second in seconds):
            return zone.key
    return None


def is_clock(name: object) -> bool:
    """Whether a name from outside is that of a clock."""
    return isinstance(name, str) and bool(_FIXED.fullmatch(name) or _zones().get(name.casefold()) == name)


def _is_utc(offsets: Floats) -> NDArray[np.bool_]:
    return np.asarray((offsets == 0) & np.signbit(offsets))


@cache
def _zones() -> dict[str, str]:
    # `localtime` is the server's own zone, which would differ from one machine to the next.
    return {name.casefold(): name for name in (available_timezones() | {AS_WRITTEN}) - {"localtime"}}


def _offset(zone: ZoneInfo, second: float) -> float:
    return ((_EPOCH + timedelta(seconds=second)).astimezone(zone).utcoffset() or timedelta()).total_seconds()


def _moved(days: Floats, seconds: Floats) -> Floats:
    """Through whole microseconds, so that an instant is the same number however it was written."""
    return np.where(seconds == 0, days, (np.rint(days * (1e6 * _DAY)) + 1e6 * seconds) / (1e6 * _DAY))
