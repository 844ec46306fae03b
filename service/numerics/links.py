"""Links: how a generalised linear model's mean follows its terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from service.numerics.arrays import Array


@dataclass(frozen=True)
class Link:
    """g, in g(μ) = η: the mean μ against the linear predictor η."""

    name: Literal["log", "logit", "identity"]
    function: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


def _logit(mean: Array) -> Array:
    result: Array = np.log(mean) - np.log1p(-mean)
    return result


def _logistic(eta: Array) -> Array:
    result: Array = np.exp(-np.logaddexp(0, -eta))
    return result


LOG = Link("log", np.log, np.exp)
LOGIT = Link("logit", _logit, _logistic)
IDENTITY = Link("identity", np.asarray, np.asarray)
