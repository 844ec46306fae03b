"""A formula's text as a tree, with R's precedence. What the tree means is in formula.py."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Literal

from service.errors import Invalid, listed, quoted

MAX_FORMULA_LENGTH = 50_000
MAX_NESTING = 40
# A column may have millions of levels, and comparing two names takes some microseconds.
_MOST_COMPARED = 20_000

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
    |(?P<sign>\*\*|&&|\|\||[<>=!]=|[-~+:*/^(),=<>&|!]|\.(?![\w.]))
    |`(?P<quoted>(?:[^`]|``)++)`
    |(?P<text>'(?:[^']|'')*+'|"(?:[^"]|"")*+")
    |(?P<name>[^\s\x00-\x2d/:-@\[-^`{-\x7f]+)
    |(?P<end>\Z))""",
    re.VERBOSE,
)
_SAME_SIGNS = {"**": "^", "&&": "&", "||": "|"}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# Each binds tighter than those before it. `!` comes just before the comparisons; `-x` and then `^` come last.
_LEVELS = (("|",), ("&",), COMPARISONS, ("+", "-"), ("*", "/"), (":",))
# What other languages write, and what to write here.
_FOREIGN = {"=": "==", "and": "&", "or": "|"}


def invalid_formula(position: int, problem: str) -> Invalid:
    return Invalid("invalid_formula", f"In the formula at position {position + 1}: {problem}")


