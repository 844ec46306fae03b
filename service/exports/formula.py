"""A linear model as sums of products and lookups, for formats that compute.

It stays in the encoder's centred basis: in the data's own units, powers of years cancel and lose their digits.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.errors import Invalid
from service.features.feature import Feature
from service.model.fitted import FittedModel
from service.numerics.arrays import Array


class Product(NamedTuple):
    """Of features that are not categories, each less its shift; then less `offset`."""

    features: tuple[int, ...]
    shifts: tuple[float, ...]
    offset: float


@dataclass(frozen=True)
class Part:
    """Products of one length, whose weights depend on the levels of the same categories."""

    categories: tuple[int, ...]
    products: list[Product]
    weights: Array
    """An axis for each category, then products × scores."""


@dataclass(frozen=True)
class Formula:
    """Each score is its constant plus the parts. Regression has one score, and a classifier one for each class."""

    features: tuple[Feature, ...]
    classes: tuple[str, ...]
    constants: Array
    parts: list[Part]


def formula_of(model: FittedModel, format_name: str) -> Formula:
    encoder = model.encoder
    if model.linear is None or encoder.is_complex:
        cause = "has no complex numbers" if model.linear else "holds a formula, and knn looks up training rows"
        raise Invalid("not_exportable", f"The {format_name} export {cause}. Use format=json, or /predict/batch.")
    coefficients = np.atleast_2d(model.linear.coefficients).T
    if len(model.classes) == 2:
        coefficients = np.hstack([np.zeros_like(coefficients), coefficients])

    grouped: dict[tuple[tuple[int, ...], int], dict[Product, dict[tuple[int, ...], Array]]] = defaultdict(dict)
    for term, weights in zip(encoder.terms[1:], coefficients[1:], strict=True):
        levels = {index: level for index, level in term if level is not None}
        shifts = tuple(s.real for factor, s in zip(term, encoder.shifts(term), strict=True) if factor.level is None)
        product = Product(tuple(index for index, level in term if level is None), shifts, encoder.offset(term).real)
        grouped[tuple(levels), len(shifts)].setdefault(product, {})[tuple(levels.values())] = weights

    parts = []
    for (categories, _), products in grouped.items():
        sizes = [len(encoder.features[index].levels) for index in categories]
        table = np.zeros((*sizes, len(products), coefficients.shape[1]))
        for position, by_levels in enumerate(products.values()):
            for cell, weights in by_levels.items():
                table[(*cell, position)] = weights
        parts.append(Part(categories, list(products), table))
    return Formula(encoder.features, model.classes, coefficients[0] + model.target.centre.real, parts)


def source_type(feature: Feature) -> str:
    """What its column holds: a category may have been made from numbers or booleans."""
    return feature.level_type if feature.type == "category" else feature.type
