"""A formula as a `ModelSpec`: R's algebra of terms, and its coding of categories."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from service.errors import Invalid, Notice, quoted
from service.features.formula_functions import MAX_DEGREE, Names, Operand, column_operand, misplaced
from service.features.formula_syntax import Node, invalid_formula, parse_formula
from service.features.lags import current_columns, reach
from service.features.spec import Component, Effect, ModelSpec, Variable
from service.features.transforms import INVERSES, Expression
from service.tabular.schema import Column, TableInfo

MAX_INTERACTION = 8
# Multiplying out meets each product several times, so it may try more of them than a model may have.
_TRIES_A_TERM = 8

_Product = tuple[int, ...]
"""Operands by their number, rising."""
_Products = dict[_Product, None]


@dataclass(frozen=True)
class Formula:
    """A parsed formula whose target is known."""

    target: Column
    response: Variable
    _right: Node
    _names: Names
    made: Expression | None = None
    """What computes the target, if it is no column of the table, as `I(cost / claims)` is not."""

    @staticmethod
    def parse(text: str, info: TableInfo, timed: bool = False) -> "Formula":
        left, right = parse_formula(text)
        names = Names(info, timed)
        response = names.operand(left).variables[0] if left.kind in ("name", "call") else None
        inner = left
        while response and inner.kind == "call" and inner.value == "diff":
            inner = inner.children[inner.labels.index("x" if "x" in inner.labels else "")]
        if inner.kind == "call" and inner.value in (*INVERSES, "C") and len(inner.children) == 1:
            inner = inner.children[0]
        if response is None or not (inner.kind == "name" or (inner.kind, inner.value) == ("call", "I")):
            # log(y + 1) is among these: whoever writes that expects predictions of y, and would get y + 1.
            functions = ", ".join(list(INVERSES)[1:])
            detail = f"the target must be a column or an I(…), alone or under one of {functions}."
            raise invalid_formula(left.position, detail)
        if inner.kind == "name":
            return Formula(names.column(inner), response, right, names)
        made = names.expression(inner.children[0])
        if made.function == "column":
            return Formula(info.column(made.text), response, right, names)
        if reach(made) or not made.columns():
            raise invalid_formula(inner.position, "a target is made of columns, each at its own step in time.")
        target = Column(f"I({made.text})", "boolean" if made.is_condition else "number", 0)
        response = response._replace(expression=response.expression.replaced(_as_column(made, target.name)))
        return Formula(target, response, right, names, made)

    @property
    def target_columns(self) -> list[str]:
        """The table's columns that the target is, or is made of."""
        return self.made.columns() if self.made else [self.target.name]

    def spec(self, others: Callable[[], Sequence[Column]], max_terms: int) -> tuple[ModelSpec, list[Notice]]:
        """`others` gives the columns that `.` stands for. Nothing has been learned yet."""
        algebra = _Algebra(self._names, others, max_terms)
        products = sorted(algebra.products(self._right), key=len)
        operands = list(algebra.operands)
        offsets = [operands[p[0]].variables[0].expression for p in products if operands[p[0]].is_offset]
        products = [product for product in products if not operands[product[0]].is_offset]
        # A smooth holds its own straight line, so `. + s(x)` means the others beside s(x).
        firsts = [operand.variables[0] for operand in operands]
        smoothed = {firsts[p[0]].unsmoothed for p in products if firsts[p[0]].axis}
        plain = [Operand((v,)) == o and not v.categorical for v, o in zip(firsts, operands, strict=True)]
        products = [p for p in products if len(p) > 1 or not (plain[p[0]] and firsts[p[0]].expression in smoothed)]
        if any(len(product) > 1 and any(firsts[at].axis for at in product) for product in products):
            detail = (
                "s() stands alone, not in a product. Use ns(x, df=4) there, or the solver additive, which finds pairs."
            )
            raise invalid_formula(self._right.position, detail)
        if not products and not algebra.intercept:
            raise invalid_formula(self._right.position, "it has no terms and no intercept.")
        variables, effects = _coded(products, operands, algebra.intercept, self._names.info)
        total = reduce(lambda a, b: Expression("+", (a, b), (), f"{a.text} + {b.text}"), offsets) if offsets else None
        offset = total and Variable(f"offset({total.text})", total)
        spec = ModelSpec(variables, effects, self.response, algebra.intercept, offset)
        spec = spec.replaced(_as_column(self.made, self.target.name)) if self.made else spec
        for variable in spec.variables_and_offset:
            if not variable.expression.columns():
                raise invalid_formula(self._right.position, f"{quoted(variable.name)} uses no column.")
            # A change may be fitted on its baseline, as in I(after - before) ~ before.
            used = current_columns(variable.expression)
            if self.target.name in used or used.issuperset(self.target_columns):
                detail = f"{quoted(self.target.name)} is the target, so no term may use it"
                unless = ", except under lag() or rolling_mean()." if self._names.timed else "."
                raise Invalid("target_as_feature", detail + unless)
        return _with_compared_text(spec), algebra.notices


