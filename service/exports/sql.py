"""A model as one SQL expression over columns named like its features.

A test of every column comes first, so a row that /predict would refuse gives NULL. SQLite needs it most: it
reads a stray word, and even the quoted name of a column that is not there, as the number 0.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from service.errors import Invalid, listed, quoted
from service.exports.equation import Equation, Product, equation_of
from service.exports.request import Dialect
from service.exports.sql_expressions import double, expression_sql, factor, instant_sql, inverse_sql, less, text
from service.exports.sql_tables import Side, table_sql
from service.features.schema import Feature
from service.features.spec import Variable
from service.features.values import level_position
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.tabular.cells.answers import ANSWERS

_POSTGRES_NAME_BYTES = 63
# SQLite refuses an expression more than 1,000 operators deep.
_LONGEST_CHAIN = 200
# Postgres raises an error where EXP would overflow or underflow.
_LARGEST_EXPONENT = 690
# It does for a product too, so each summand is kept between 1 / this and this, or is 0.
_WIDEST = 1e300
_FALSE, _TRUE = (
    ", ".join(f"'{word}'" for word in (truth, float(truth), *(word for word in ANSWERS if ANSWERS[word] == truth)))
    for truth in (0, 1)
)


class _Column(NamedTuple):
    usable: str
    """The condition under which `value` can be trusted."""
    value: str
    levels: list[str]
    """What `value` is on each of a category's levels."""


def write_sql(model: FittedModel, reference: str, dialect: Dialect, probability_of: str | None) -> str:
    equation, spec = equation_of(model, "sql"), model.spec
    _check_names(equation, dialect)
    instants: dict[str, str] = {}
    features = {feature.name: _column(feature, dialect, instants) for feature in model.schema.features}
    numbers = {name: column.value for name, column in features.items()}

    def column(variable: Variable) -> _Column:
        expression = variable.unsmoothed
        if model.encoder.is_feature(variable) or (variable.axis and expression.function == "column"):
            return features[expression.text]
        value = expression_sql(expression, numbers, dialect)
        if variable.axis:
            gaps = "".join(f" OR {numbers[name]} IS NULL" for name in expression.columns())
            return _Column(f"(({value}) IS NOT NULL{gaps})", value, [])
        levels = list(variable.levels)
        return _Column(f"({value}) IN ({', '.join(levels)})" if levels else f"({value}) IS NOT NULL", value, levels)

    columns = list(map(column, spec.variables_and_offset))
    if probability_of is not None:
        gives, result = "a class's probability", _probability(equation, columns, _class(model, probability_of))
    elif equation.classes:
        gives, result = "the likeliest class", _label(equation, columns)
    else:
        gives, result = "the prediction", inverse_sql(equation.inverse_of, _score(equation, columns, 0))
    if equation.limits:
        limits = enumerate(equation.limits, equation.scores)
        estimable = _chain([f"ABS({_score(equation, columns, at)}) <= {limit!r}" for at, limit in limits], "AND")
        result = f"CASE WHEN {estimable}\nTHEN {result} END"
    conditions = [*(column.usable for column in (*features.values(), *columns)), *_small_enough(equation, columns)]
    usable = _chain(list(dict.fromkeys(conditions)), "AND")
    result = f"CASE WHEN {usable}\nTHEN {result}\nEND"
    if instants:
        named = ", ".join(f"{value} AS {name}" for value, name in instants.items())
        result = f"(SELECT {result} FROM (SELECT {named}) AS instants)"
    return f"/* Fitline model {reference}: {gives}, or NULL for a row that it cannot score. */\n{result}\n"


def _check_names(equation: Equation, dialect: Dialect) -> None:
    for feature in equation.encoder.schema.features:
        text(feature.name)  # Refuses what SQL cannot hold.
    starts = [
        feature.name.encode()[:_POSTGRES_NAME_BYTES].decode(errors="ignore")
        for feature in equation.encoder.schema.features
    ]
    start, count = Counter(starts).most_common(1)[0]
    if count > 1 and dialect == "postgres":
        raise Invalid(
            "not_exportable",
            f"Postgres keeps {_POSTGRES_NAME_BYTES} bytes of a name, and {count} features start with {quoted(start)}. "
            "Shorten their names and fit again, or use dialect=sqlite.",
        )


def _class(model: FittedModel, label: str) -> int:
    position = level_position(model.target, label)
    if position is None:
        known = f"Its classes are {listed(model.classes)}." if model.classes else "It is not a classifier."
        raise Invalid("unknown_class", f"probability_of: the model has no class {quoted(label)}. {known}")
    return position


