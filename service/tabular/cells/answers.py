"""The words for true and false."""

from collections.abc import Collection

ANSWERS = dict.fromkeys(("true", "yes", "y", "t", "on", "wahr", "vrai"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "f", "off", "falsch", "faux"), 0.0
)


def answer_pair(levels: Collection[str]) -> tuple[str, str] | None:
    """The word for false and the word for true, if the levels are just those."""
    by_value = {ANSWERS.get(level.lower()): level for level in levels} if len(levels) == 2 else {}
    return (by_value[0], by_value[1]) if by_value.keys() == {0, 1} else None
