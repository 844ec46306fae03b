"""Links and families: how a generalised linear model's mean follows its terms, and how the target varies about it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from service.numerics.arrays import Array


@dataclass(frozen=True)
class Link:
    """g, in g(μ) = η: the mean μ against the linear predictor η."""

    name: Literal["identity", "log", "logit"]
    function: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


def _logit(mean: Array) -> Array:
    result: Array = np.log(mean) - np.log1p(-mean)
    return result


def _logistic(eta: Array) -> Array:
    result: Array = np.exp(-np.logaddexp(0, -eta))
    return result


IDENTITY = Link("identity", np.asarray, np.asarray)
LOG = Link("log", np.log, np.exp)
LOGIT = Link("logit", _logit, _logistic)


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the target, with its link. `family_named(name, parameter)` makes it again.

    Every method gives a value for each row, as if its weight were 1.
    """

    name: str
    parameter: float | None = None
    """Tweedie's power, or the negative binomial's theta."""
    link: Link = LOG

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """V(μ): the target's variance is the dispersion times this, over the row's weight."""

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array:
        """Twice the log likelihood that `mean` loses against a mean of `y` itself."""

    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """Half the deviance (up to a term in `y` alone), minus its slope in η (the score), and its curvature."""

    def information(self, eta: Array) -> Array:
        """The expected curvature, (dμ/dη)² / V(μ), on which standard errors rest."""
        return self.derivatives(self.link.inverse(eta), eta)[2]


@dataclass(frozen=True)
class Binomial(Family):
    """Of a target that is 0 or 1."""

    name: str = "binomial"
    link: Link = LOGIT

    def variance(self, mean: Array) -> Array:
        result: Array = mean * (1 - mean)
        return result

    def deviance(self, y: Array, mean: Array) -> Array:
        result: Array = -2 * np.log(np.where(y > 0, mean, 1 - mean))
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        # From the rarer outcome's odds, so that a chance near 1 keeps its digits.
        sides = 2.0 * y - 1
        margins, odds = sides * eta, np.exp(-np.abs(eta))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        return np.log1p(odds) - np.minimum(margins, 0), sides * np.where(margins > 0, rarer, likelier), likelier * rarer


@dataclass(frozen=True)
class Poisson(Family):
    """V(μ) = μ."""

    name: str = "poisson"

    def variance(self, mean: Array) -> Array:
        return mean

    def deviance(self, y: Array, mean: Array) -> Array:
        result: Array = 2 * (_times_log(y, y / mean) - (y - mean))
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(eta)
        return mean - y * eta, y - mean, mean


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """V(μ) = μ + μ² / θ."""

    name: str = "negative_binomial"
    parameter: float = 1.0

    def variance(self, mean: Array) -> Array:
        result: Array = mean + mean * mean / self.parameter
        return result

    def deviance(self, y: Array, mean: Array) -> Array:
        theta = self.parameter
        result: Array = 2 * (_times_log(y, y / mean) - (y + theta) * np.log1p((y - mean) / (mean + theta)))
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        theta, mean = self.parameter, np.exp(eta)
        share = theta / (theta + mean)
        return (y + theta) * np.log1p(mean / theta) - y * eta, (y - mean) * share, mean * share**2 * (1 + y / theta)


@dataclass(frozen=True)
class Gamma(Family):
    """V(μ) = μ²."""

    name: str = "gamma"

    def variance(self, mean: Array) -> Array:
        return mean * mean

    def deviance(self, y: Array, mean: Array) -> Array:
        result: Array = 2 * ((y - mean) / mean - np.log(y / mean))
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        ratio = y * np.exp(-eta)
        return ratio + eta, ratio - 1, ratio


@dataclass(frozen=True)
class Tweedie(Family):
    """V(μ) = μ to a power between 1 and 2: a sum of a Poisson number of gamma amounts, so zero or positive."""

    name: str = "tweedie"
    parameter: float = 1.5

    def variance(self, mean: Array) -> Array:
        return mean**self.parameter

    def deviance(self, y: Array, mean: Array) -> Array:
        a, b = 1 - self.parameter, 2 - self.parameter
        result: Array = 2 * (y**b / (a * b) - y * mean**a / a + mean**b / b)
        return result.clip(0)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        a, b = 1 - self.parameter, 2 - self.parameter
        falling, rising = y * np.exp(a * eta), np.exp(b * eta)
        return rising / b - falling / a, falling - rising, b * rising - a * falling


def _times_log(y: Array, ratio: Array) -> Array:
    """y·log(ratio), which is 0 where y is."""
    result: Array = y * np.log(np.where(y > 0, ratio, 1))
    return result


_FAMILIES = {kind.name: kind for kind in (Binomial, Poisson, NegativeBinomial, Gamma, Tweedie)}


def family_named(name: str, parameter: float | None = None) -> Family:
    return _FAMILIES[name]() if parameter is None else _FAMILIES[name](parameter=parameter)
