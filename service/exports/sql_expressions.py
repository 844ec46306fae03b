"""A formula's functions in SQL. Where one is undefined it gives NULL, and never an error that stops the query."""

import math
from collections.abc import Callable, Mapping

from service.clocks import Clock, Floats, clock_named
from service.errors import Invalid, quoted
from service.exports.calls import Call, call_of
from service.exports.request import Dialect
from service.features.functions.holidays import days_in
from service.features.functions.splines import spline_pieces
from service.features.transforms import LOG_BASES, Expression

# A guard repeats its argument, so nesting doubles the text.
_LONGEST = 1_000_000
# Postgres raises an error where a result underflows or overflows. These logs of its size are just within a double's.
_LOWEST_LOG, _HIGHEST_LOG = -742, 708


def double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def text(value: str) -> str:
    if "\0" in value:
        raise Invalid("not_exportable", f"SQL cannot hold the NUL character in {quoted(value)}. Use format=json.")
    return "'" + value.replace("'", "''") + "'"


def less(value: str, amount: float) -> str:
    return f"({value} {'-' if amount > 0 else '+'} {abs(float(amount))!r})" if amount else value


def factor(value: str, shift: float, smallest: float) -> str:
    """A value less its shift, made 0 if it is below about `smallest`, so that a product of it cannot underflow.

    Adding a number and taking it away again rounds to its last digit, as subtracting any ordinary shift does.
    """
    coarse = f"{smallest * 1e17:.0e}"
    return less(value, shift) if abs(shift) > float(coarse) else f"({less(value, shift)} + {coarse} - {coarse})"


def expression_sql(expression: Expression, columns: Mapping[str, str], dialect: Dialect) -> str:
    """An expression as SQL. `columns` has each feature's number."""
    if expression.function == "column":
        return columns[expression.text]
    form, call = call_of(expression, _FORMS, lambda argument: expression_sql(argument, columns, dialect))
    if sum(map(len, call.inputs)) > _LONGEST:
        detail = f"{quoted(expression.text)} is nested too deeply for SQL. Use format=onnx or format=json."
        raise Invalid("not_exportable", detail)
    return form.format(*call.inputs) if isinstance(form, str) else form(call, dialect)


def inverse_sql(function: str, score: str) -> str:
    """The score, taken from the fitted scale to the target's units."""
    if function == "column":
        return score
    if function == "sqrt":
        result = f"CASE WHEN score > 0 THEN {_PRODUCT.format('score', 'score')} WHEN score <= 0 THEN 0 END"
    elif function == "logit":
        # The odds of the rarer outcome, which cannot overflow.
        odds = _EXP.format("(-ABS(score))")
        result = f"CASE WHEN score < 0 THEN {odds} ELSE 1 END / (1 + {odds})"
    else:
        base = LOG_BASES[function]
        result = _EXP.format(f"score * {base!r}" if base != 1 else "score") + " - 1" * (function == "log1p")
    return f"(SELECT {result} FROM (SELECT {score} AS score) AS fitted)"


def instant_sql(name: str, days: str, clock: Clock, dialect: Dialect) -> str:
    """A column's `days` since 1970, in which a time without an offset was taken as UTC, with those on the clock."""
    if dialect == "sqlite":
        has_offset = f"SUBSTR({name}, 11) GLOB '*[-+Zz]*'"
    else:
        has_offset = f"PG_TYPEOF({name}) = CAST('timestamptz' AS REGTYPE)"
    if dialect == "sqlite" or not len(clock.changes[0]):
        placed = _shifted(days, clock.local_changes[0], -clock.changes[1])
    else:
        # Of an hour that repeats, Postgres would take the second.
        local, zone, hour = f"CAST({name} AS TIMESTAMP)", f"AT TIME ZONE '{clock.name}'", "INTERVAL '1 hour'"
        placed = _days(f"LEAST({local} {zone}, ({local} - {hour}) {zone} + {hour})")
    return f"CASE WHEN {has_offset} THEN {days} ELSE {placed} END"


def _local(call: Call, dialect: Dialect) -> str:
    clock = clock_named(call.constants[0])
    if dialect == "sqlite" or not len(clock.changes[0]):
        return _shifted(call.x, *clock.changes)
    return _days(f"TO_TIMESTAMP(ROUND({call.x} * 86400000) / 1000) AT TIME ZONE '{clock.name}'")


def _holiday(call: Call, dialect: Dialect) -> str:
    days = ", ".join(map(str, days_in(call.constants[1]).tolist())) or "0.5"
    return f"CASE FLOOR({call.x}) IN ({days}) WHEN TRUE THEN 1 WHEN FALSE THEN 0 END"


def _days(timestamp: str) -> str:
    return f"({double(f'EXTRACT(EPOCH FROM {timestamp})')} / 86400)"


def _shifted(days: str, changes: Floats, seconds: Floats) -> str:
    """The days, each moved by the seconds that hold between two of the changes. SQLite knows no zones."""
    cases = "".join(f"WHEN s<{at * 86_400:.0f} THEN {by:.0f} " for at, by in zip(changes, seconds, strict=False))
    shift = f"CASE {cases}ELSE {seconds[-1]:.0f} END" if cases else f"{seconds[0]:.0f}"
    return f"(SELECT (s + {shift}) / 86400 FROM (SELECT ROUND({days} * 86400000) / 1000 AS s) AS clock)"


