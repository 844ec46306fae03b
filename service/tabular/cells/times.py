"""Clock times and durations. Both are numbers of seconds, a clock time's since midnight."""

import numpy as np
import polars as pl
import pyarrow as pa

from service.tabular.cells import numbers
from service.tabular.cells.kinds import Form, Kind, Meanings
from service.tabular.cells.patterns import Floats, Parsed, figures, reads

SECONDS = "s"
_CLOCK = (
    r"(?i)^(?P<minus>-)?(?:(?P<days>[0-9]{1,6}) days?,? \+?)?(?P<a>[0-9]{1,6}):(?P<b>[0-5][0-9])"
    r"(?::(?P<c>[0-5][0-9]))?(?P<fraction>[.,][0-9]+)?\s*(?:(?P<half>[ap])\.?m\.?)?$"
)
_ISO = r"^(-)?P(?:([0-9]{1,6})D)?T(?:([0-9]{1,9})H)?(?:([0-9]{1,9})M)?(?:([0-9]{1,12}(?:\.[0-9]+)?)S)?$"
TIME_SHAPE = r"^-?(?:[0-9]+(?::[0-5][0-9]| day)|P(?:[0-9]+D)?T[0-9])"
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def stored_times(array: pa.Array) -> Meanings:
    ticks = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    return _in_seconds(numbers.floats_of(ticks.cast(pa.float64(), safe=False)) / _TICKS_A_SECOND[array.type.unit])


def _in_seconds(seconds: Floats) -> Meanings:
    found = numbers.stored_numbers(seconds)
    if (filled := found.kinds == Kind.NUMBER).any():
        found.units = {SECONDS: int(filled.argmax())}
    return found


def hour_of_day(hour: Floats, half: pl.Series) -> Floats:
    """`half` has the `a` or `p` of AM or PM, if any. NaN for 13 PM."""
    on_dial = half.is_not_null().to_numpy()
    afternoon = half.is_in(["p", "P"]).fill_null(False).to_numpy()
    return np.where(on_dial, np.where(hour <= 12, hour % 12 + 12 * afternoon, np.nan), hour)


@reads(_CLOCK)
def clock_times(text: pl.Series, time_format: str | None) -> Parsed:
    """Such as `08:30`, `8:30 PM`, `1:02:03.5` and `2 days 01:00:00`."""
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    days, a, b, c, fraction = (figures(parts[name]) for name in ("days", "a", "b", "c", "fraction"))
    has = {name: parts[name].is_not_null().to_numpy() for name in parts.columns}
    short = ~(has["c"] | has["half"] | has["days"])
    from_minutes = short & (has["fraction"] | (time_format == "m:ss"))
    clock = np.where(from_minutes, 60 * a + b, 3600 * hour_of_day(a, parts["half"]) + 60 * b + c) + fraction
    # Python writes minus one hour as "-1 day, 23:00:00".
    seconds = np.where(has["minus"], np.where(has["days"], clock - 86_400 * days, -clock), clock + 86_400 * days)
    valid = ~np.isnan(seconds)
    found = _in_seconds(seconds[valid])
    found.note(Form.HOURS_OR_MINUTES, (short & ~has["fraction"])[valid])
    found.note(Form.WITH_SECONDS, (has["c"] | has["fraction"])[valid])
    return np.flatnonzero(valid), found


@reads(_ISO)
def iso_durations(text: pl.Series) -> Parsed:
    """Such as `PT1H30M`."""
    minus, *parts = text.str.extract_groups(_ISO).struct.unnest()
    seconds = np.array([86_400, 3600, 60, 1]) @ np.array([figures(part) for part in parts])
    timed = np.flatnonzero(~text.str.ends_with("T").to_numpy())
    return timed, _in_seconds(np.where(minus.is_null().to_numpy(), seconds, -seconds)[timed])
