"""The mean prediction with some features set, less that with others set or less the actual target."""

from collections.abc import Iterator

import numpy as np

from service.analysis.effects.means import Cell, Means, Sums
from service.analysis.effects.report import ScenarioRequest, Values
from service.errors import Invalid, Notice, quoted
from service.features.binding import to_own_levels
from service.features.faults import IN_GROUP, RowFault
from service.features.schema import Feature
from service.features.transforms import LOG_BASES
from service.features.values import json_values
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.serving.decoding import named_inputs


class Scenarios:
    """One quantity: the sum of the scenarios' predictions, each with its sign."""

    def __init__(self, model: FittedModel, request: ScenarioRequest) -> None:
        self._model, self._noisy = model, request.interval == "prediction"
        self.reads_target, self.labels = request.versus == "actual", [dict[str, str | None]()]
        self._signed = [(1, _values(model, request.set, "set"))]
        if isinstance(request.versus, dict):
            self._signed.append((-1, _values(model, request.versus, "versus")))
        changed = [name for _, values in self._signed for name in values]
        # The features whose values in the rows play no part.
        self.replaced = frozenset.intersection(*(frozenset(values) for _, values in self._signed))
        # Absorbed effects have no standard errors, so they must cancel.
        self.has_errors = not model.report.absorbed or (
            len(self._signed) == 2 and model.report.absorbed.keys().isdisjoint(changed)
        )
        self._function = model.spec.response.expression.function
        self.is_lognormal = len(self._signed) == 1 and self._function in LOG_BASES
        if self._noisy and len(self._signed) == 2:
            detail = "A row is never seen under two scenarios, so their difference has only a `confidence` interval."
            raise Invalid("no_interval", detail)
        self.warnings = list(dict.fromkeys(self._outside()))
        if not self.has_errors:
            message = "This rests on absorbed effects, which have no standard errors. Make the column a term instead."
            self.warnings.append(Notice("no_standard_errors", message))

    def __call__(self, means: Means, cell: Cell) -> Sums:
        sums, count = means.zeros(1), len(cell.counts)
        for sign, values in self._signed if not sums.faults else ():
            columns = list(cell.columns)
            for name, value in values.items():
                if (place := means.model.schema.places.get(name)) is not None:
                    columns[place] = np.full(count, value)
                    sums.note(
                        0, to_own(columns[place], self._model.schema.feature(name), means.model.schema.features[place])
                    )
            rows, faults = means.encode(columns, count)
            sums.note(0, faults)
            curve = means.curve(means.linear_predictor(rows), rows.offset)
            sums.values += sign * np.dot(curve.mean, cell.counts)
            sums.gradients += sign * rows.design.adjoint_times(curve.slope * cell.counts)
            if self._noisy:
                sums.noise = float(np.dot(means.noise(curve, cell.weights), cell.counts**2))
        if self.reads_target:
            classes = np.arange(len(self._model.classes))[-sums.values.shape[1] :, None]
            sums.values -= np.dot(cell.actual == classes if len(classes) else cell.actual, cell.counts)
        if self.is_lognormal:
            sums.taken = float(np.sum((cell.actual * self.reads_target + (self._function == "log1p")) * cell.counts))
        return sums

    def _outside(self) -> Iterator[Notice]:
        for _, values in self._signed:
            for name, value in values.items():
                feature = self._model.schema.feature(name)
                low, high = feature.minimum, feature.maximum
                if low is not None and high is not None and not low <= value <= high:
                    ends = f"{feature.show(low)} to {feature.show(high)}"
                    yield Notice("extrapolation", f"{quoted(name)} is set outside the training range, {ends}.")


def to_own(column: Array, feature: Feature, own: Feature) -> list[RowFault]:
    """Turns values of the whole model's feature into those of one fit's own, in place. It may never have seen such."""
    if feature.levels != own.levels:
        return to_own_levels(column, feature.levels, own, IN_GROUP)
    constant = own.minimum is not None and own.minimum == own.maximum
    return RowFault.where(
        constant & (column[:1] != own.minimum),
        "not_estimable",
        lambda _: f"{quoted(own.name)} never varied in training.",
    )


def _values(model: FittedModel, given: Values, field: str) -> dict[str, float]:
    values = {}
    for feature, cell in zip(named_inputs(model.schema, list(given), field), given.values(), strict=True):
        (values[feature.name],), faults = json_values(feature._replace(fill=None, is_open=False), [cell])
        for fault in faults:
            raise Invalid(fault.code, f"In `{field}`: {fault.describe(0)}")
    return values
