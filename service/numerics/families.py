"""Families: how the target of a generalised linear model varies about its mean."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from service.numerics.arrays import Array, weighted
from service.numerics.count_quantiles import count_quantile, least_count
from service.numerics.links import IDENTITY, LOG, LOGIT, Link


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the target, with its link. `family_named(name, parameter)` makes it again.

    Every method gives a value for each row, as if its weight were 1.
    """

    name: str
    parameter: float | None = None
    """Tweedie's power, or the negative binomial's theta."""
    link: Link = LOG

    counts: ClassVar[bool] = False
    """Its likelihood holds for whole numbers only, though its fit holds for any."""
    gives_chances: ClassVar[bool] = False
    """Its mean is a probability."""
    canonical: ClassVar[bool] = False
    """Under its link the curvature is the expected one."""
    estimates_dispersion: ClassVar[bool] = False
    tests_dispersion: ClassVar[bool] = False
    """Its dispersion should be 1, and a fit checks that it is."""
    has_distribution: ClassVar[bool] = False
    """Whether `quantile` is defined."""
    range: ClassVar[str] = "of 0 or more"
    limits: ClassVar[tuple[float, float]] = (0, math.inf)
    """The ends of that range."""

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """V(μ): the target's variance is the dispersion times this, over the row's weight."""

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array:
        """Twice the log likelihood that `mean` loses against a mean of `y` itself."""

    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """Half the deviance (up to a term in `y` alone), minus its slope in η (the score), and its curvature."""

    def for_step(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The score and the curvature alone, by a quicker way if that is exact enough to steer by."""
        return self.derivatives(y, eta)[1:]

    def information(self, eta: Array) -> Array:
        """The expected curvature, (dμ/dη)² / V(μ), on which standard errors rest."""
        mean = np.exp(eta)
        result: Array = mean / self.variance(mean) * mean
        return result

    def deviance_at(self, y: Array, eta: Array) -> Array:
        return self.deviance(y, self.link.inverse(eta))

    def outside(self, y: Array) -> Array:
        return y < 0

    def start(self, y: Array, mean: float) -> Array:
        """A first guess at each row's mean, which the link can take."""
        return np.where(y > 0, y, 0.5 * min(mean, 1) if self.counts else 0.1 * mean)

    def free_direction(self, y: Array) -> Array:
        """The sign of the way in which η may go to infinity without cost, or 0."""
        result: Array = -(y == 0).view(np.int8)
        return result

    def saturated(self, y: Array, weights: Array | None) -> Array:
        """What `log_likelihood` needs beside the deviance: by default, the log likelihood of a mean of `y`."""
        return np.zeros(y.shape)

    def whole_counts(self, y: Array, weights: Array | None) -> Array:
        """Which rows its likelihood holds for."""
        return np.asarray(y == np.rint(y)) if self.counts else np.ones(y.shape, bool)

    def log_likelihood(self, deviance: Array, saturated: Array, weight: Array) -> Array:
        """The log likelihood, from weighted sums over the rows. NaN where it has no closed form."""
        return saturated - deviance / 2

    def with_parameter(self, parameter: Any) -> Self:
        """The family with another parameter, or with an array of one for each row or group."""
        return replace(self, parameter=parameter)

    def quantile(self, share: Array | float, mean: Array, dispersion: Array, uncertainty: Array) -> Array:
        """A new target's quantile. Its linked mean has the variance `uncertainty`; `dispersion` is over the weight."""
        raise NotImplementedError


@dataclass(frozen=True)
class Gaussian(Family):
    """V(μ) = 1: least squares, for the fits that treat it as one family among the others."""

    name: str = "gaussian"
    link: Link = IDENTITY
    canonical = estimates_dispersion = True
    limits = (-math.inf, math.inf)

    def variance(self, mean: Array) -> Array:
        return np.ones(len(mean))

    def deviance(self, y: Array, mean: Array) -> Array:
        result: Array = (y - mean) ** 2
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        residuals = y - eta
        return residuals**2 / 2, residuals, np.ones(len(y))

    def information(self, eta: Array) -> Array:
        return np.ones(len(eta))

    def outside(self, y: Array) -> Array:
        return np.zeros(len(y), bool)


@dataclass(frozen=True)
class Binomial(Family):
    """V(μ) = μ(1 − μ), for a target that is 0 or 1."""

    name: str = "binomial"
    link: Link = LOGIT
    gives_chances: ClassVar[bool] = True
    canonical = True

    def variance(self, mean: Array) -> Array:
        result: Array = mean * (1 - mean)
        return result

    def deviance(self, y: Array, mean: Array) -> Array:
        result: Array = -2 * np.log(np.where(y > 0, mean, 1 - mean))
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        # From the rarer outcome's odds, so that a chance near 1 keeps its digits.
        odds = np.exp(-np.abs(eta))
        likelier = 1 / (1 + odds)
        rarer, against = odds * likelier, np.where(eta > 0, 1 - y, y)
        return np.log1p(odds) + against * np.abs(eta), np.where(eta > 0, 1, -1) * (rarer - against), likelier * rarer

    def for_step(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = 1 / (1 + np.exp(-eta))
        return y - mean, self.variance(mean)

    def information(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        result: Array = odds / (1 + odds) ** 2
        return result

    def deviance_at(self, y: Array, eta: Array) -> Array:
        result: Array = 2 * (np.log1p(np.exp(-np.abs(eta))) - np.minimum(self.free_direction(y) * eta, 0))
        return result

    def start(self, y: Array, mean: float) -> Array:
        return np.full(len(y), mean)

    def free_direction(self, y: Array) -> Array:
        return 2.0 * y - 1


@dataclass(frozen=True)
class BinomialShares(Binomial):
    """The binomial family for a number from 0 to 1: the share of successes in as many trials as the row's weight."""

    name: str = "binomial_shares"
    tests_dispersion = has_distribution = True
    range = "from 0 to 1"
    limits = (0, 1)

    def deviance(self, y: Array, mean: Array) -> Array:
        result: Array = 2 * (_times_log(y, y / mean) + _times_log(1 - y, (1 - y) / (1 - mean).clip(1e-16)))
        return result

    def deviance_at(self, y: Array, eta: Array) -> Array:
        result: Array = 2 * (self.derivatives(y, eta)[0] + _times_log(y, y) + _times_log(1 - y, 1 - y))
        return result

    def outside(self, y: Array) -> Array:
        return (y < 0) | (y > 1)

    def free_direction(self, y: Array) -> Array:
        result: Array = (y == 1) * 1.0 - (y == 0)
        return result

    def whole_counts(self, y: Array, weights: Array | None) -> Array:
        # Shares are written rounded, as R allows too.
        successes = weighted(y, weights)
        return np.asarray((np.abs(successes - np.rint(successes)) < 1e-3) | (y == 1))

    def saturated(self, y: Array, weights: Array | None) -> Array:
        """The log likelihood of a mean of `y` for each trial, which depends on their number. It is 0 at either end."""
        result = np.zeros(y.shape)
        if weights is not None:
            between = (y > 0) & (y < 1) & (weights > 0)
            y, trials = y[between], weights[between]
            ways = -scipy.special.betaln(y * trials + 1, (1 - y) * trials + 1) - np.log1p(trials)
            result[between] = ways / trials + y * np.log(y) + (1 - y) * np.log1p(-y)
        return result

    def quantile(self, share: Array | float, mean: Array, dispersion: Array, uncertainty: Array) -> Array:
        """The error of the estimate counts as fewer trials."""
        trials = 1 / (dispersion + uncertainty * self.variance(mean))

        def cdf(count: Array, rows: Array) -> Array:
            return np.asarray(scipy.special.betainc(trials[rows] - count, count + 1, 1 - mean[rows]))

        return np.asarray(least_count(cdf, share, np.full(len(mean), -1.0), np.ceil(trials)) / trials).clip(0, 1)


@dataclass(frozen=True)
class Poisson(Family):
    """V(μ) = μ."""

    name: str = "poisson"
    canonical = counts = tests_dispersion = has_distribution = True

    def variance(self, mean: Array) -> Array:
        return mean

    def deviance(self, y: Array, mean: Array) -> Array:
        result: Array = 2 * (_times_log(y, y / mean) - (y - mean))
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(eta)
        return mean - y * eta, y - mean, mean

    def information(self, eta: Array) -> Array:
        result: Array = np.exp(eta)
        return result

    def saturated(self, y: Array, weights: Array | None) -> Array:
        return tabulated(lambda y: _times_log(y, y) - y - scipy.special.gammaln(y + 1), y)

    def quantile(self, share: Array | float, mean: Array, dispersion: Array, uncertainty: Array) -> Array:
        return count_quantile(share, mean, 0.0, uncertainty)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """V(μ) = μ + μ² / θ."""

    name: str = "negative_binomial"
    parameter: float = 1.0
    counts = has_distribution = True

    def variance(self, mean: Array) -> Array:
        result: Array = mean + mean * mean / self.parameter
        return result

    def deviance(self, y: Array, mean: Array) -> Array:
        theta = self.parameter
        # In this order no two large parts cancel, whether theta is far below the counts or far above.
        own = y * (np.log1p(theta / mean) - np.log1p(theta / (y + (y == 0))))
        log_ratio = np.copysign(np.log1p(np.abs(y - mean) / (np.minimum(y, mean) + theta)), y - mean)
        result: Array = 2 * (own - theta * log_ratio)
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        theta, mean = self.parameter, np.exp(eta)
        return theta * np.log1p(mean / theta) + y * np.log1p(theta / mean.clip(1e-200)), *self._slopes(y, mean)

    def for_step(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return self._slopes(y, np.exp(eta))

    def _slopes(self, y: Array, mean: Array) -> tuple[Array, Array]:
        share = self.parameter / (self.parameter + mean)
        return (y - mean) * share, mean * share**2 * (1 + y / self.parameter)

    def saturated(self, y: Array, weights: Array | None) -> Array:
        def at(y: Array) -> Array:
            theta = self.parameter
            ways = -scipy.special.betaln(theta, y + 1) - np.log(theta + y)
            result: Array = ways - theta * np.log1p(y / theta) + _times_log(y, y / (y + theta))
            return result

        return tabulated(at, y)

    def quantile(self, share: Array | float, mean: Array, dispersion: Array, uncertainty: Array) -> Array:
        return count_quantile(share, mean, 1 / self.parameter, uncertainty)


@dataclass(frozen=True)
class Gamma(Family):
    """V(μ) = μ²."""

    name: str = "gamma"
    estimates_dispersion = has_distribution = True
    range = "above 0"

    def variance(self, mean: Array) -> Array:
        return mean * mean

    def deviance(self, y: Array, mean: Array) -> Array:
        result: Array = 2 * ((y - mean) / mean - np.log(y / mean))
        return result

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        ratio = y * np.exp(-eta)
        return ratio + eta, ratio - 1, ratio

    def information(self, eta: Array) -> Array:
        return np.ones(eta.shape)

    def outside(self, y: Array) -> Array:
        return y <= 0

    def saturated(self, y: Array, weights: Array | None) -> Array:
        result: Array = -np.log(y)
        return result

    def log_likelihood(self, deviance: Array, saturated: Array, weight: Array) -> Array:
        """The log likelihood at R's estimate of the shape, weight / deviance."""
        shape = weight / np.where(deviance > 0, deviance, np.nan)
        return np.asarray(saturated + weight * (shape * np.log(shape) - shape - scipy.special.gammaln(shape) - 0.5))

    def quantile(self, share: Array | float, mean: Array, dispersion: Array, uncertainty: Array) -> Array:
        """The target over its estimated mean is a ratio of two gamma variables, and so has an F distribution."""
        result: Array = mean * scipy.special.fdtri(2 / dispersion.clip(1e-9), 2 / uncertainty.clip(1e-9), share)
        return result


@dataclass(frozen=True)
class Tweedie(Family):
    """V(μ) = μ to a power between 1 and 2: a sum of a Poisson number of gamma amounts, so zero or positive."""

    name: str = "tweedie"
    parameter: float = 1.5
    estimates_dispersion = True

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

    def log_likelihood(self, deviance: Array, saturated: Array, weight: Array) -> Array:
        return np.full_like(deviance, np.nan)


def tabulated(function: Callable[[Array], Array], y: Array) -> Array:
    """A costly function of counts, computed once for each count; or for each in each group, which is a row of `y`."""
    whole = y.astype(np.intp) if (size := int(y.max()) + 1) <= y.shape[-1] else None
    if whole is None or (whole != y).any():
        return function(y)
    table = function(np.broadcast_to(np.arange(float(size)), (*y.shape[:-1], size)))
    if y.ndim == 2:
        table, whole = table.reshape(*table.shape[:-2], -1), whole + size * np.arange(len(y))[:, None]
    return table.take(whole, axis=-1)


def _times_log(y: Array, ratio: Array) -> Array:
    """y·log(ratio), which is 0 where y is."""
    result: Array = y * np.log(ratio + (y == 0))
    return result


_FAMILIES = {kind.name: kind for kind in (Binomial, BinomialShares, Poisson, NegativeBinomial, Gamma, Tweedie)}


def family_named(name: str, parameter: float | None = None) -> Family:
    return _FAMILIES[name]() if parameter is None else _FAMILIES[name](parameter=parameter)
