"""Synthetic streams of rows after a fit, scored in process as /actuals and /observations score them."""

from dataclasses import dataclass

import numpy as np
from scipy import signal, stats

from service.limits import Limits
from service.monitoring.expectation import start_monitor
from service.monitoring.monitor import DriftMonitor
from service.monitoring.scoring import score_new_rows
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


def _counts(rng, x, noise):
    mean = np.exp(2 + 0.5 * x[0])
    return {"y": stats.poisson.ppf(stats.norm.cdf(noise).clip(1e-15, 1 - 1e-15), mean)}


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
    "poisson": (_counts, {"solver": "poisson"}),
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

    def flagged(self, seed):
        """Whether the verdict was ever stale after a call."""
        return any(watch.stale for watch in self.run(seed))

    def run(self, seed):
        """The watch after each call."""
        rng, rows = np.random.default_rng(seed), self.training + self.steady + self.changed
        make, request = KINDS[self.kind]
        x, noise = rng.normal(size=(2, rows)), NOISES[self.noise](rng, rows)
        noise[rows - self.changed :] = self.shift + self.spread * noise[rows - self.changed :]
        columns = {"a": x[0], "b": x[1]} | make(rng, x, noise)

        def some(start, count):
            return table({name: values[start : start + count] for name, values in columns.items()})

        model = fit(some(0, self.training), **({} if "formula" in request else {"features": ["a", "b"]}) | request)
        watch, passes, limits = start_monitor(model), LocalPasses(), Limits()
        for start in range(self.training, rows, self.per_call):
            new = some(start, self.per_call)
            watch = DriftMonitor.decoded(watch.after(score_new_rows(model, watch, new, passes, limits)).encoded())
            yield watch
            if self.learns:
                model = update(model, new, passes, limits, 1, True)
