"""Seeded synthetic trials of whether a 95% interval holds the truth: that of a total, and that of /solve."""

import numpy as np

from service.analysis.effects.estimation import effects
from service.analysis.effects.report import ScenarioRequest
from service.analysis.solve import SolveRequest, solve
from service.errors import Invalid
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.serving.choosing import GroupQuery
from tests.training.tables import fit, table

_LINE, _LOG = {"formula": "y ~ x"}, {"formula": "log(y) ~ x"}
_CLUSTER_ROWS = 5


def _normal(rng, rows):
    return 2 + rows["x"] + rng.normal(size=len(rows["x"]))


def _clustered(rng, rows):
    return _normal(rng, rows) + rng.normal(size=len(rows["x"]) // _CLUSTER_ROWS).repeat(_CLUSTER_ROWS)


TOTALS = {
    "least squares": (_LINE, _normal),
    "weights": (_LINE | {"weights": "w"}, lambda rng, rows: rows["x"] + rng.normal(0, rows["w"] ** -0.5)),
    "clusters": (_LINE | {"options": {"cluster": ["cluster"]}}, _clustered),
    "groups": (_LINE | {"group_by": ["group"]}, lambda rng, rows: _normal(rng, rows) * (1 + rows["group"])),
    "pooled groups": (
        _LINE | {"group_by": ["cluster"], "pool": True},
        lambda rng, rows: _normal(rng, rows) + 0.3 * np.sin(rows["cluster"]),
    ),
    "log target": (_LOG, lambda rng, rows: np.exp(rng.normal(rows["x"] / 2, 0.8))),
    "log target, heavy tail": (_LOG, lambda rng, rows: np.exp(rng.normal(rows["x"] / 2, 1.5))),
    "pooled log target": (
        _LOG | {"group_by": ["cluster"], "pool": True},
        lambda rng, rows: np.exp(rng.normal(rows["x"] / 2 + 0.3 * np.sin(rows["cluster"]), 0.8)),
    ),
    "root target": ({"formula": "sqrt(y) ~ x"}, lambda rng, rows: rng.normal(6 + rows["x"]) ** 2),
    "additive": (
        {"solver": "additive", "features": ["x", "w", "group"]},
        lambda rng, rows: rng.normal(np.sin(rows["x"]), rows["w"] / 3),
    ),
    "poisson": (_LINE | {"solver": "poisson"}, lambda rng, rows: rng.poisson(np.exp(1 + rows["x"] / 2))),
    "gamma": (_LINE | {"solver": "gamma"}, lambda rng, rows: rng.gamma(2, np.exp(rows["x"] / 2))),
    "logistic": (_LINE | {"solver": "logistic"}, lambda rng, rows: 1.0 * (rng.logistic(rows["x"]) > 0)),
}
"""By name: a request, and how its target comes about."""

SOLUTIONS = {
    "line": (_LINE, lambda rng, x: rng.normal(3 * x, 0.5), None),
    "line, for its mean": (_LINE, lambda rng, x: rng.normal(3 * x, 0.5), 9.0),
    "curve": ({"formula": "y ~ poly(x, 2)"}, lambda rng, x: rng.normal(5 * x + x**2, 1), None),
    "logarithms": ({"formula": "log(y) ~ log(x)"}, lambda rng, x: x**2 * rng.lognormal(0, 0.1, len(x)), None),
    "logistic": (_LINE | {"solver": "logistic"}, lambda rng, x: 1.0 * (rng.logistic(x - 3) > 0), 0.5),
}
"""The same, and the true mean where x is 3 if that is solved for rather than a new reading."""


def total_is_covered(case, seed):
    """Whether the prediction interval of a fit on 300 rows holds the total of 200 others."""
    (request, target), rng = TOTALS[case], np.random.default_rng(seed)

    def drawn(count, centre):
        rows = {"x": rng.normal(centre, size=count), "w": rng.uniform(0.2, 5, count)}
        rows |= {"cluster": np.arange(count) // _CLUSTER_ROWS, "group": np.arange(count) % 5}
        return rows | {"y": target(rng, rows)}

    model, later = fit(drawn(300, 0), **request), drawn(200, 0.3)
    asked = ScenarioRequest(dataset="later", sum=True, interval="prediction")
    (item,) = effects(model, table(later), asked, GroupQuery(True), LocalPasses(), Limits()).items
    return item.lower <= later["y"].sum() <= item.upper


def solution_is_covered(case, seed):
    """Whether the bounds from a fit on 24 rows, or on 240 of classes, hold the true x of 3."""
    (request, target, mean), rng = SOLUTIONS[case], np.random.default_rng(seed)
    x = np.linspace(1, 6, 240 if "solver" in request else 24)
    asked = {"for": "x", "target": mean or target(rng, np.array([3.0])).item()}
    asked["interval"] = "confidence" if mean else "prediction"
    try:
        found = solve(fit({"x": x, "y": target(rng, x)}, **request), SolveRequest.model_validate(asked))
    except Invalid:
        return False
    return (found.lower is None or found.lower <= 3) and (found.upper is None or found.upper >= 3)