def _column(feature: Feature, dialect: Dialect, instants: dict[str, str]) -> _Column:
    """A time on a clock is given a name in `instants`: written out at each use, it would nest too deeply for SQLite."""
    name = '"' + feature.name.replace('"', '""') + '"'
    for code in feature.missing_codes if feature.source_type == "number" else ():
        name = f"NULLIF({name}, {code!r})"
    match feature.source_type:
        case "number":
            # Text and NaN both sort above every number.
            usable, value = f"{name} < {double('1e308')}", double(name)
            levels = [repr(float(level)) for level in feature.levels]
        case "boolean":
            spelled = f"LOWER(CAST({name} AS TEXT))"
            usable = f"{spelled} IN ({_TRUE}, {_FALSE})"
            value = f"CASE WHEN {spelled} IN ({_TRUE}) THEN 1 WHEN {spelled} IN ({_FALSE}) THEN 0 END"
            levels = [str(int(level == "true")) for level in feature.levels]
        case "datetime" if dialect == "sqlite":
            usable, levels = f"{name} LIKE '____-__-__%' AND JULIANDAY({name}) IS NOT NULL", []
            # A Julian day is exact only to about 40 microseconds, so it goes back to whole milliseconds.
            value = f"(ROUND((JULIANDAY({name}) - 2440587.5) * 86400000) / 86400000)"
        case "datetime":
            usable, value, levels = f"ISFINITE({name})", f"({double(f'EXTRACT(EPOCH FROM {name})')} / 86400)", []
        case _:
            usable, value, levels = "", f"TRIM(CAST({name} AS TEXT))", [text(level) for level in feature.levels]
    if feature.clock and feature.clock.changes[1].any():
        value = instants.setdefault(instant_sql(name, value, feature.clock, dialect), f'"instant {len(instants)}"')
    if feature.is_open and feature.source_type == "category":
        # Text that means a gap must not pass for a new level, and nor must SQLite's reading of an absent column.
        usable = "1 = 1" if feature.name in feature.levels else f"{value} <> {text(feature.name)}"
        value = f"CASE WHEN {value} NOT IN ({', '.join(map(text, feature.gap_texts))}) THEN {value} END"
    elif levels and not feature.is_open:
        usable = " AND ".join(filter(None, [usable, f"{value} IN ({', '.join(levels)})"]))
    if feature.fill is not None:
        fill = "NULL" if feature.keeps_gaps else levels[int(feature.fill.real)] if levels else repr(feature.fill)
        usable, value = f"({name} IS NULL OR {usable})", f"COALESCE({value}, {fill})"
    return _Column(usable, value, levels)


def _label(equation: Equation, columns: list[_Column]) -> str:
    if len(equation.classes) == 2:
        first, second = map(text, equation.classes)
        return f"CASE WHEN {_score(equation, columns, 1)} > 0\n  THEN {second} ELSE {first} END"
    rows = [f"{text(label)}, {at}, {_score(equation, columns, at)}" for at, label in enumerate(equation.classes)]
    return f"(SELECT column1 FROM {_values(rows)} ORDER BY column3 DESC, column2 LIMIT 1)"


def _probability(equation: Equation, columns: list[_Column], position: int) -> str:
    """1 / Σ exp(each class's score less this one's)."""
    gaps = [_score(equation, columns, at, minus=position) for at in range(len(equation.classes))]
    limit = _LARGEST_EXPONENT
    bounded = f"CASE WHEN column1 > {limit} THEN {limit} WHEN column1 < -{limit} THEN -{limit} ELSE column1 END"
    return f"(SELECT 1 / SUM(EXP({bounded})) FROM {_values(gaps)})"


def _values(rows: list[str]) -> str:
    return "(VALUES\n  (" + "),\n  (".join(rows) + ")\n) AS classes"


def _score(equation: Equation, columns: list[_Column], at: int, minus: int | None = None) -> str:
    def pick(scores: Array) -> Array:
        return scores[..., at] - (0 if minus is None else scores[..., minus])

    summands = [double(repr(float(pick(equation.constants))))]
    for part in equation.parts:
        weights, categories = pick(part.weights), [columns[index] for index in part.categories]
        for position, product in enumerate(part.products):
            if (weight := weights[..., position]).any():
                summands.append(" * ".join([_lookup(weight, categories), *_factors(product, weight, columns)]))
    for variables, cells in equation.tables:
        sides = [Side(equation.encoder.axes[index], columns[index].value, columns[index].levels) for index in variables]
        summands += [table_sql(sides, pick(cells))] if pick(cells).any() else []
    if equation.held_within != (None, None):
        ends = zip("<>", equation.held_within, strict=True)
        cases = " ".join(f"WHEN total {sign} {end!r} THEN {end!r}" for sign, end in ends if end is not None)
        summands = [
            f"(SELECT CASE {cases} ELSE total END FROM (SELECT {_chain(summands, '+')} AS total LIMIT 1) AS sums)"
        ]
    last = equation.scores - 1
    if equation.encoder.spec.offset and (sign := (at == last) - (minus == last)):
        summands.append(f"{sign} * {columns[-1].value}")
    return _chain(summands, "+")


def _lookup(weights: Array, categories: list[_Column]) -> str:
    if not categories:
        return repr(float(weights))
    first, *rest = categories
    cases = (f"WHEN {lv} THEN {_lookup(w, rest)}" for lv, w in zip(first.levels, weights, strict=True) if w.any())
    return f"CASE {first.value} {' '.join(cases)} ELSE 0 END"


def _small_enough(equation: Equation, columns: list[_Column]) -> list[str]:
    """The conditions under which no summand can overflow."""
    bounds: dict[int, float] = {}
    for part in equation.parts:
        for position, product in enumerate(part.products):
            room = _WIDEST / max(1.0, float(abs(part.weights[..., position, :]).max()))
            for index in product.variables:
                bounds[index] = min(bounds.get(index, room), room ** (1 / len(product.variables)))
    return [f"ABS({columns[index].value}) < {bound:.0e}" for index, bound in bounds.items()]


def _factors(product: Product, weight: Array, columns: list[_Column]) -> list[str]:
    room = _WIDEST * min(1.0, float(abs(weight[weight != 0]).min()))
    pairs = zip(product.variables, product.shifts, strict=True)
    factors = [factor(columns[index].value, shift, room ** (-1 / len(product.variables))) for index, shift in pairs]
    if len(factors) < 2:
        return factors
    return [less(" * ".join(factors), product.offset) if product.offset else f"({' * '.join(factors)})"]


def _chain(operands: Sequence[str], operator: str) -> str:
    if len(operands) > _LONGEST_CHAIN:
        starts = range(0, len(operands), _LONGEST_CHAIN)
        return _chain([f"({_chain(operands[at : at + _LONGEST_CHAIN], operator)})" for at in starts], operator)
    return f"\n  {operator} ".join(operands)