def _truth(condition: str) -> str:
    return double(f"CAST({condition} AS INTEGER)")


def _remainder(value: str, modulus: float) -> str:
    return f"({value} - {modulus!r} * FLOOR({value} / {modulus!r}))"


def _date_part(part: str, days: str, dialect: Dialect) -> str:
    seconds = f"FLOOR({days}) * 86400"
    if dialect == "sqlite":
        return double(f"STRFTIME('{'%Y' if part == 'year' else '%m'}', {seconds}, 'unixepoch')")
    return double(f"EXTRACT({part.upper()} FROM TO_TIMESTAMP({seconds}) AT TIME ZONE 'UTC')")


def _wave(call: Call, _: Dialect) -> str:
    period, (harmonic, is_cosine) = call.constants[0], divmod(call.part, 2)
    turns = f"({harmonic + 1} * {factor(call.x, 0, 1e-200)})"
    angle = f"{_remainder(turns, period)} * {2 * math.pi / period!r}"
    return f"{'COS' if is_cosine else 'SIN'}({angle})"


def _spline(call: Call, _: Dialect) -> str:
    x, (edges, origins, coefficients) = call.x, spline_pieces(call.constants)
    knots = edges.tolist()
    cubics = [
        "{1!r} + {0} * ({2!r} + {0} * ({3!r} + {0} * ({4!r})))".format(factor(x, origin, 1e-70), *powers)
        for origin, powers in zip(origins.tolist(), coefficients[:, :, call.part].T.tolist(), strict=True)
    ]
    cases = " ".join(f"WHEN {x} < {knot!r} THEN {cubic}" for knot, cubic in zip(knots, cubics, strict=False))
    return f"CASE {cases} ELSE {cubics[-1]} END"


def _within_range(result: str, its_log: str) -> str:
    """The result, or 0 where it would underflow and NULL where it would overflow."""
    return f"CASE WHEN {its_log} < {_LOWEST_LOG} THEN 0 WHEN {its_log} < {_HIGHEST_LOG} THEN {result} END"


def _log_size(value: str) -> str:
    return f"LN(ABS({value}) + {double('1e-323')})"  # The least that keeps 0 from being an error.


_EXP = _within_range("EXP({0})", "{0}")
_PRODUCT = _within_range("{0} * {1}", f"{_log_size('{0}')} + {_log_size('{1}')}")
_QUOTIENT = _within_range("{0} / {1}", f"{_log_size('{0}')} - {_log_size('{1}')}")
_POWER = _within_range("POWER({0}, {1})", f"{factor('{1}', 0, 1e-200)} * {_log_size('{0}')}")

_FORMS: dict[str, str | Callable[[Call, Dialect], str]] = {
    "number": lambda call, _: double(repr(call.constants[0])),
    "log": "CASE WHEN {0} > 0 THEN LN({0}) END",
    "log1p": "CASE WHEN {0} > -1 THEN LN(1 + {0}) END",
    **{name: f"CASE WHEN {{0}} > 0 THEN LN({{0}}) / {LOG_BASES[name]!r} END" for name in ("log2", "log10")},
    "exp": _EXP,
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    "abs": "ABS({0})",
    "pmin": "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
    "pmax": "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
    "negative": "(- {0})",
    "+": "({0} + {1})",
    "-": "({0} - {1})",
    "*": _PRODUCT,
    "/": f"CASE WHEN {{1}} <> 0 THEN {_QUOTIENT} END",
    "^": "CASE WHEN ABS({1}) < 2e305 AND ({0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = FLOOR({1})))"
    f" THEN {_POWER} END",
    "local": _local,
    **{sign: _truth(f"{{0}} {sign} {{1}}") for sign in ("<", "<=", ">", ">=")},
    "==": _truth("{0} = {1}"),
    "!=": _truth("{0} <> {1}"),
    "!": _truth("{0} = 0"),
    # By arithmetic, as AND and OR could give an answer where one side is undefined.
    "&": _truth("SIGN({0}) * SIGN({1}) <> 0"),
    "|": _truth("ABS(SIGN({0})) + ABS(SIGN({1})) > 0"),
    "level": lambda call, _: _truth(f"{call.x} = {text(call.constants[0])}"),
    "year": lambda call, dialect: _date_part("year", call.x, dialect),
    "quarter": lambda call, dialect: f"FLOOR(({_date_part('month', call.x, dialect)} + 2) / 3)",
    "month": lambda call, dialect: _date_part("month", call.x, dialect),
    "weekday": f"({_remainder('(FLOOR({0}) + 3)', 7)} + 1)",
    "hour": _remainder("FLOOR(ROUND({0} * 86400000) / 3600000)", 24),
    "holiday": _holiday,
    "fourier": _wave,
    "ns": _spline,
}
"""Each function's SQL: a template for its inputs, or what writes it."""
