"""The estimator inside a time series with a formula that was stored in format 2."""

from dataclasses import dataclass, replace

import numpy as np

from service.errors import quoted
from service.features.encoder import Encoded
from service.features.faults import RowFault
from service.model.checks import Checks
from service.model.estimators.row_estimator import RowEstimator
from service.model.fitted import FittedModel
from service.numerics.arrays import Array


@dataclass(frozen=True)
class SharedTerms(RowEstimator):
    """A row of coefficients for each group, over terms that all groups share."""

    coefficients: Array
    """groups × terms. NaN for a term that was 0 in all of a group's rows, and so is not known."""

    def scores(self, rows: Encoded, repeatable: bool = True) -> Array:
        terms = rows.design.matrix().T
        return np.asarray(np.where(terms == 0, 0, terms * self.coefficients[rows.groups]).sum(axis=1))

    def check_rows(self, rows: Encoded) -> tuple[list[RowFault], Array | None]:
        unknown = np.isnan(self.coefficients[rows.groups]) & (rows.design.matrix().T != 0)

        def describe(row: int) -> str:
            name = rows.encoder.spec.names[unknown[row].argmax()]
            return f"{quoted(name)} never had such a value, so its effect is unknown."

        return RowFault.where(np.asarray(unknown.any(axis=1)), "not_estimable", describe), None

    def alone(self, model: FittedModel, group: int) -> FittedModel:
        return replace(model, estimator=SharedTerms(self.coefficients[[group]]))

    def work(self, width: int, interval: bool) -> int:
        return width

    def checks(self, model: FittedModel) -> Checks:
        yield "equation", self.coefficients.shape[1:] == (model.encoder.width,) and self.coefficients.dtype == float
