"""A formula's functions in SQL. Where one is undefined it gives NULL, and never an error that stops the query."""

import math
from collections.abc import Callable, Mapping

from service.errors import Invalid, quoted
from service.exports.calls import Call, call_of
from service.exports.request import Dialect
from service.features.functions.splines import spline_pieces
from service.features.transforms import Expression

# A guard repeats its argument, so nesting doubles the text.
_LONGEST = 1_000_000


def double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def less(value: str, amount: float) -> str:
    return f"({value} {'-' if amount > 0 else '+'} {abs(float(amount))!r})" if amount else value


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
        result = "CASE WHEN score > 0 THEN score * score WHEN score <= 0 THEN 0 END"
    else:
        base = {"log2": math.log(2), "log10": math.log(10)}.get(function)
        result = _EXP.format(f"score * {base!r}" if base else "score") + " - 1" * (function == "log1p")
    return f"(SELECT {result} FROM (SELECT {score} AS score) AS fitted)"


def _remainder(value: str, modulus: float) -> str:
    return f"({value} - {modulus!r} * FLOOR({value} / {modulus!r}))"


def _date_part(part: str, days: str, dialect: Dialect) -> str:
    seconds = f"FLOOR({days}) * 86400"
    if dialect == "sqlite":
        return double(f"STRFTIME('{'%Y' if part == 'year' else '%m'}', {seconds}, 'unixepoch')")
    return double(f"EXTRACT({part.upper()} FROM TO_TIMESTAMP({seconds}) AT TIME ZONE 'UTC')")


def _wave(call: Call, _: Dialect) -> str:
    period, (harmonic, is_cosine) = call.constants[0], divmod(call.part, 2)
    angle = f"{_remainder(f'({harmonic + 1} * {call.x})', period)} * {2 * math.pi / period!r}"
    return f"{'COS' if is_cosine else 'SIN'}({angle})"


def _spline(call: Call, _: Dialect) -> str:
    x, knots = call.x, call.constants
    origins, coefficients = spline_pieces(knots)[1:]
    cubics = [
        "{1!r} + {0} * ({2!r} + {0} * ({3!r} + {0} * ({4!r})))".format(less(x, origin), *powers)
        for origin, powers in zip(origins.tolist(), coefficients[:, :, call.part].T.tolist(), strict=True)
    ]
    cases = " ".join(f"WHEN {x} < {knot!r} THEN {cubic}" for knot, cubic in zip(knots, cubics, strict=False))
    return f"CASE {cases} ELSE {cubics[-1]} END"


# Postgres raises an error where EXP would overflow or underflow.
_EXP = "CASE WHEN {0} < -700 THEN 0 WHEN {0} < 709 THEN EXP({0}) END"

_FORMS: dict[str, str | Callable[[Call, Dialect], str]] = {
    "number": lambda call, _: double(repr(call.constants[0])),
    "log": "CASE WHEN {0} > 0 THEN LN({0}) END",
    "log1p": "CASE WHEN {0} > -1 THEN LN(1 + {0}) END",
    "log2": f"CASE WHEN {{0}} > 0 THEN LN({{0}}) / {math.log(2)!r} END",
    "log10": f"CASE WHEN {{0}} > 0 THEN LN({{0}}) / {math.log(10)!r} END",
    "exp": _EXP,
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    "abs": "ABS({0})",
    "negative": "(- {0})",
    "+": "({0} + {1})",
    "-": "({0} - {1})",
    "*": "({0} * {1})",
    "/": "({0} / NULLIF({1}, 0))",
    "^": "CASE WHEN {0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = FLOOR({1})) THEN POWER({0}, {1}) END",
    "year": lambda call, dialect: _date_part("year", call.x, dialect),
    "quarter": lambda call, dialect: f"FLOOR(({_date_part('month', call.x, dialect)} + 2) / 3)",
    "month": lambda call, dialect: _date_part("month", call.x, dialect),
    "weekday": f"({_remainder('(FLOOR({0}) + 3)', 7)} + 1)",
    "hour": _remainder("FLOOR(ROUND({0} * 86400000) / 3600000)", 24),
    "fourier": _wave,
    "ns": _spline,
}
"""Each function's SQL: a template for its inputs, or what writes it."""