def _with_compared_text(spec: ModelSpec) -> ModelSpec:
    """Text that is only compared is a variable too, though of no term, so that each group knows its own levels."""
    steps = (step for variable in spec.variables_and_offset for step in variable.expression.walk())
    known = {variable.expression for variable in spec.variables}
    compared = dict.fromkeys(step.arguments[0] for step in steps if step.function == "level")
    more = (Variable(column.text, column, categorical=True) for column in compared if column not in known)
    return replace(spec, variables=(*spec.variables, *more))


def _as_column(made: Expression, name: str) -> Callable[[Expression], Expression | None]:
    """For `Expression.replaced`: the column of this name, wherever that expression stands, however it is bracketed."""

    def steps(expression: Expression) -> list[object]:
        return [step if step.function == "column" else (step.function, step.constants) for step in expression.walk()]

    wanted = steps(made)
    return lambda step: Expression.column(name) if step.function == made.function and steps(step) == wanted else None


@dataclass
class _Algebra:
    names: Names
    others: Callable[[], Sequence[Column]]
    max_terms: int
    intercept: bool = True
    operands: dict[Operand, int] = field(default_factory=dict)
    """Numbered as they first appear, which is their order in a product."""
    notices: list[Notice] = field(default_factory=list)
    _offsets: set[int] = field(default_factory=set)
    _tried: int = 0

    def products(self, node: Node, adding: bool = True) -> _Products:
        match node.kind:
            case "name" | "call":
                return {(self._number(self.names.operand(node), node),): None}
            case "dot":
                self._spend(len(self.others()), node)
                return {(self._number(column_operand(column), node),): None for column in self.others()}
            case "number":
                if float(node.value) not in (0, 1):
                    raise invalid_formula(
                        node.position, "only 0 and 1 stand among the terms. For arithmetic, use I(…)."
                    )
                self.intercept = bool(float(node.value)) == adding
                return {}
            case "brackets":
                return self.products(node.children[0], adding)
            case "negative":
                self.products(node.children[0], not adding)
                return {}
            case "power":
                return self._power(node, adding)
            case "chain":
                return self._chain(node, adding)
        raise misplaced(node)

    def _chain(self, node: Node, adding: bool) -> _Products:
        result = self.products(node.children[0], adding)
        for sign, child in zip(node.labels[1:], node.children[1:], strict=True):
            if sign not in ("+", "-", "*", "/", ":"):
                raise misplaced(node)
            if sign == "/":
                raise invalid_formula(child.position, "to divide, write I(a / b); to nest, a + a:b.")
            other = self.products(child, adding != (sign == "-"))
            if sign == "+":
                result |= other
            elif sign == "-":
                for product in other:
                    result.pop(product, None)
            elif not (result and other):
                raise invalid_formula(child.position, f"`{sign}` needs terms on both sides. For arithmetic, use I(…).")
            else:
                crossed = self._cross(result, other, child)
                result = crossed if sign == ":" else result | other | crossed
            self._check_count(len(result), child)
        return result

    def _power(self, node: Node, adding: bool) -> _Products:
        base = result = self.products(node.children[0], adding)
        power = node.children[1].whole("the power of terms", MAX_DEGREE)
        if len(base) == 1 and power > 1 and not self.notices:
            message = (
                f"At position {node.position + 1} of the formula, `^` crosses a term with itself, which leaves it "
                "as it is. For a power, write I(x^2) or poly(x, 2)."
            )
            self.notices.append(Notice("power_of_one_term", message))
        for _ in range(min(power, len(base)) - 1):
            result = self._cross(result, base, node)
        return result

    def _cross(self, left: _Products, right: _Products, node: Node) -> _Products:
        self._spend(len(left) * len(right), node)
        crossed = dict.fromkeys(tuple(sorted({*first, *second})) for first in left for second in right)
        self._check_count(len(crossed), node)
        if max(map(len, crossed), default=0) > MAX_INTERACTION:
            raise invalid_formula(node.position, f"a term may be a product of {MAX_INTERACTION} things at most.")
        if self._offsets and any(len(product) > 1 and self._offsets.intersection(product) for product in crossed):
            raise invalid_formula(node.position, "offset() stands alone, not in a product.")
        return crossed

    def _number(self, operand: Operand, node: Node) -> int:
        number = self.operands.setdefault(operand, len(self.operands))
        self._spend(len(operand.variables), node)
        if operand.is_offset:
            self._offsets.add(number)
            if len(self._offsets) > MAX_INTERACTION:
                raise invalid_formula(node.position, f"a formula may have {MAX_INTERACTION} offsets at most.")
        return number

    def _spend(self, tries: int, node: Node) -> None:
        self._tried += tries
        self._check_count(self._tried // _TRIES_A_TERM, node)

    def _check_count(self, count: int, node: Node) -> None:
        if count > self.max_terms:
            raise Invalid(
                "too_many_terms",
                f"At position {node.position + 1}, the formula multiplies out to more terms than the "
                f"{self.max_terms:,} that a model may have (FITLINE_MAX_TERMS).",
            )


def _coded(
    products: list[_Product], operands: list[Operand], intercept: bool, info: TableInfo
) -> tuple[tuple[Variable, ...], tuple[Effect, ...]]:
    """As in R, a category keeps its baseline unless the rest of its product lies within an earlier one."""
    first = [operand.variables[0] for operand in operands]
    booleans = {
        at
        for at, variable in enumerate(first)
        if variable.expression.is_condition
        or (variable.expression.function == "column" and info.column(variable.name).type == "boolean")
    }
    categories = booleans | {at for at, variable in enumerate(first) if variable.categorical and not variable.axis}
    whole: set[tuple[_Product, int]] = set()
    holders: dict[int, set[int]] = defaultdict(set)
    for number, product in enumerate(products):
        for operand in sorted(categories.intersection(product)):
            rest = [holders[other] for other in product if other != operand]
            if rest and not set.intersection(*sorted(rest, key=len)):
                whole.add((product, operand))
        for operand in product:
            holders[operand].add(number)
    if not intercept:  # The first category that would lose its baseline stands in for the constant.
        contrasts = ((p, operand) for p in products for operand in p if operand in categories)
        whole.update(filter(None, [next((pair for pair in contrasts if pair not in whole), None)]))
    # A boolean is the number 0 or 1, unless both its values need a term.
    two_levels = booleans & {operand for _, operand in whole}
    variables: dict[Variable, int] = {}

    def component(product: _Product, operand: int) -> Component:
        own = (v._replace(categorical=True) if operand in two_levels else v for v in operands[operand].variables)
        places = tuple(variables.setdefault(variable, len(variables)) for variable in own)
        return Component(places, operands[operand].degree, (product, operand) in whole or bool(first[operand].axis))

    effects = tuple(tuple(component(product, operand) for operand in product) for product in products)
    return tuple(variables), effects
