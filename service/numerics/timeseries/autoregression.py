"""The automatic equation's lags: autoregressions of a series' levels, of its changes and of its seasonal changes.

Each kind is an equation in the series' own lags, so a weighted mean of them is one too, and it forecasts better than
any single choice. With inputs among the terms the best single candidate is taken, so that its coefficients can be read.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.timeseries.candidates import Candidates, dependent_columns, fit_candidates
from service.numerics.timeseries.equation import Equations
from service.numerics.timeseries.panel import lag_sum, lagged, standardised, waves
from service.numerics.timeseries.plans import Plan
from service.numerics.timeseries.stationarity import is_stationary

# The likelihood ratio at which levels are as credible as changes: the square of Dickey and Fuller's 5% value.
_UNIT_ROOT = 2.86**2
_SLIGHT = 0.02
# The error variance of an exact fit, in a series that runs from 0 to 1.
_EXACT = 1e-18


def fit_autoregressions(values: Array, inputs: Array, ticks: Array, plan: Plan) -> tuple[Equations, Array]:
    """The equations, and the parameters that each is worth. `values` and `ticks` are series × steps, and `inputs` has
    a further axis.
    """
    count, lags, frequencies, used = inputs.shape[2], plan.lags, plan.frequencies, len(plan.waves)
    searches = plan.searches
    if count:
        # A single choice takes the season whole or not at all, or a long one's two broad harmonics.
        sets = tuple(some for some in searches[0].wave_sets if len(some) in (0, used) or len(some) == 4 < used / 2)
        searches = tuple(replace(search, wave_sets=sets) for search in searches[:2])
    z, z_origin, z_unit = standardised(values)
    x, x_origin, x_unit = standardised(np.ascontiguousarray(inputs.transpose(0, 2, 1)))
    x[dependent_columns(x)] *= 0
    seasonal = waves(ticks, frequencies[: (used + 1) // 2])[..., :used].transpose(0, 2, 1)
    known = np.concatenate([np.ones_like(z)[:, None], seasonal, x, lagged(x, 1)], axis=1)

    regression = _Regression(z, known, lags)
    kinds = [fit_candidates(search, z, known, count) for search in searches]
    coefficients, parameters, rows = regression.blend(kinds, np.full(len(z), count > 0))
    # A mean of stable equations is nearly always stable. Where it is not, the best single one stands.
    explosive = ~is_stationary(lags, coefficients[:, known.shape[1] :], radius=1.0001)
    if explosive.any():
        coefficients, parameters, rows = regression.blend(kinds, explosive | (count > 0))

    intercept, seasonal, slopes, ar = np.split(coefficients, np.cumsum([1, used, 2 * count]), axis=1)
    slopes = slopes * z_unit / np.tile(x_unit[..., 0], 2)
    carried = 1 - ar.sum(axis=1, keepdims=True)
    carried[np.abs(carried) < 1e-12] = 0  # Differencing makes the lags' sum exactly 1, but for rounding.
    intercept = intercept * z_unit + carried * z_origin - (slopes * np.tile(x_origin[..., 0], 2)).sum(1, keepdims=True)
    seasonal = np.pad(seasonal * z_unit, [(0, 0), (0, 2 * len(frequencies) - used)])
    slopes = slopes.reshape(len(z), 2, count)
    found = Equations.of_lags(lags, ar, slopes, frequencies, intercept=intercept[:, 0], seasonal=seasonal, rows=rows)
    return found, parameters


@dataclass(frozen=True)
class _Regression:
    """A batch of series, and their equations' terms: the `known` ones, as series × terms × steps, then z at `lags`."""

    z: Array
    known: Array
    lags: Array

    def residuals(self, coefficients: Array) -> Array:
        known, ar = np.split(coefficients, [self.known.shape[1]], axis=1)
        return np.asarray(self.z - (known[:, None] @ self.known)[:, 0] - lag_sum(self.z, self.lags, ar))

    def blend(self, kinds: list[Candidates], only_best: Array) -> tuple[Array, Array, Array]:
        """The equations, with the parameters and the rows that each is worth."""
        seasonal = np.minimum(kinds[0].seasonal_evidence(), kinds[1].seasonal_evidence()) > 0
        weights = [kind.weights(seasonal, only_best) for kind in kinds]
        equations = np.stack([kind.averaged(own, self.lags) for kind, own in zip(kinds, weights, strict=True)])
        parameters = np.stack([own @ kind.parameters for kind, own in zip(kinds, weights, strict=True)])
        rows = np.stack([kind.rows for kind in kinds])

        errors = np.stack([self.residuals(equation) for equation in equations])
        errors[2:, ~seasonal] = 0
        common = np.isfinite(errors).all(axis=0)
        # Akaike's final prediction error, on the rows that all kinds have.
        variances = np.square(errors).mean(axis=2, where=common) * optimism(parameters, rows) + _EXACT
        variances[2:, ~seasonal] = np.inf
        # Levels always fit at least as well as changes, so they must reject a unit root to take their place.
        ratio = common.sum(axis=1) * np.log(variances[1] / variances[0])
        levels = np.where(variances[0] < 10 * _EXACT, 1, scipy.special.expit((ratio - _UNIT_ROOT) / 4))
        # Nearly even, as suits a few rows, and surer of the best kind as the rows grow.
        shares = (variances.min(axis=0) / variances) ** np.maximum(3, np.sqrt(common.sum(axis=1)) / 5)
        shares[:2] *= [levels, 1 - levels]
        shares[shares < 0.1 * shares.max(axis=0)] = 0
        shares[:, only_best] = np.eye(len(kinds))[:, shares[:, only_best].argmax(axis=0)]
        shares /= shares.sum(axis=0)
        blended = (shares[..., None] * equations).sum(axis=0)
        if not only_best.all():
            blended = np.where(only_best[:, None], blended, self.pruned(blended))
        return blended, (shares * parameters).sum(axis=0), (shares * rows).sum(axis=0)

    def pruned(self, coefficients: Array) -> Array:
        """Without the slight lags that averaging leaves, unless the fit needs them. The largest takes their sum."""
        pruned = coefficients.copy()
        ar = pruned[:, -len(self.lags) :]
        slight, largest = np.where(np.abs(ar) < _SLIGHT, ar, 0), np.abs(ar).argmax(axis=1)
        ar -= slight
        ar[np.arange(len(ar)), largest] += slight.sum(axis=1)
        errors = np.stack([self.residuals(coefficients), self.residuals(pruned)])
        before, after = np.square(errors).sum(axis=2, where=np.isfinite(errors).all(axis=0))
        return np.where((after <= 1.005 * before)[:, None], pruned, coefficients)


def optimism(parameters: Array, rows: Array) -> Array:
    """How much larger the squared error is on new rows than on the fitted ones."""
    result: Array = (rows + parameters) / np.maximum(rows - parameters, 1)
    return result
