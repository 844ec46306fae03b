"""What each solver minimises, as a measure by which two models are compared on the same rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from service.numerics.arrays import Array, squared
from service.numerics.families import Family


@dataclass(frozen=True)
class Loss:
    """A cost for each row, of (actual, predicted) in the target's own units. Less is better."""

    name: Literal["rmse", "mae", "pinball", "deviance", "log_loss", "brier"]
    per_row: Callable[[Array, Array], Array]

    def figure(self, mean: float) -> float:
        """What is reported under `name`, from the weighted mean of `per_row`."""
        return float(np.sqrt(mean)) if self.name == "rmse" else mean


def _squared(actual: Array, predicted: Array) -> Array:
    return squared(actual - predicted)


def _absolute(actual: Array, predicted: Array) -> Array:
    result: Array = np.abs(actual - predicted)
    return result


def _pinball(quantile: float, actual: Array, predicted: Array) -> Array:
    result: Array = (actual - predicted) * (quantile - (actual < predicted))
    return result


def _log_loss(actual: Array, logs: Array) -> Array:
    result: Array = -logs[actual, np.arange(len(actual))]
    return result


def _brier(actual: Array, probabilities: Array) -> Array:
    """Half the squared distance from certainty in the actual class, which for two classes is the usual score."""
    result: Array = (1 + (probabilities**2).sum(axis=0)) / 2 - probabilities[actual, np.arange(len(actual))]
    return result


def _deviance(family: Family, actual: Array, predicted: Array) -> Array:
    """The family's deviance. Another kind of model may predict a mean that it cannot have, which counts as tiny."""
    means = np.where(predicted > 0, predicted, 1e-9 * np.abs(actual) + 1e-150)
    return family.deviance(actual, np.minimum(means, family.limits[1] - 1e-9))


RMSE = Loss("rmse", _squared)
MAE = Loss("mae", _absolute)
LOG_LOSS = Loss("log_loss", _log_loss)
"""Of each row's class as an integer, and log probabilities as classes × rows."""
BRIER = Loss("brier", _brier)
"""The same, of the probabilities themselves. It stays finite where a vote gives the actual class nothing."""


def pinball(quantile: float) -> Loss:
    return Loss("pinball", partial(_pinball, quantile))


def deviance(family: Family) -> Loss:
    return Loss("deviance", partial(_deviance, family))
