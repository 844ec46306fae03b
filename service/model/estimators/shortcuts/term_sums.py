"""The quick way to the answers of a regression without products: one sum, and a lookup for each category."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from service.features.encoder import Encoder
from service.features.schema import UNKNOWN, positions_among
from service.features.terms import NONE
from service.model.estimators.shortcuts.planes import FEW_VALUES, Planes
from service.numerics.arrays import Array

if TYPE_CHECKING:
    from service.model.estimators.linear import Linear


@dataclass(frozen=True, slots=True)
class TermSums:
    """The `Shortcut` of a linear model whose every term is one variable."""

    encoder: Encoder
    linear: "Linear"
    is_direct: bool
    """Every variable is a feature as it comes, so the arrays below run over the features instead."""
    is_plain: bool
    """It is direct, and the sum is the prediction."""
    plane: Planes
    """With no slope for a category."""
    effects: list[tuple[int, Array]]
    """Each category's place among the variables, and what each of its levels adds."""
    absorbed: list[tuple[int, Array | None, Array]]
    """Each absorbed column's place and numbers, and its effects with a last one of zero for an unknown level."""
    centres: Array
    directions: Array | None
    """variables × directions of the model's `Support`, each over its usual distance."""
    origins: Array | None

    @staticmethod
    def of(encoder: Encoder, linear: "Linear", absorbed: list[tuple[int, Array | None, Array]]) -> "TermSums | None":
        schema, spec = encoder.schema, encoder.spec
        if schema.target.levels or schema.is_complex or not spec.variables or (table := spec.table).orders.max() > 1:
            return None
        # Column 0 is the coefficients, and the rest are the support's directions.
        weights = linear.coefficients[:, None]
        if linear.support:
            weights = np.column_stack([weights, (linear.support.directions / linear.support.usual[:, None]).T])
        is_direct = spec.offset is None and all(map(encoder.is_feature, spec.variables))
        names = [variable.expression.text for variable in spec.variables]
        places = np.array(list(map(schema.places.get, names)) if is_direct else range(len(names)))
        numeric = np.zeros((len(schema.features if is_direct else places), weights.shape[1]))
        centres = np.zeros((1, len(numeric)))
        centres[0, places] = [variable.centre if spec.intercept else 0.0 for variable in spec.variables]
        owners, levels = places[table.variables[1:].ravel()], table.levels[1:].ravel()
        if weights[1:][levels != NONE, 1:].any():
            return None
        numeric[owners[levels == NONE]] = weights[1:][levels == NONE]
        effects = [(int(places[at]), np.zeros(len(v.levels))) for at, v in enumerate(spec.variables) if v.categorical]
        for place, added in effects:
            added[levels[owners == place]] = weights[1:, 0][owners == place]
        return TermSums(
            encoder,
            linear,
            is_direct,
            is_direct and spec.is_plain_target and linear.family is None,
            Planes(linear.coefficients[:1] + spec.response.centre, numeric[:, :1], centres.T),
            effects,
            absorbed,
            centres,
            numeric[:, 1:].copy() if linear.support else None,
            weights[0, 1:] if linear.support else None,
        )

    @property
    def nbytes(self) -> int:
        tables = [effects for _, effects in self.effects] + [effects for _, _, effects in self.absorbed]
        return self.plane.nbytes + sum(effects.nbytes for effects in tables)

    def __call__(self, values: Array, groups: Array | list[int]) -> Array | None:
        if self.is_plain and values.size <= FEW_VALUES and self.directions is None:
            heights = list(map(self._sum, values.tolist()))
            for place, numbers, effects in self.absorbed:
                codes = values[:, place] if numbers is None else positions_among(numbers, values[:, place])
                for row, code in enumerate(codes.tolist()):
                    heights[row] += math.nan if code == UNKNOWN else effects.item(int(code))
            return np.array(heights) if math.isfinite(sum(heights)) else None
        with np.errstate(all="ignore"):
            eta = self.linear_predictor(values, usual_only=True)
            predictions = eta if eta is None or self.is_plain else self.linear.in_target_units(self.encoder, eta)
            return predictions if predictions is not None and math.isfinite(predictions.dot(predictions)) else None

    def linear_predictor(self, values: Array, usual_only: bool = False) -> Array | None:
        """The sums. With `usual_only`, None where a row is unlike the training rows or has no answer."""
        variables, offset = values, None
        if not self.is_direct:
            columns, offset, faults = self.encoder.variables(values.T, len(values))
            if faults and usual_only:
                return None
            variables = np.concatenate(columns).reshape(len(columns), -1).T
        if usual_only and self.directions is not None:
            distances = (variables - self.centres).dot(self.directions) + self.origins
            if np.count_nonzero(abs(distances) > 1):
                return None
        if variables.size <= FEW_VALUES:
            sums = np.array(list(map(self._sum, variables.tolist())))
        else:
            sums = self.plane.at(variables)
            for index, effects in self.effects:
                sums += effects[variables[:, index].astype(np.intp)]
        for place, numbers, effects in self.absorbed:
            codes = values[:, place] if numbers is None else positions_among(numbers, values[:, place])
            if usual_only and np.count_nonzero(codes == UNKNOWN):
                return None
            sums += effects[codes.astype(np.intp)]
        return sums if offset is None else sums + offset

    def _sum(self, row: list[float]) -> float:
        total = self.plane.at_one(row)
        for index, effects in self.effects:
            total += effects.item(int(row[index]))
        return total
