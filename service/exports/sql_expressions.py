"""A formula's functions in SQL. Where one is undefined it gives NULL, and never an error that stops the query."""

import math
from collections.abc import Mapping

from service.errors import Invalid, quoted
from service.exports.request import Dialect
from service.features.splines import spline_pieces
from service.features.transforms import Expression

# A guard repeats its argument, so nesting doubles the text.
_LONGEST = 1_000_000

_FUNCTIONS = {
    "log": "CASE WHEN {0} > 0 THEN LN({0}) END",
    "log1p": "CASE WHEN {0} > -1 THEN LN(1 + {0}) END",
    "log2": f"CASE WHEN {{0}} > 0 THEN LN({{0}}) / {math.log(2)!r} END",
    "log10": f"CASE WHEN {{0}} > 0 THEN LN({{0}}) / {math.log(10)!r} END",
    # Postgres raises an error where EXP would overflow or underflow.
    "exp": "CASE WHEN {0} < -700 THEN 0 WHEN {0} < 709 THEN EXP({0}) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    "abs": "ABS({0})",
    "negative": "(- {0})",
    "+": "({0} + {1})",
    "-": "({0} - {1})",
    "*": "({0} * {1})",
    "/": "({0} / NULLIF({1}, 0))",
    "^": "CASE WHEN {0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = FLOOR({1})) THEN POWER({0}, {1}) END",
}


def double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def less(value: str, amount: float) -> str:
    return f"({value} {'-' if amount > 0 else '+'} {abs(float(amount))!r})" if amount else value


def expression_sql(expression: Expression, columns: Mapping[str, str], dialect: Dialect) -> str:
    """`columns` has each feature's number."""
    function, arguments, constants, text = expression
    if function == "part":
        basis = arguments[0]
        inner = expression_sql(basis.arguments[0], columns, dialect)
        return (_spline if basis.function == "ns" else _wave)(inner, basis.constants, int(constants[0]))
    inputs = [expression_sql(argument, columns, dialect) for argument in arguments]
    if sum(map(len, inputs)) > _LONGEST:
        raise Invalid("not_exportable", f"{quoted(text)} is nested too deeply for SQL. Use format=onnx or format=json.")
    match function:
        case "column":
            return columns[text]
        case "number":
            return double(repr(constants[0]))
        case "weekday":
            return f"({_remainder(f'(FLOOR({inputs[0]}) + 3)', 7)} + 1)"
        case "hour":
            return _remainder(f"FLOOR(ROUND({inputs[0]} * 86400000) / 3600000)", 24)
        case "quarter":
            return f"FLOOR(({_date_part('month', inputs[0], dialect)} + 2) / 3)"
        case "year" | "month":
            return _date_part(function, inputs[0], dialect)
    return _FUNCTIONS[function].format(*inputs)


def inverse_sql(function: str, score: str) -> str:
    """From the fitted scale to the target's units."""
    if function == "column":
        return score
    if function == "sqrt":
        result = "CASE WHEN score > 0 THEN score * score WHEN score <= 0 THEN 0 END"
    else:
        base = {"log2": math.log(2), "log10": math.log(10)}.get(function)
        result = _FUNCTIONS["exp"].format(f"score * {base!r}" if base else "score") + " - 1" * (function == "log1p")
    return f"(SELECT {result} FROM (SELECT {score} AS score) AS fitted)"


def _remainder(value: str, modulus: float) -> str:
    return f"({value} - {modulus!r} * FLOOR({value} / {modulus!r}))"


def _date_part(part: str, days: str, dialect: Dialect) -> str:
    seconds = f"FLOOR({days}) * 86400"
    if dialect == "sqlite":
        return double(f"STRFTIME('{'%Y' if part == 'year' else '%m'}', {seconds}, 'unixepoch')")
    return double(f"EXTRACT({part.upper()} FROM TO_TIMESTAMP({seconds}) AT TIME ZONE 'UTC')")


def _wave(x: str, constants: tuple[float, ...], part: int) -> str:
    period, (harmonic, is_cosine) = constants[0], divmod(part, 2)
    angle = f"{_remainder(f'({harmonic + 1} * {x})', period)} * {2 * math.pi / period!r}"
    return f"{'COS' if is_cosine else 'SIN'}({angle})"


def _spline(x: str, knots: tuple[float, ...], part: int) -> str:
    _, origins, coefficients = spline_pieces(knots)
    cubics = [
        "{1!r} + {0} * ({2!r} + {0} * ({3!r} + {0} * ({4!r})))".format(less(x, origin), *powers)
        for origin, powers in zip(origins.tolist(), coefficients[:, :, part].T.tolist(), strict=True)
    ]
    cases = " ".join(f"WHEN {x} < {knot!r} THEN {cubic}" for knot, cubic in zip(knots, cubics, strict=False))
    return f"CASE {cases} ELSE {cubics[-1]} END"
