"""A linear model as sums of products and lookups, for formats that compute.

It stays in the encoder's centred basis: in the data's own units, powers of years cancel and lose their digits.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.clocks import AS_WRITTEN
from service.errors import Invalid, quoted
from service.features.encoder import Encoder
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel
from service.numerics.arrays import Array


class Product(NamedTuple):
    """Of variables that are not categories, each less its shift; then less `offset`."""

    variables: tuple[int, ...]
    shifts: tuple[float, ...]
    offset: float


@dataclass(frozen=True)
class Part:
    """Products of one length, whose weights depend on the levels of the same categories."""

    categories: tuple[int, ...]
    products: list[Product]
    weights: Array
    """An axis for each category, then products × sums."""


@dataclass(frozen=True)
class Equation:
    """Each sum is its constant plus the parts and the tables.

    The scores come first: one for regression, or one for each class, the last of which takes the offset. Each
    further sum must stay within its limit, or the row is not estimable.
    """

    encoder: Encoder
    constants: Array
    parts: list[Part]
    limits: list[float]
    inverse_of: str
    """The function that a regression's score is under: `column` for none."""
    tables: list[tuple[tuple[int, ...], Array]]
    """Each smooth's variables, and its cells: an axis for each of those, then the sums."""
    held_within: tuple[float | None, float | None]
    """The floor and the ceiling of a regression's score, before any offset."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.encoder.schema.target.levels

    @property
    def scores(self) -> int:
        return len(self.classes) or 1


def _check_clocks(encoder: Encoder, format_name: str) -> None:
    """Refuses a model that goes by each time's own offset, as it does where it knows no zone."""
    steps = (step for variable in encoder.spec.variables for step in variable.expression.walk())
    by_clock = {name for step in steps if step.function == "local" for name in step.columns()}
    for feature in encoder.schema.features:
        clock = feature.clock
        if clock and (clock.name == AS_WRITTEN or (clock.fixed_offset and feature.name in by_clock)):
            raise Invalid(
                "not_exportable",
                f"The model reads {quoted(feature.name)} by each time's own offset, which the {format_name} export "
                "cannot see. Upload the table with a `timezone`, such as Europe/Berlin, and fit again.",
            )


def _check_junctions(encoder: Encoder, format_name: str) -> None:
    """Refuses an `&` or a `|` that one side may settle while the other has a gap: in an export, a gap spoils it."""
    for step in (step for variable in encoder.spec.variables for step in variable.expression.walk()):
        if step.function in ("&", "|") and any(encoder.schema.feature(name).keeps_gaps for name in step.columns()):
            detail = f"The {format_name} export cannot work out {quoted(step.text)} where one side is missing."
            raise Invalid("not_exportable", f"{detail} Upload it as a column, or use format=json.")


def equation_of(model: FittedModel, format_name: str) -> Equation:
    encoder, spec, linear = model.encoder, model.spec, model.estimator
    if linear.keeps_rows:
        detail = f"The {format_name} export holds no rows, which a time series or knn predicts from. Use format=json."
        raise Invalid("not_exportable", detail)
    if model.report.absorbed:
        detail = f"The {format_name} export holds no effects of `absorb`. Make those columns terms, or use format=json."
        raise Invalid("not_exportable", detail)
    if type(linear) is not Linear or model.schema.is_complex or not model.schema.features:
        cause = "has no complex numbers" if model.schema.is_complex else "holds one equation in the features"
        advice = "Use format=json, or /predict/batch."
        raise Invalid(
            "not_exportable", f"The {format_name} export {cause}, unlike this {model.report.solver} model. {advice}"
        )
    _check_clocks(encoder, format_name)
    _check_junctions(encoder, format_name)
    coefficients = np.atleast_2d(linear.coefficients).T.copy()
    coefficients[0] += spec.constant.real
    if len(model.classes) == 2:
        coefficients = np.hstack([np.zeros_like(coefficients), coefficients])
    limits = []
    if support := linear.support:
        binding = np.isfinite(support.estimable)
        coefficients, limits = (
            np.hstack([coefficients, support.directions[binding].T]),
            support.estimable[binding].tolist(),
        )
    grouped: dict[tuple[tuple[int, ...], int], dict[Product, dict[tuple[int, ...], Array]]] = defaultdict(dict)
    for at in spec.plain_terms[1:].tolist():
        term, weights = spec.terms[at], coefficients[at]
        every_shift, offset = (part[at].real.tolist() for part in encoder.recipes)
        levels = {index: level for index, level in term if level is not None}
        shifts = tuple(shift for factor, shift in zip(term, every_shift, strict=False) if factor.level is None)
        product = Product(tuple(index for index, level in term if level is None), shifts, offset)
        grouped[tuple(levels), len(shifts)].setdefault(product, {})[tuple(levels.values())] = weights
    parts = []
    for (categories, _), products in grouped.items():
        sizes = [len(spec.variables[index].levels) for index in categories]
        table = np.zeros((*sizes, len(products), coefficients.shape[1]))
        for position, by_levels in enumerate(products.values()):
            for cell, weights in by_levels.items():
                table[(*cell, position)] = weights
        parts.append(Part(categories, list(products), table))
    inverse_of = linear.family.link.name if linear.family and not model.classes else spec.response.expression.function
    tables = [(each.variables, coefficients[each.terms].reshape(*each.shape, -1)) for each in spec.smooths]
    floor, ceiling = (None if limit is None else limit + spec.constant.real for limit in linear.limits)
    return Equation(encoder, coefficients[0], parts, limits, inverse_of, tables, (floor, ceiling))
