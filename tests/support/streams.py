"""Synthetic streams of rows after a fit, scored in process as /actuals and /observations score them."""

from dataclasses import dataclass

import numpy as np
from scipy import signal, stats

from service.limits import Limits
from service.monitoring.monitor import DriftMonitor
from service.monitoring.scoring import score_new_rows
from service.monitoring.training_rows import first_monitor
from service.rows.passes import LocalPasses
from service.training.update import update
from tests.training.tables import fit, table

NOISES = {
    "normal": lambda rng, rows: rng.normal(size=rows),
    "t3": lambda rng, rows: rng.standard_t(3, rows) / np.sqrt(3),
    "lognormal": lambda rng, rows: (rng.lognormal(size=rows) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1)),
    "logistic": lambda rng, rows: rng.logistic(size=rows) * np.sqrt(3) / np.pi,
}
"""Each has mean 0 and standard deviation 1."""


def _line(rng, x, noise):
    return {"y": 5 + 2 * x[0] - x[1] + noise}


def _weighted(rng, x, noise):
    weights = 500 * rng.lognormal(size=len(noise))
    return {"y": 2 * x[0] + noise / np.sqrt(weights), "w": weights}


def _drawn(distribution, in_time=False):
    """A target with that distribution, given a multiple of its mean. The third of `x` is the stream's `factor`."""

    def make(rng, x, noise):
        y = distribution(x[2] * (1 if in_time else np.exp(0.5 * x[0]))).ppf(
            stats.norm.cdf(noise).clip(1e-15, 1 - 1e-15)
        )
        return {"y": y, "t": np.arange(len(y))}

    return make


def _poisson(mean, in_time=False):
    return _drawn(lambda scale: stats.poisson(mean * scale), in_time)


def _groups(rng, x, noise):
    group = rng.integers(10, size=len(noise))
    return {"y": group * x[0] + 2.0**group * noise, "g": group}


def _series(rng, x, noise):
    return {"y": 50 + signal.lfilter([1], [1, -0.6], noise), "t": np.arange(len(noise))}


def _classes(rarity):
    return lambda rng, x, noise: {"y": np.where(x[0] + noise > rarity, "yes", "no")}


KINDS = {
    "line": (_line, {}),
    "weighted": (_weighted, {"weights": "w"}),
    "log target": (lambda rng, x, noise: {"y": np.exp(3 + x[0] + 0.3 * noise)}, {"formula": "log(y) ~ a + b"}),
    "poisson": (_poisson(np.exp(2)), {"solver": "poisson"}),
    "poisson, mean 1": (_poisson(1), {"solver": "poisson"}),
    "poisson, mean 0.1": (_poisson(0.1), {"solver": "poisson"}),
    "overdispersed": (_drawn(lambda scale: stats.nbinom(2, 2 / (2 + 5 * scale))), {"solver": "negative_binomial"}),
    "gamma": (_drawn(lambda scale: stats.gamma(2, scale=50 * scale)), {"solver": "gamma"}),
    "series of counts": (_poisson(5, in_time=True), {"time": "t", "features": None}),
    "series of rare sales": (_poisson(0.2, in_time=True), {"time": "t", "features": None}),
    "quantile 0.9": (_line, {"solver": "quantile", "options": {"quantile": 0.9}}),
    "knn": (lambda rng, x, noise: {"y": np.sin(x[0]) + noise}, {"solver": "knn"}),
    "knn, k = 1": (lambda rng, x, noise: {"y": np.sin(x[0]) + noise}, {"solver": "knn", "options": {"k": 1}}),
    "logistic": (_classes(0), {}),
    "logistic, 2% events": (_classes(3), {}),
    "knn classifier": (_classes(0), {"solver": "knn"}),
    "10 groups": (_groups, {"group_by": ["g"]}),
    "series": (_series, {"time": "t", "features": None}),
}


@dataclass
class Stream:
    """`steady` rows like the training rows, then `changed` ones, whose noise is times `spread` plus `shift`."""

    kind: str = "line"
    noise: str = "normal"
    training: int = 500
    steady: int = 0
    changed: int = 0
    shift: float = 0
    spread: float = 1
    per_call: int = 20
    learns: bool = False
    correlation: float = 0
    """Of each row's noise with that of the row before."""
    factor: float = 1
    """What the mean of counts or amounts is multiplied by in the `changed` rows."""

    def flagged(self, seed):
        """Whether the verdict was ever stale after a call."""
        return any(watch.stale for watch in self.run(seed))

    def run(self, seed):
        """The watch after each call."""
        rng, rows = np.random.default_rng(seed), self.training + self.steady + self.changed
        make, request = KINDS[self.kind]
        x, noise = rng.normal(size=(2, rows)), NOISES[self.noise](rng, rows)
        if self.correlation:
            noise[0] /= (own := np.sqrt(1 - self.correlation**2))
            noise = signal.lfilter([own], [1, -self.correlation], noise)
        noise[rows - self.changed :] = self.shift + self.spread * noise[rows - self.changed :]
        x = [*x, np.where(np.arange(rows) < rows - self.changed, 1, self.factor)]
        columns = {"a": x[0], "b": x[1]} | make(rng, x, noise)

        def some(start, count):
            return table({name: values[start : start + count] for name, values in columns.items()})

        training = some(0, self.training)
        model = fit(training, **({} if "formula" in request else {"features": ["a", "b"]}) | request)
        passes, limits = LocalPasses(), Limits()
        watch = first_monitor(model, training.info, training, passes, limits)
        for start in range(self.training, rows, self.per_call):
            new = some(start, self.per_call)
            watch = DriftMonitor.decoded(watch.after(score_new_rows(model, watch, new, passes, limits)).encoded())
            yield watch
            if self.learns:
                model = update(model, new, passes, limits, 1, True)