def nearest(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the closest of the names, or else lists them."""
    folded = {other.casefold(): other for other in names}
    wanted = name.casefold()[:100]
    close = [wanted] if wanted in folded else get_close_matches(wanted, islice(folded, _MOST_COMPARED), 1, 0.5)
    return f"Did you mean {quoted(folded[close[0]])}?" if close else f"There are {listed(folded.values(), 24)}."


@dataclass(frozen=True)
class Node:
    """A part of a formula."""

    kind: Literal["number", "name", "text", "dot", "call", "negative", "not", "power", "chain", "brackets"]
    position: int
    value: str = ""
    """The number, the name, the text or the function."""
    children: tuple["Node", ...] = ()
    labels: tuple[str, ...] = ()
    """For each child, the sign before it in a chain such as a + b - c, or its keyword in a call; else empty."""

    def number(self) -> float:
        """The plain number that it is, for an argument that takes no expression."""
        if self.kind == "negative":
            return -self.children[0].number()
        with suppress(ValueError):
            if self.kind in ("number", "text") and abs(value := float(self.value)) < 1e300:
                return value
        raise invalid_formula(self.position, "a plain number is needed here.")

    def whole(self, what: str, most: int) -> int:
        """The whole number from 1 to `most` that it is."""
        if (value := self.number()) not in range(1, most + 1):
            raise invalid_formula(self.position, f"{what} must be a whole number from 1 to {most}.")
        return int(value)


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    position: int


def parse_formula(text: str) -> tuple[Node, Node]:
    """The two sides of the `~`."""
    parser = _Parser(_tokens(text))
    left = parser.chain(0, 0)
    parser.expect("~", "`~` between the target and its terms")
    right = parser.chain(0, 0)
    parser.expect("", "an operator such as `+` (a name with spaces or signs goes between backticks)")
    return left, right


def parse_condition(text: str) -> Node:
    """An expression alone, as `where` has it."""
    parser = _Parser(_tokens(text))
    node = parser.chain(0, 0)
    parser.expect("", "an operator such as `&` (a name with spaces or signs goes between backticks)")
    return node


def quoted_name(name: str) -> str:
    """A column's name as a formula writes it."""
    return name if name.replace(".", "_").isidentifier() and name[0] != "." else "`" + name.replace("`", "``") + "`"


def quoted_level(level: str) -> str:
    """A level as a formula writes it."""
    return "'" + level.replace("'", "''") + "'"


def without_dots(text: str, others: Callable[[], Sequence[str]]) -> str:
    """The formula with the terms that each `.` stands for in its place, unless it would then be too long."""
    spelled = text
    for token in reversed(_tokens(text)):
        if (token.kind, token.text) == ("sign", "."):
            names = " + ".join(others())
            spelled = f"{spelled[: token.position]}({names}){spelled[token.position + 1 :]}"
            if len(spelled) > MAX_FORMULA_LENGTH:
                return text
    return spelled


def _tokens(text: str) -> list[_Token]:
    if len(text) > MAX_FORMULA_LENGTH:
        raise invalid_formula(MAX_FORMULA_LENGTH, f"it may have {MAX_FORMULA_LENGTH:,} characters.")
    tokens: list[_Token] = []
    at = 0
    while not tokens or tokens[-1].kind != "end":
        match = _TOKEN.match(text, at)
        if match is None or match.lastgroup is None:
            at = len(text) - len(text[at:].lstrip())
            advice = (
                "is never closed" if text[at] in "`'\"" else "means nothing here. Put such a name between backticks"
            )
            raise invalid_formula(at, f"{quoted(text[at])} {advice}.")
        kind, value = match.lastgroup, match[match.lastgroup]
        position, at = match.start(kind) - (kind == "quoted"), match.end()
        if kind == "quoted":
            value = value.replace("``", "`")
        tokens.append(_Token(kind, _SAME_SIGNS.get(value, value) if kind == "sign" else value, position))
    return tokens


class _Parser:
    def __init__(self, tokens: list[_Token]) -> None:
        self._tokens, self._at = tokens, 0

    def expect(self, sign: str, wanted: str) -> None:
        """The empty sign is the end."""
        if self._sign() != sign:
            raise self._unexpected(wanted)
        self._at += 1

    def chain(self, level: int, depth: int) -> Node:
        if level == len(_LEVELS):
            return self._signed(depth)
        if _LEVELS[level] is COMPARISONS and self._sign() == "!":
            position = self._check_depth(depth).position
            self._at += 1
            return Node("not", position, children=(self.chain(level, depth + 1),))
        children, signs = [self.chain(level + 1, depth)], [""]
        while self._sign() in _LEVELS[level]:
            signs.append(self._take().text)
            children.append(self.chain(level + 1, depth))
        return Node("chain", children[0].position, "", tuple(children), tuple(signs)) if signs[1:] else children[0]

    def _check_depth(self, depth: int) -> _Token:
        """The next token, unless it is nested too deeply."""
        token = self._tokens[self._at]
        if depth > MAX_NESTING:
            raise invalid_formula(token.position, f"it is nested more than {MAX_NESTING} deep.")
        return token

    def _signed(self, depth: int) -> Node:
        token = self._check_depth(depth)
        if self._sign() in ("+", "-"):
            self._at += 1
            inner = self._signed(depth + 1)
            return inner if token.text == "+" else Node("negative", token.position, children=(inner,))
        base = self._value(depth)
        if self._sign() != "^":
            return base
        self._at += 1
        return Node("power", base.position, children=(base, self._signed(depth + 1)))

    def _value(self, depth: int) -> Node:
        if self._sign() not in (None, "(", "."):
            raise self._unexpected("a name, a number or `(`")
        token = self._take()
        match token.kind, token.text:
            case "sign", ".":
                return Node("dot", token.position)
            case "sign", _:
                inner = self.chain(0, depth + 1)
                self.expect(")", "`)`")
                return Node("brackets", token.position, children=(inner,))
            case "number", text:
                if not math.isfinite(float(text)):
                    raise invalid_formula(token.position, f"{quoted(text)} is too large a number.")
                return Node("number", token.position, text)
            case "text", text:
                return Node("text", token.position, text[1:-1].replace(2 * text[0], text[0]))
            case "name", name if self._sign() == "(":
                return self._call(name, token.position, depth + 1)
        return Node("name", token.position, token.text)

    def _call(self, function: str, position: int, depth: int) -> Node:
        arguments, keywords = list[Node](), []
        while not arguments or self._sign() == ",":
            self._at += 1
            named = self._tokens[self._at].kind == "name" and self._sign(1) == "="
            keywords.append(self._tokens[self._at].text if named else "")
            self._at += 2 * named
            arguments.append(self.chain(0, depth))
        self.expect(")", "`)` or `,`")
        return Node("call", position, function, tuple(arguments), tuple(keywords))

    def _sign(self, ahead: int = 0) -> str | None:
        token = self._tokens[self._at + ahead]
        return token.text if token.kind in ("sign", "end") else None

    def _take(self) -> _Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _unexpected(self, wanted: str) -> Invalid:
        token = self._tokens[self._at]
        found = "the formula ends" if token.kind == "end" else f"there is {quoted(token.text)}"
        advice = f" Did you mean `{meant}`?" if (meant := _FOREIGN.get(token.text.lower())) else ""
        return invalid_formula(token.position, f"{wanted} was expected, but {found}.{advice}")
