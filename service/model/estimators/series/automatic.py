"""The recurrence of a time series without a formula."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from service.features import lags
from service.features.encoder import Encoder
from service.features.formula_syntax import quoted_name
from service.features.schema import InputSchema
from service.model.checks import Checks, is_array
from service.model.estimators.series.recurrence import Paths, Recurrence
from service.model.report import Coefficient
from service.numerics.arrays import Array
from service.numerics.timeseries.equation import Equations


def input_terms(encoder: Encoder, columns: Array) -> Array:
    """The encoder's terms but the constant, along a new last axis in place of the first. NaN where an input is."""
    values = columns[: len(encoder.schema.features)].reshape(len(encoder.schema.features), columns[0].size)
    terms = encoder.encode(np.nan_to_num(values), values.shape[1])[0].design.matrix()[1:].T
    terms[np.isnan(values).any(axis=0)] = np.nan
    return terms.reshape(*columns.shape[1:], encoder.width - 1)


@dataclass(frozen=True)
class AutomaticEquation(Recurrence):
    """The equations that were chosen from the data. The encoder makes their inputs."""

    encoder: Encoder
    equations: Equations

    @property
    def reach(self) -> int:
        return self.equations.reach

    @property
    def inputs(self) -> list[str]:
        return self.encoder.schema.names

    @property
    def width(self) -> int:
        return self.encoder.width

    def of_series(self, series: int, names: tuple[str, ...]) -> Self:
        return replace(self, equations=self.equations[series : series + 1])

    def spreads(self) -> tuple[Array, Array]:
        return self.equations.sigma, self.equations.root.astype(np.int64)

    def equation(self, series: int, coefficients: list[Coefficient]) -> str | None:
        target = quoted_name(self.encoder.schema.target.name)
        constant, *terms = [(entry.term, float(entry.estimate or 0)) for entry in coefficients]
        parts = "".join(f" {'-' if estimate < 0 else '+'} {abs(estimate):.4g} × {name}" for name, estimate in terms)
        return f"{f'sqrt({target})' if self.equations.root[series] else target} = {constant[1]:.4g}{parts}"

    def in_own_units(self, fitted: Array, equations: Array) -> Array:
        return self.equations.in_own_units(fitted, equations)

    def input_slopes(self) -> Array | None:
        encoder = self.encoder
        is_plain = encoder.is_direct and encoder.plain_shifts is not None
        return self.equations.inputs[:, 0].T if is_plain else None

    def _ahead(self, equations: Array, past: Array, future: Array, ticks: Array, level: float | None) -> Paths:
        inputs = input_terms(self.encoder, np.concatenate([past[..., -1:], future], axis=-1))
        return self.equations[equations].ahead(past[-1], inputs, ticks), []

    def checks(self, schema: InputSchema, names: tuple[str, ...], series: int) -> Checks:
        e = self.equations
        own = [(feature.name, feature.levels) for feature in self.encoder.schema.features]
        yield "inputs", own == [(feature.name, feature.levels) for feature in schema.features[: len(own)]]
        yield "lags", is_array(e.lags, (None,), "i") and bool(((e.lags > 0) & (e.lags <= 2 * lags.MAX_REACH)).all())
        yield (
            "seasons",
            is_array(e.frequencies, (None,), "f") and is_array(e.seasonal, (series, 2 * len(e.frequencies)), "f"),
        )
        yield (
            "equation",
            is_array(e.ar, (series, len(e.lags)), "f") and is_array(e.inputs, (series, 2, self.encoder.width - 1), "f"),
        )
        yield "equation", all(is_array(part, (series,), "f") for part in (e.intercept, e.sigma, e.df, e.rows))
        yield "transform", e.root.shape == e.floor.shape == (series,) and e.floor.dtype.kind == "f"
