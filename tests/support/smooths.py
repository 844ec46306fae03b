"""Synthetic tables with known curves."""

import numpy as np


def bumps(x):
    """The rough test curve of Gu and Wahba (1991)."""
    return 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10


def four_curves(rows=400):
    """A sine in a, bumps in b, a gentle bend in c and nothing in d, with a target for each family."""
    rng = np.random.default_rng(1)
    a, b, c, d = rng.uniform(size=(4, rows))
    z, g = rng.normal(size=rows), rng.choice(["u", "v", "w"], rows)
    eta = 2 * np.sin(np.pi * a) + bumps(b) + np.exp(2 * c) + 0.5 * z + (g == "v")
    mean = np.exp(eta / 4)
    return {"a": a, "b": b, "c": c, "d": d, "z": z, "g": g.tolist()} | {
        "y": eta + rng.normal(0, 2, rows),
        "n": rng.poisson(mean),
        "k": 1.0 * (rng.uniform(size=rows) < 1 / (1 + np.exp(4 - eta / 2))),
        "w": rng.gamma(4, mean / 4),
        "m": rng.negative_binomial(3, 3 / (3 + mean)),
    }
