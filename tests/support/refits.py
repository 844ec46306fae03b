"""Synthetic nightly refits: a live version, and then a table that is sound, or broken as exports break."""

import numpy as np
from scipy import signal

from service.errors import Invalid
from service.training.promotion import Succession
from tests.training.tables import fit, table

START = np.datetime64("2024-01-01")
KINDS = {
    "line": {"features": ["x"]},
    "10 groups": {"features": ["x"], "group_by": ["g"]},
    "poisson": {"features": ["x"], "solver": "poisson"},
    "logistic": {"features": ["x"]},
    "knn": {"features": ["x"], "solver": "knn", "options": {"k": 20}},
    "series": {"time": "day"},
    "series formula": {"time": "day", "formula": "y ~ lag(y) + x"},
}
SOUND = {
    "more days": {},
    "a shifted level": {"shift": 5},
    "a level that shifts at the end": {"shift": 5, "since": 0.95},
    "a steeper slope": {"slope": 2},
    "a flatter slope": {"slope": 0.6},
    "twice the noise": {"noise": 2},
}


def _shuffled(rng, rows):
    return rows | {"y": rng.permutation(rows["y"])}


def _ending(value):
    def broken(rng, rows):
        return rows | {"y": np.where(rows["day"] > rows["day"].max() - 10, value(rows["y"]), rows["y"])}

    return broken


def _cut(choose):
    return lambda rng, rows: {name: values[choose(len(values))] for name, values in rows.items()}


BROKEN = {
    "a shuffled target": _shuffled,
    "only the last twentieth": _cut(lambda count: slice(-count // 20, None)),
    "without the last fifth": _cut(lambda count: slice(count * 4 // 5)),
    "ten days of zeros": _ending(lambda y: 0),
    "ten days in cents": _ending(lambda y: 100 * y),
}


def breakages(kind):
    """A class has no zeros or cents."""
    return [name for name in BROKEN if kind != "logistic" or "ten days" not in name]


def draw(rng, kind, days, strength, shift=0, since=0.5, slope=1, noise=1):
    """The change holds from the share `since` of the rows on. `strength` is the signal's spread over the noise's."""
    each = 10 if "groups" in kind else 1
    count, changed = days * each, np.arange(days * each) >= since * days * each
    x, errors = rng.normal(size=(2, count))
    effect, errors = strength * x * np.where(changed, slope, 1), errors * np.where(changed, noise, 1)
    rows = {"day": START + np.arange(count) // each, "x": x, "g": np.arange(count) % each}
    if kind == "poisson":
        return rows | {"y": rng.poisson(np.exp(2 + 0.3 * effect + 0.1 * errors + 0.1 * shift * changed))}
    if kind == "logistic":
        return rows | {"y": np.where(effect + errors + 0.2 * shift * changed > 0, "yes", "no")}
    if "series" in kind:
        effect = effect if "formula" in kind else np.std(effect) * np.sqrt(2) * np.sin(np.arange(count) * 2 * np.pi / 7)
        errors = signal.lfilter([1], [1, -0.5], errors)
    return rows | {"y": 50 + 3 * rows["g"] + effect + errors + shift * changed}


def held_back(kind, case, seed):
    """The reason for which the second version is held back, or None."""
    rng = np.random.default_rng(seed)
    days, strength = int(rng.choice([200, 400, 1000])), rng.choice([0.7, 1.5, 3])
    live = fit(draw(rng, kind, days, strength), **KINDS[kind])
    rows = draw(rng, kind, days + 10, strength, **SOUND.get(case, {}))
    rows = table(BROKEN[case](rng, rows) if case in BROKEN else rows)
    try:
        notice = Succession(fit(rows, **KINDS[kind]), live, rows).held_back("")
    except Invalid as refusal:
        return refusal.detail
    return notice and notice.message
