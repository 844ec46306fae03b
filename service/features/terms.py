"""The terms of a model: which products of features it has, and what they are called."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

from service.features.feature import Feature

INTERCEPT = "(intercept)"


class Factor(NamedTuple):
    feature: int
    level: int | None = None
    """For a category: the factor is 1 on this level and 0 elsewhere."""


Term = tuple[Factor, ...]
"""A product. The empty one is the constant; x^3 is the same factor three times."""


def _powers(feature: Feature, degree: int) -> int:
    return 1 if feature.type == "boolean" else degree


def list_terms(features: Sequence[Feature], intercept: bool, degree: int, interactions: bool) -> list[Term]:
    terms: list[Term] = [()]
    contrasts: list[list[Factor]] = []
    # As in R: without an intercept, the first category keeps its baseline, or that level would be held at 0.
    keep_baseline = not intercept
    for index, feature in enumerate(features):
        if feature.type == "category":
            factors = [Factor(index, level) for level in range(len(feature.levels))]
            terms += [(factor,) for factor in factors[0 if keep_baseline else 1 :]]
            contrasts.append(factors[1:])
            keep_baseline = False
        else:
            terms += [(Factor(index),) * power for power in range(1, _powers(feature, degree) + 1)]
            contrasts.append([Factor(index)])
    if interactions:
        for left, right in combinations(contrasts, 2):
            terms += product(left, right)
    return terms


def count_terms(features: Sequence[Feature], degree: int, interactions: bool) -> int:
    """How many terms there are besides the constant, without listing them."""
    sizes = [max(len(feature.levels) - 1, 0) if feature.type == "category" else 1 for feature in features]
    powers = sum(_powers(feature, degree) - 1 for feature in features if feature.type != "category")
    pairs = (sum(sizes) ** 2 - sum(size * size for size in sizes)) // 2
    return sum(sizes) + powers + pairs * interactions


def term_name(term: Term, features: Sequence[Feature]) -> str:
    if not term:
        return INTERCEPT
    if len(term) > 1 and term[0] == term[1]:
        return f"{features[term[0].feature].name}^{len(term)}"
    return ":".join(
        features[index].name + ("" if level is None else f"={features[index].levels[level]}") for index, level in term
    )
