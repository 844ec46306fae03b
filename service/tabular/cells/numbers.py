"""Numbers as people write them."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from service.tabular.cells.kinds import Form, Kind, Meanings
from service.tabular.cells.patterns import Parsed, distinct, reads

_CURRENCY = r"(?:(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł|Kč)"
_MEASURE = r"(?:°[CF]?|kg|mg|lbs?|oz|km|cm|mm|mi|ft|m[²³]|ml|mL|ms|min|kWh?|km/h|mph|\s[gmshlLtWVK])"
_EXPONENTS = {"%": "e-2", "k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9", "T": "e12"}
# After a space, K is kelvin.
_SUFFIX = r"[KT]|\s?(?:[kMB]|bn)"
_UNIT = rf"(?:(?:{_SUFFIX})(?:\s*{_CURRENCY})?|\s*(?:%|{_CURRENCY}|{_MEASURE}))?"
_DIGITS = r"[.,]?[0-9](?:[0-9.,'’\s]*[0-9.])?(?:[eE][-+]?[0-9]+)?"
NUMBER = (
    rf"^(?:(?:[-+−–]\s*{_CURRENCY}?|{_CURRENCY}\s*[-+−–]?)?\s*{_DIGITS}{_UNIT}"
    rf"|{_CURRENCY}?\s*\({_CURRENCY}?\s*{_DIGITS}{_UNIT}\){_UNIT}"
    rf"|{_CURRENCY}?\s*{_DIGITS}-{_UNIT})$"
)
_REAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
COMPLEX_SHAPE = r"^[-+(0-9.eE*\s]*[ijIJ]\)?$"
_COMPLEX = rf"^(?:(?P<real>[-+]?{_REAL})(?P<sign>[-+])|(?P<lone>[-+]?))(?P<size>{_REAL})?\*?[ijIJ]$"


def _grouped(group: str, mark: str) -> str:
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{group}'’\s][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}" if group == "," else thousands
    return rf"^(?:[0-9]*|{thousands}|{lakhs})(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


def octets_of(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The bytes of all the cells, and where each starts and the last ends."""
    _, offsets, data = text.buffers()
    edges = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    octets = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
    return octets, edges - edges[0] if edges[0] else edges


def floats_of(array: pa.Array) -> NDArray[np.float64]:
    values: NDArray[np.float64] = array.to_numpy(zero_copy_only=False)
    return values


def stored_numbers(values: NDArray[np.float64]) -> Meanings:
    kinds = np.full(len(values), Kind.NUMBER.value, np.uint8)
    if not np.isfinite(values).all():
        kinds[np.isnan(values)] = Kind.EMPTY
        kinds[np.isinf(values)] = Kind.INFINITE
    return Meanings(kinds, values)


