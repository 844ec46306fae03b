"""The quick way to the answers of a regression without products: one dot product, and a lookup for each category."""

import math
from dataclasses import dataclass

import numpy as np

from service.features.encoder import Encoder
from service.features.schema import UNKNOWN, positions_among
from service.model.absorbed import AbsorbedColumn, AbsorbedLinear
from service.model.fitted import FittedModel
from service.model.linear import Linear
from service.numerics.arrays import Array

# Sums of products of numbers below this cannot overflow.
TAME = 1e140


@dataclass(frozen=True, slots=True)
class Additive:
    """A linear model whose every term is one variable, so that it needs no design matrix."""

    encoder: Encoder
    linear: Linear
    is_direct: bool
    """Every variable is a feature as it comes, so the arrays below run over the features instead."""
    is_plain: bool
    """It is direct, and the sum is the prediction."""
    centres: Array
    slopes: Array
    """Zero for a category."""
    height: Array
    effects: list[tuple[int, Array]]
    """Each category's place among the variables, and what each of its levels adds."""
    absorbed: list[tuple[AbsorbedColumn, Array]]
    """The same for absorbed effects, with a last one of zero for an unknown level."""
    directions: Array | None
    """variables × directions of the model's `Support`, each over its usual distance."""
    origins: Array | None

    @staticmethod
    def of(model: FittedModel) -> "Additive | None":
        encoder, spec, linear = model.encoder, model.spec, model.estimator
        if not isinstance(linear, Linear) or model.classes or model.schema.is_complex or not spec.variables:
            return None
        absorbed = []
        if isinstance(linear, AbsorbedLinear):
            if linear.support or linear.effects.marks:
                return None
            absorbed = [
                (at, np.append(each, 0)) for at, each in zip(linear.columns, linear.effects.values, strict=True)
            ]
        if any(len(term) > 1 for term in spec.terms) or np.abs(linear.coefficients).max() > TAME:
            return None
        # Column 0 is the coefficients, and the rest are the support's directions.
        weights = linear.coefficients[:, None]
        if linear.support:
            weights = np.column_stack([weights, (linear.support.directions / linear.support.usual[:, None]).T])
        is_direct = spec.offset is None and all(map(encoder.is_feature, spec.variables))
        places = [model.schema.places[v.expression.text] if is_direct else at for at, v in enumerate(spec.variables)]
        numeric = np.zeros((len(model.schema.features if is_direct else places), weights.shape[1]))
        centres = np.zeros((1, len(numeric)))
        centres[0, places] = [variable.centre if spec.intercept else 0.0 for variable in spec.variables]
        effects = {at: np.zeros(len(v.levels)) for at, v in zip(places, spec.variables, strict=True) if v.categorical}
        for ((index, level),), row in zip(spec.terms[1:], weights[1:], strict=True):
            if level is None:
                numeric[places[index]] = row
            elif linear.support and row[1:].any():
                return None
            else:
                effects[places[index]][level] = row[0]
        return Additive(
            encoder,
            linear,
            is_direct,
            is_direct and spec.is_plain_target and linear.family is None,
            centres,
            numeric[:, 0].copy(),
            linear.coefficients[:1] + spec.response.centre,
            list(effects.items()),
            absorbed,
            numeric[:, 1:].copy() if linear.support else None,
            weights[0, 1:] if linear.support else None,
        )

    def predict(self, values: Array, within_range: bool) -> Array | None:
        """None where any row is unlike the training rows in its combination of values, or has no answer."""
        if self.is_plain and within_range and not self.absorbed:
            return self._sums(values, True)
        with np.errstate(all="ignore"):
            eta = self.linear_predictor(values, usual_only=True)
            predictions = eta if eta is None or self.is_plain else self.linear.in_target_units(self.encoder, eta)
            return predictions if predictions is not None and math.isfinite(predictions.dot(predictions)) else None

    def linear_predictor(self, values: Array, usual_only: bool = False) -> Array | None:
        """None only with `usual_only`."""
        if self.is_direct:
            sums = self._sums(values, usual_only)
        else:
            variables, offset, faults = self.encoder.variables(values.T, len(values))
            sums = None if faults and usual_only else self._sums(np.array(variables).T, usual_only)
            sums = sums if sums is None or offset is None else sums + offset
        for (place, numbers), effects in self.absorbed:
            codes = values[:, place] if numbers is None else positions_among(numbers, values[:, place])
            if sums is None or (usual_only and np.count_nonzero(codes == UNKNOWN)):
                return None
            sums += effects[codes.astype(np.intp)]
        return sums

    def _sums(self, variables: Array, usual_only: bool) -> Array | None:
        centred, alone = np.subtract(variables, self.centres, order="C"), len(variables) == 1
        if usual_only and self.directions is not None:
            distances = centred.dot(self.directions) + self.origins
            if max(map(abs, distances[0].tolist())) > 1 if alone else (np.abs(distances) > 1).any():
                return None
        # Each row is summed alone, so its last bit does not depend on the rows around it.
        sums: Array = (centred.dot(self.slopes) if alone else np.vecdot(centred, self.slopes)) + self.height
        for index, effects in self.effects:
            sums += effects[int(variables.item(index)) if alone else variables[:, index].astype(np.intp)]
        return sums
