"""Prediction intervals hold for small predictions as for large, by simulation."""

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from tests.training.tables import fit, predict

TARGETS = {
    "growing": lambda rng, x: x + x * rng.normal(size=len(x)),
    "even": lambda rng, x: x + rng.normal(size=len(x)),
    "wide at both ends": lambda rng, x: 3 * x + (0.3 + np.abs(x - 5)) * rng.normal(size=len(x)),
    "counts": lambda rng, x: rng.negative_binomial(2, 2 / (2 + np.exp(0.4 * x))),
}
FOLDS = {"validation": {"folds": 3}}


@pytest.mark.parametrize(
    ("target", "asked"),
    [
        *((target, {"options": {"standard_errors": "hc3"}}) for target in ("growing", "even", "wide at both ends")),
        ("growing", {"options": {"cluster": ["c"]}}),
        *((target, {"solver": "ridge", "options": {"alpha": 1}, **FOLDS}) for target in ("growing", "even")),
        ("counts", {"solver": "poisson", **FOLDS}),
    ],
    ids=str,
)
def test_intervals_cover_overall_and_in_each_fifth_of_the_predictions(target, asked):
    rows, fits = 400, 15
    rng, new, inside = np.random.default_rng(0), np.linspace(0.1, 10, 2_000), []
    for _ in range(fits):
        x = rng.uniform(0.1, 10, rows)
        model = fit({"x": x, "c": np.arange(rows) % 10, "y": TARGETS[target](rng, x)}, features=["x"], **asked)
        found, actual = predict(model, {"x": new}, interval="prediction"), TARGETS[target](rng, new)
        inside.append((found.lower <= actual) & (actual <= found.upper))
    fifths = np.mean(inside, axis=0).reshape(5, -1).mean(axis=1)
    assert 0.93 <= fifths.mean() <= 0.97, fifths
    assert fifths.min() >= 0.9, fifths


def test_knn_is_scored_without_each_rows_own_target():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(2, 60))
    theirs = cross_val_predict(KNeighborsRegressor(3), x[:, None], y, cv=LeaveOneOut())
    model = fit({"x": x, "y": y}, solver="knn", options={"k": 3})
    assert model.report.metrics.train.mse == pytest.approx(np.mean((y - theirs) ** 2))
