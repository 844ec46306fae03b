"""Numbers as people write them."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from service.tabular.cells.kinds import Kind, Meanings

_CURRENCY = r"(?:(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł|Kč)"
_MEASURE = r"(?:°[CF]?|kg|mg|lbs?|oz|km|cm|mm|mi|ft|m[²³]|ml|mL|ms|min|kWh?|km/h|mph|\s[gmshlLtWVK])"
_UNIT = rf"(?:\s*(?:%|{_CURRENCY}|{_MEASURE}))?"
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


def written_numbers(text: pl.Series, only_unit: str | None = None) -> tuple[NDArray[np.intp], Meanings]:
    """The positions and meanings of the cells that are numbers, with any grouping, sign or unit.

    With `only_unit`, which may be empty, a number that has another unit is marked as such.
    """
    positions = np.flatnonzero(text.str.contains(NUMBER).to_numpy())
    if not len(positions):
        return positions, Meanings.words(0)
    digits, unit = pl.col("digits"), pl.col("rest").str.replace_all(r"[-+−–()\s]", "")

    def value(group: str, mark: str) -> pl.Expr:
        bare = digits.str.replace_all(rf"[{group}'’\s]", "").str.replace(",", ".", literal=True)
        # Moving the exponent rounds once, so that 1.1% is exactly 0.011.
        percent = (bare + "e-2").cast(pl.Float64, strict=False)
        size = pl.when(unit == "%").then(percent).otherwise(bare.cast(pl.Float64, strict=False))
        signed = pl.when(pl.col("rest").str.contains(r"[-−–(]")).then(-size).otherwise(size)
        return pl.when(digits.str.contains(_grouped(group, mark))).then(signed)

    cells = text.gather(positions)
    frame = pl.LazyFrame({"digits": cells.str.extract(_DIGITS, 0), "rest": cells.str.replace(_DIGITS, "")})
    parsed = frame.select(
        point=value(",", "."),
        comma=value(".", ","),
        pointed=digits.str.contains(".", literal=True),
        code=digits.str.contains(r"^0[0-9]+$") & (pl.col("rest") == ""),
        unit=unit,
    ).collect()
    point, comma = parsed["point"].to_numpy(), parsed["comma"].to_numpy()
    no_point, no_comma = np.isnan(point), np.isnan(comma)
    cases = {
        Kind.WORD: no_point & no_comma,
        Kind.INFINITE: np.isinf(point) | np.isinf(comma),
        Kind.POINT: no_comma,
        Kind.COMMA: no_point,
        Kind.CODE: parsed["code"].to_numpy(),
        Kind.NUMBER: point == comma,
        Kind.EITHER_POINT: parsed["pointed"].to_numpy(),
    }
    kinds = np.select(list(cases.values()), list(cases), Kind.EITHER_COMMA).astype(np.uint8)
    numbers = kinds != Kind.WORD
    point, comma, units = point[numbers], comma[numbers], parsed["unit"].filter(numbers)
    found = Meanings(kinds[numbers], point, comma)
    if only_unit is not None:
        found.kinds[~units.is_in(["", only_unit]).to_numpy()] = Kind.OTHER_UNIT
    found.units = {units[index]: index for index in units.arg_unique()}
    return positions[numbers], found


def complex_numbers(text: pl.Series) -> tuple[NDArray[np.intp], Meanings]:
    """`2+1.1j`, `-i`, or `(2+1.1j)` as NumPy prints it."""
    positions = np.flatnonzero(text.str.contains(COMPLEX_SHAPE).to_numpy())
    if not len(positions):
        return positions, Meanings.words(0)
    bare = text.gather(positions).str.replace(r"^\((.*)\)$", "$1").str.replace_all(r"\s*([-+])\s*", "$1")
    parts = bare.str.replace("+-", "-", literal=True).str.extract_groups(_COMPLEX).struct.unnest()
    matched = (parts["sign"].is_not_null() | parts["lone"].is_not_null()).to_numpy()
    parts = parts.filter(matched)
    real = parts["real"].cast(pl.Float64).fill_null(0).to_numpy()
    size = parts["size"].cast(pl.Float64).fill_null(1).to_numpy()
    negative = (parts["sign"].fill_null(parts["lone"]) == "-").to_numpy()
    letter = (parts["real"].is_null() & parts["size"].is_null()).to_numpy()
    kinds = np.where(letter, Kind.IMAGINARY_UNIT, Kind.COMPLEX).astype(np.uint8)
    kinds[np.isinf(real) | np.isinf(size)] = Kind.INFINITE
    return positions[matched], Meanings(kinds, real, imaginary=np.where(negative, -size, size))
