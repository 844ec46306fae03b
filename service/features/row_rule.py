"""What a model does to a table before it learns from it or is scored on it: it chooses rows, and makes its target."""

from dataclasses import dataclass, replace
from functools import cached_property

from service.errors import Invalid
from service.features.formula import Formula
from service.features.formula_functions import Names
from service.features.formula_syntax import invalid_formula, parse_condition
from service.features.lags import reach
from service.features.transforms import Expression
from service.tabular.schema import Column, TableInfo
from service.tabular.spelling import ExpectedColumn, Spelling


@dataclass(frozen=True)
class RowRule:
    """A fit's `where` and its computed target, as they were written, with the columns that those read.

    Models store it, so a new field needs a default. A prediction needs none of its columns.
    """

    where: str | None = None
    target: str | None = None
    """Such as `I(cost/claims)`, which is also the name of the column that it becomes."""
    columns: tuple[ExpectedColumn, ...] = ()

    @staticmethod
    def of(where: str | None, text: str | None, info: TableInfo, known: bool = False) -> "RowRule":
        """The rule of a request's `where` and formula, checked against the table that it is fitted on.

        A level that the table lacks is taken for a slip, unless the `where` is `known` from an earlier version.
        """
        formula = None if text is None else Formula.parse(text, info, timed=True)
        made = formula.made if formula else None
        expressions = filter(None, [None if where is None else _condition(where, info, known), made])
        levels: dict[str, set[str]] = {}
        for step in (step for expression in expressions for step in expression.walk()):
            if step.function == "column":
                levels.setdefault(step.text, set())
            elif step.function == "level":
                levels[step.arguments[0].text].add(step.constants[0])
        columns = (
            ExpectedColumn(column.name, column.type, Spelling.of(column), tuple(sorted(levels[column.name])))
            for column in info.columns
            if column.name in levels
        )
        return RowRule(where, formula.target.name if formula and made else None, tuple(columns))

    @cached_property
    def condition(self) -> Expression | None:
        return None if self.where is None else _condition(self.where, self._info, known=True)

    @cached_property
    def made(self) -> Expression | None:
        """What computes the target."""
        inside = self.target and self.target.removeprefix("I(").removesuffix(")")
        return Names(self._info).expression(parse_condition(inside)) if inside else None

    @property
    def target_column(self) -> Column | None:
        """The column that a computed target becomes, before its missing values are counted."""
        return Column(self.target or "", "boolean" if self.made.is_condition else "number", 0) if self.made else None

    def is_sound(self, target: str) -> bool:
        """Whether a rule from outside can be read, and makes a target of this name if it makes one."""
        try:
            used = {name for expression in (self.condition, self.made) if expression for name in expression.columns()}
        except Invalid:
            return False
        plain = not self.made or bool(self.made.columns())
        return used == {column.name for column in self.columns} and self.target in (None, target) and plain

    def described(self, info: TableInfo) -> TableInfo:
        """A description with the target's column, and those that it is made of, on which its formula can be read."""
        if self.target_column is None:
            return info
        return info.with_columns(*(c for c in (*self._info.columns, self.target_column) if not info.find(c.name)))

    @property
    def _info(self) -> TableInfo:
        """Its columns, as the table that it was made for had them."""
        columns = [Column(c.name, c.type, 0, timezone=(c.spelling or Spelling()).timezone) for c in self.columns]
        return TableInfo(rows=0, columns=columns)


NO_RULE = RowRule()


def _condition(where: str, info: TableInfo, known: bool) -> Expression:
    # Rows may be chosen by text that has too many levels to be a feature, such as a customer's name.
    columns = [replace(c, problem=None) if c.has_too_many_levels else c for c in info.columns]
    columns = [replace(column, levels=None) for column in columns] if known else columns
    try:
        node = parse_condition(where)
        condition = Names(TableInfo(rows=info.rows, columns=columns), timed=True).expression(node)
        if reach(condition) or not condition.columns():
            raise invalid_formula(node.position, "a condition is about the columns of one row.")
        if not condition.is_condition and (condition.arguments or info.column(condition.text).type != "boolean"):
            raise invalid_formula(node.position, "this is a number, and a condition is needed, such as x > 0.")
    except Invalid as error:
        raise Invalid(error.code, error.detail.replace("In the formula", "In `where`", 1)) from None
    return condition