def bare_numbers(text: pa.Array) -> Meanings | None:
    """The usual case, without patterns: only digits, signs, exponents and one kind of decimal mark."""
    octets, edges = octets_of(text)
    marks, mark, sure, either = octets == ord("."), ord("."), Kind.POINT, Kind.EITHER_POINT
    marked = marks.any()
    if not marked and (marks := octets == ord(",")).any():
        marked, mark, sure, either = True, ord(","), Kind.COMMA, Kind.EITHER_COMMA
        pointed = pa.py_buffer(octets + 2 * marks.view(np.uint8))
        valid = text.is_valid().buffers()[1] if text.null_count else None
        text = pa.Array.from_buffers(pa.string(), len(text), [valid, pa.py_buffer(edges), pointed])
    try:
        # A cast that fails is slow, so words should fail it early.
        if len(text) > 256:
            text[:32].cast(pa.float64())
        values = floats_of(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    if np.count_nonzero(np.isnan(values)) > text.null_count:
        return None  # "Nan" may be a name
    found = stored_numbers(values)
    if not len(octets):
        return found
    starts, ends = edges[:-1], edges[1:]
    zeros = np.flatnonzero((octets.take(starts, mode="clip") == ord("0")) & (ends - starts > 1))
    zeros = zeros[octets[starts[zeros] + 1] != mark]
    if len(zeros):
        found.kinds[zeros[pc.ascii_is_decimal(text.take(zeros)).to_numpy(zero_copy_only=False)]] = Kind.CODE
    if not marked:
        return found
    fractional = np.floor(values) < values
    found.kinds[fractional] = sure
    if np.count_nonzero(marks) > np.count_nonzero(fractional):
        pointed_whole = pc.match_substring(text, ".").fill_null(False).to_numpy(zero_copy_only=False)
        found.kinds[pointed_whole & (found.kinds == Kind.NUMBER)] = sure
    size = np.abs(values)
    rows = np.flatnonzero((octets.take(ends - 4, mode="clip") == mark) & (size >= 1) & (size < 1000))
    rows = rows[ends[rows] - starts[rows] > 4]
    rows = rows[(octets[ends[rows] - 2] <= ord("9")) & (octets[ends[rows] - 3] <= ord("9"))]
    if len(rows):
        found.kinds[rows] = either
        grouped = values.copy()
        grouped[rows] = np.rint(1000 * values[rows])
        found.values, found.other = (values, grouped) if sure is Kind.POINT else (grouped, values)
    return found


class _Affixes(NamedTuple):
    """What stands before and after a number's digits."""

    sign: float
    exponent: str
    unit: str
    suffixed: bool
    bare: bool

    @staticmethod
    def of(text: str) -> "_Affixes":
        """`text` has a # for the digits."""
        suffix = re.search(rf"#[-)]?({_SUFFIX})(?![a-zč]|W)", text)
        unit = re.sub(r"[-+−–()\s#]", "", text.replace(suffix[0], "", 1) if suffix else text)
        exponent = _EXPONENTS[suffix[1].strip()] if suffix else _EXPONENTS["%"] if unit == "%" else ""
        return _Affixes(-1 if re.search("[-−–(]", text) else 1, exponent, unit, bool(suffix), text == "#")


@reads(NUMBER)
def written_numbers(text: pl.Series, only_unit: str | None = None) -> Parsed:
    """Numbers with any grouping, sign or unit.

    With `only_unit`, which may be empty, a number that has another unit is marked as such.
    """
    # The few different signs and units that stand around the digits are read once each.
    around, which = distinct(text.str.replace(_DIGITS, "#"))
    affixes = list(map(_Affixes.of, around))
    signs, exponents, units, suffixed, bare = (np.array(field) for field in zip(*affixes, strict=True))
    digits = pl.col("digits")

    def value(group: str, mark: str) -> pl.Expr:
        plain = pl.col("joined").str.replace_all(group, "", literal=True)
        plain = plain if mark == "." else plain.str.replace(mark, ".", literal=True)
        # Moving the exponent rounds once, so that 1.1% is exactly 0.011.
        size = (plain + pl.col("exponent")).cast(pl.Float64, strict=False)
        return pl.when(digits.str.contains(_grouped(group, mark))).then(size)

    columns = {"digits": text.str.extract(_DIGITS, 0), "exponent": pa.array(exponents.tolist()).take(which)}
    frame = pl.DataFrame(columns).with_columns(joined=digits.str.replace_all(r"['’\s]", ""))
    parsed = frame.select(
        point=value(",", "."),
        comma=value(".", ","),
        pointed=digits.str.contains(".", literal=True),
        commas=digits.str.contains(",", literal=True),
        code=digits.str.contains(r"^0[0-9]+$"),
    )
    point, comma = (signs[which] * parsed[name].to_numpy() for name in ("point", "comma"))
    no_point, no_comma = np.isnan(point), np.isnan(comma)
    cases = {
        Kind.WORD: no_point & no_comma,
        Kind.INFINITE: np.isinf(point) | np.isinf(comma),
        Kind.POINT: no_comma,
        Kind.COMMA: no_point,
        Kind.CODE: parsed["code"].to_numpy() & bare[which],
        Kind.NUMBER: point == comma,
        Kind.EITHER_POINT: parsed["pointed"].to_numpy(),
    }
    kinds = np.select(list(cases.values()), list(cases), Kind.EITHER_COMMA).astype(np.uint8)
    numbers = kinds != Kind.WORD
    found, which = Meanings(kinds[numbers], point[numbers], comma[numbers]), which[numbers]
    if only_unit is not None:
        found.kinds[~np.isin(units, ["", only_unit])[which]] = Kind.OTHER_UNIT
    for affix, first in zip(*np.unique(which, return_index=True), strict=True):
        found.units.setdefault(str(units[affix]), int(first))
    found.note(Form.GROUPED_POINT, (no_comma & parsed["commas"].to_numpy())[numbers])
    found.note(Form.SUFFIX, suffixed[which])
    return np.flatnonzero(numbers), found


@reads(COMPLEX_SHAPE)
def complex_numbers(text: pl.Series) -> Parsed:
    """`2+1.1j`, `-i`, or `(2+1.1j)` as NumPy prints it."""
    bare = text.str.replace(r"^\((.*)\)$", "$1").str.replace_all(r"\s*([-+])\s*", "$1")
    parts = bare.str.replace("+-", "-", literal=True).str.extract_groups(_COMPLEX).struct.unnest()
    matched = (parts["sign"].is_not_null() | parts["lone"].is_not_null()).to_numpy()
    parts = parts.filter(matched)
    real = parts["real"].cast(pl.Float64).fill_null(0).to_numpy()
    size = parts["size"].cast(pl.Float64).fill_null(1).to_numpy()
    negative = (parts["sign"].fill_null(parts["lone"]) == "-").to_numpy()
    letter = (parts["real"].is_null() & parts["size"].is_null()).to_numpy()
    kinds = np.where(letter, Kind.IMAGINARY_UNIT, Kind.COMPLEX).astype(np.uint8)
    kinds[np.isinf(real) | np.isinf(size)] = Kind.INFINITE
    return np.flatnonzero(matched), Meanings(kinds, real, imaginary=np.where(negative, -size, size))
