"""Arrow columns whose stored values are not what they mean: pandas periods, and times inside nested values."""

import json
import re
from functools import partial

import numpy as np
import pyarrow as pa

_FREQUENCY = re.compile(r"[0-9]*([A-Za-z]+)(?:-([A-Z]{3}))?")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
# NumPy's unit for each of pandas' other frequencies, in their old and new spellings.
_UNITS = {"D": "D", "H": "h", "h": "h", "T": "m", "min": "m", "S": "s", "s": "s"}
_UNITS |= {"L": "ms", "ms": "ms", "U": "us", "us": "us", "N": "ns", "ns": "ns"}


def period_frequency(field: pa.Field) -> str | None:
    """The frequency of a pandas Period column, such as `Q-DEC`. Only where pandas is loaded has it a type."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") != b"pandas.period":
        return None
    return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])


def period_starts(periods: pa.Array, frequency: str) -> pa.Array:
    """When each period begins. pandas stores how many have passed since the one that ends in 1970."""
    ordinals = periods.cast(pa.int64())
    counts = ordinals.fill_null(0).to_numpy()
    match = _FREQUENCY.fullmatch(frequency)
    unit, last = match.groups() if match else (frequency, None)
    if unit in _MONTHS_IN:
        months = counts * _MONTHS_IN[unit] + _MONTHS.index(last or "DEC") - 11
        starts = months.astype("datetime64[M]").astype("datetime64[D]")
    elif unit == "W":
        starts = np.datetime64("1969-12-22") + 7 * counts + (_WEEKDAYS.index(last or "SUN") + 1) % 7
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    else:
        starts = counts.astype(f"datetime64[{_UNITS[unit]}]")
        starts = starts.astype("datetime64[s]") if _UNITS[unit] in ("h", "m") else starts
    return pa.array(starts, mask=ordinals.is_null().to_numpy(zero_copy_only=False))


def nested_text(array: pa.Array) -> pa.Array:
    """Lists, structs and other values that Arrow will not cast to text, as Python prints them."""
    # Python's own times lack nanoseconds, and the years past 9999.
    values = array.cast(plain_type(array.type, times_as_text=True)).to_pylist()
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def plain_type(kind: pa.DataType, times_as_text: bool = False) -> pa.DataType:
    """The type with no dictionary at any depth."""
    inner = partial(plain_type, times_as_text=times_as_text)
    if times_as_text and pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return pa.string()
    if isinstance(kind, pa.BaseExtensionType):
        return inner(kind.storage_type) if kind.storage_type.num_fields else kind
    if pa.types.is_dictionary(kind):
        return inner(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(inner(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_type), inner(kind.item_type))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.large_list(inner(kind.value_type))
    return kind
