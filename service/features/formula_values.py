"""What a value in quotes means beside the column that it is compared with: a level, a date, a truth or a number."""

import math
import re
from collections.abc import Collection

from service.errors import quoted
from service.features.formula_syntax import Node, invalid_formula, nearest, quoted_level, quoted_name
from service.features.transforms import Expression
from service.tabular.cells.answers import ANSWERS
from service.tabular.reading.expected import read_texts
from service.tabular.schema import PADDING, Column, plain_text
from service.tabular.spelling import ExpectedColumn, Spelling

# Only ISO 8601, so that a formula means the same on a table whose dates are written another way.
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ].*)?")


def known_level(text: str, levels: Collection[str] | None, node: Node) -> str:
    """The text as a level. It must be one of the `levels`, if those are known, as a slip would match no row."""
    level = plain_text(text.strip(PADDING))
    if levels is not None and level not in levels:
        raise invalid_formula(node.position, f"there is no level {quoted(level)}. {nearest(level, levels)}")
    return level


def level_test(column: Column, sign: str, node: Node) -> Expression:
    """Whether a column of text has, or has not, the level in quotes."""
    if sign not in ("==", "!="):
        raise invalid_formula(node.position, f"{quoted(column.name)} is text, which has no order. Use `==` or `!=`.")
    level, name = known_level(node.value, column.levels, node), quoted_name(column.name)
    test = Expression("level", (Expression.column(column.name),), (level,), f"{name} == {quoted_level(level)}")
    return test if sign == "==" else Expression("!", (test,), (), f"{name} != {quoted_level(level)}")


def quoted_value(column: Column, node: Node) -> Expression:
    """The number that the column holds where a table has the text in quotes."""
    value, wanted = math.nan, "true or false"
    if column.type == "number":
        value = node.number()
    elif column.type == "boolean":
        value = (ANSWERS | {"0": 0.0, "1": 1.0}).get(node.value.lower(), math.nan)
    else:
        wanted = "dates, written such as '2024-01-31' or '2024-01-31 08:00'"
        if _ISO_DATE.fullmatch(node.value):
            dates = ExpectedColumn(column.name, "datetime", Spelling(timezone=column.timezone))
            value = float(read_texts(dates, [node.value]).array[0])
    if math.isnan(value):
        raise invalid_formula(node.position, f"{quoted(column.name)} holds {wanted}, unlike {quoted(node.value)}.")
    return Expression("number", (), (value,), quoted_level(node.value))
