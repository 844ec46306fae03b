"""What the names and the function calls of a formula mean, on one table's columns."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from service.clocks import AS_WRITTEN
from service.errors import Invalid, quoted
from service.features.formula_syntax import COMPARISONS, MAX_NESTING, Node, invalid_formula, nearest, quoted_name
from service.features.formula_values import known_level, level_test, quoted_value
from service.features.functions.lags import TimeFunction
from service.features.functions.registry import FUNCTIONS
from service.features.schema import BOOLEAN_LEVELS, number_text
from service.features.spec import Variable
from service.features.transforms import Expression
from service.tabular.schema import Column, TableInfo

MAX_DEGREE = 30
_MAX_DEPTH = 3 * MAX_NESTING
_MAX_EXPRESSION_LENGTH = 2_000

_SIGNATURES = {name: function.signature for name, function in FUNCTIONS.items() if function.signature}
# These compute nothing: they say how a variable enters the model.
_SIGNATURES |= {"I": ("x",), "offset": ("x",), "poly": ("x", "degree"), "C": ("x", "ref?")}
_SYNONYMS = {"factor": "C", "as.factor": "C", "relevel": "C", "ln": "log", "bs": "ns", "wday": "weekday"}
_SYNONYMS |= {"min": "pmin", "max": "pmax"}
_TRUTHS = {"TRUE": 1.0, "true": 1.0, "FALSE": 0.0, "false": 0.0}
_TEXT_ADVICE = "and a number is needed here. Compare it with a level in quotes, as in town == 'Ely'."


class Operand(NamedTuple):
    """What a formula's operators combine: one variable and its powers, or the columns of a spline."""

    variables: tuple[Variable, ...]
    degree: int = 1
    is_offset: bool = False


@dataclass(frozen=True)
class Names:
    """Resolves the parts of a formula against a table."""

    info: TableInfo
    timed: bool = False
    """The rows are in time order, so that a term may look back."""

    def column(self, node: Node) -> Column:
        if self.info.find(node.value) is None:
            advice = nearest(node.value, (column.name for column in self.info.columns))
            raise invalid_formula(node.position, f"the table has no column {quoted(node.value)}. {advice}")
        column = self.info.column(node.value)
        if column.type == "complex":
            raise Invalid(
                "complex_not_supported",
                f"A formula takes no complex numbers, as in {quoted(column.name)}. Use `target` and `features`.",
            )
        return column

    def operand(self, node: Node) -> Operand:
        if node.kind == "name":
            return column_operand(self.column(node))
        x, *rest = self._arguments(node)
        match node.value:
            case "C":
                return Operand((self._category(x, *rest),))
            case "poly":
                return Operand((_variable(self.expression(x)),), rest[0].whole("the degree", MAX_DEGREE))
            case "offset":
                return Operand((_variable(self.expression(x)),), is_offset=True)
            case "I":
                inner = self.expression(x)
                named = inner.function == "column"
                return Operand((_variable(inner) if named else Variable(f"I({inner.text})", inner),))
        made = self._call(node, 0)
        categorical = FUNCTIONS[made.function].categorical
        return Operand(tuple(Variable(part.text, part, categorical) for part in made.parts() or [made]))

    def expression(self, node: Node, depth: int = 0) -> Expression:
        """What a node means inside a function, where the operators are arithmetic."""
        if depth > _MAX_DEPTH:
            raise invalid_formula(node.position, f"an expression may have {_MAX_DEPTH} steps in a row.")
        match node.kind:
            case "number":
                return Expression("number", (), (float(node.value),), number_text(float(node.value)))
            case "name" if node.value in _TRUTHS and self.info.find(node.value) is None:
                return Expression("number", (), (_TRUTHS[node.value],), node.value)
            case "chain" if node.labels[1] in COMPARISONS:
                return self._comparison(node, depth + 1)
            case "name":
                if (column := self.column(node)).type == "category":
                    raise invalid_formula(node.position, f"{quoted(column.name)} is text, {_TEXT_ADVICE}")
                return Expression.column(column.name)
            case "call" if node.value == "I":
                inner = self.expression(self._arguments(node)[0], depth + 1)
                return inner._replace(text=f"({inner.text})") if inner.arguments else inner
            case "call":
                self._arguments(node)
                if node.value in FUNCTIONS and node.value != "s" and not (made := self._call(node, depth)).labels:
                    return made
                detail = f"{node.value}() makes terms, so it cannot stand inside a function."
                raise invalid_formula(node.position, detail)
            case "text" | "dot":
                raise misplaced(node)
        parts = [self.expression(child, depth + max(len(node.children) - 1, 1)) for child in node.children]
        if node.kind == "brackets":
            return parts[0] if not parts[0].arguments else parts[0]._replace(text=f"({parts[0].text})")
        if node.kind == "negative":
            return Expression("negative", (parts[0],), (), f"-{_written(parts[0])}")
        if node.kind == "not":
            return Expression("!", (parts[0],), (), f"!{_written(parts[0])}")
        result = parts[0]
        for sign, child, part in zip(node.labels[1:] or "^", node.children[1:], parts[1:], strict=True):
            if sign == ":":
                raise invalid_formula(child.position, "inside a function, a product is written with `*`.")
            self._check_one_clock(child, result, part)
            spaced = f" {sign} " if sign in "+-&|" else sign
            result = Expression(sign, (result, part), (), _written(result) + spaced + _written(part))
            if len(result.text) > _MAX_EXPRESSION_LENGTH:
                raise invalid_formula(child.position, f"an expression may have {_MAX_EXPRESSION_LENGTH:,} characters.")
        return result

    def _comparison(self, node: Node, depth: int) -> Expression:
        """Of two numbers, or of a column and a value in quotes."""
        if len(node.children) > 2:
            raise invalid_formula(node.children[2].position, "comparisons do not chain. Write a < b & b < c.")
        sign, sides = node.labels[1], node.children
        named, other = sides if sides[0].kind == "name" and sides[1].kind != "name" else sides[::-1]
        column = self.column(named) if named.kind == "name" and named.value not in _TRUTHS else None
        if column and other.kind == "text" and column.type == "category":
            return level_test(column, sign, other)
        left, right = (
            quoted_value(column, side) if column and side.kind == "text" else self.expression(side, depth)
            for side in sides
        )
        if column and column.type == "datetime" and other.kind != "text" and not (left.columns() and right.columns()):
            raise invalid_formula(other.position, "a date goes between quotes, such as '2024-01-31'.")
        self._check_one_clock(node, left, right)
        return Expression(sign, (left, right), (), f"{_written(left)} {sign} {_written(right)}")

    def _call(self, node: Node, depth: int) -> Expression:
        name, function, arguments = node.value, FUNCTIONS[node.value], self._arguments(node)
        x = arguments[0]
        if function.takes_dates and (x.kind != "name" or self.column(x).type != "datetime"):
            raise invalid_formula(x.position, f"{name}() takes a column of dates.")
        inputs = tuple(self.expression(argument, depth + 1) for argument in arguments[: function.inputs])
        if function.takes_dates or function.follows_clock:
            inputs = (self._by_local_clock(inputs[0]), *inputs[1:])
        constants = function.read(arguments[function.inputs :])
        if function.reach(constants) and not inputs[0].columns():
            raise invalid_formula(x.position, f"{name}() takes a column, or an expression of columns.")
        if function.reach(constants) and any(step.function == "level" for step in inputs[0].walk()):
            raise invalid_formula(x.position, f"{name}() takes no column of text. Upload one of 0 and 1.")
        written = ", ".join([*map(_written, inputs), *function.written(constants)])
        return Expression(name, inputs, constants, f"{name}({written})")

    def _by_local_clock(self, x: Expression) -> Expression:
        """A column of dates as its clock shows them. Any other expression stays as it is."""
        zone = self.info.column(x.text).timezone if x.function == "column" else None
        return x if zone in (None, "UTC", "+00:00", AS_WRITTEN) else Expression("local", (x,), (zone,), _written(x))

    def _check_one_clock(self, node: Node, *sides: Expression) -> None:
        """Refuses to set two dates against each other if the offsets of either were dropped."""
        dates = [[c for c in self.info.usable(side.columns()) if c.type == "datetime"] for side in sides]
        for column in chain(*dates) if all(dates) else ():
            if column.timezone == AS_WRITTEN and column.offsets:
                detail = f"the times in {quoted(column.name)} are on several clocks. Upload them with `timezone=UTC`."
                raise invalid_formula(node.position, detail)

    def _category(self, x: Node, reference: Node | None = None) -> Variable:
        column = self.column(x) if x.kind == "name" else None
        if column and column.type == "datetime":
            raise invalid_formula(x.position, "C() takes no dates. Use year(), month() or weekday() of one.")
        variable = _variable(Expression.column(column.name) if column else self.expression(x))
        if reference is None:
            return variable._replace(categorical=True)
        if column and column.type != "number":
            text = reference.value.lower() if column.type == "boolean" else reference.value
            level = known_level(text, column.levels or BOOLEAN_LEVELS, reference)
        else:
            level = number_text(reference.number())
        return variable._replace(categorical=True, reference=level)

    def _arguments(self, node: Node) -> list[Node]:
        """A call's arguments, in the order of its function's signature."""
        function = node.value
        if isinstance(FUNCTIONS.get(function), TimeFunction) and not self.timed:
            raise invalid_formula(node.position, f"{function}() needs `time`, the column that orders the rows.")
        if function not in _SIGNATURES:
            advice = nearest(_SYNONYMS.get(function, function.rpartition(".")[2]), _SIGNATURES)
            raise invalid_formula(node.position, f"there is no function {quoted(function)}. {advice}")
        names = [name.rstrip("?") for name in _SIGNATURES[function]]
        usage = f"{function}() takes {', '.join(names)}."
        given: dict[str, Node] = {}
        for keyword, argument in sorted(zip(node.labels, node.children, strict=True), key=lambda pair: not pair[0]):
            name = keyword or next((name for name in names if name not in given), "")
            if name not in names or name in given:
                raise invalid_formula(argument.position, usage)
            given[name] = argument
        if any(name not in given for name in _SIGNATURES[function] if not name.endswith("?")):
            raise invalid_formula(node.position, usage)
        return [given[name] for name in names if name in given]


def column_operand(column: Column) -> Operand:
    return Operand((Variable(column.name, Expression.column(column.name), column.type == "category"),))


def misplaced(node: Node) -> Invalid:
    """The refusal of a node that means nothing where it stands."""
    if node.kind in ("not", "chain"):
        advice = " For effects that are fitted but not listed, use `absorb`." * ("|" in node.labels)
        return invalid_formula(node.position, f"a condition goes inside a function, as in I(x > 3).{advice}")
    if node.kind == "text":
        detail = "quotes are for a value that a column is compared with. A column's name goes between backticks."
        return invalid_formula(node.position, detail)
    return invalid_formula(node.position, "`.` stands for the other columns, and only among the terms.")


def _variable(expression: Expression) -> Variable:
    bare = expression.function in ("column", *_SIGNATURES)
    return Variable(expression.text if bare else f"I({expression.text})", expression)


def _written(expression: Expression) -> str:
    return quoted_name(expression.text) if expression.function == "column" else expression.text
