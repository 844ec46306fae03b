"""What the defaults promise, on seeded synthetic data."""

import numpy as np
import pytest

from service.limits import Limits
from service.rows.passes import LocalPasses
from service.training.update import update
from tests.training.tables import codes, fit, predict, table


def draw(rng, rows, shift=0.0):
    x = rng.normal(size=(12, rows))
    return {f"x{at}": column for at, column in enumerate(x)} | {
        "y": x[0] + (0.7 + shift) * x[1] + rng.normal(size=rows)
    }


@pytest.mark.parametrize(("live", "new"), [(["x0"], ["x0", "x1"]), (None, ["x0", "x1"])])
def test_if_better_picks_the_model_that_is_better_on_fresh_rows(live, new):
    right = 0
    for seed in range(30):
        data = draw(np.random.default_rng(seed), 100 if live else 30)
        worse, better = (fit(data, features=features) for features in (live, new))
        right += fit(data, features=new, promote="if_better", live_model=worse).report.comparison.better
        right += not fit(data, features=live, promote="if_better", live_model=better).report.comparison.better
    assert right >= 54


@pytest.mark.parametrize("scale", [1e-6, 1e5])
@pytest.mark.parametrize("asked", [{}, {"solver": "huber", "validation": {"holdout": 0.4}}])
def test_weighted_intervals_cover_95_percent_on_any_scale(scale, asked):
    rng, inside = np.random.default_rng(0), []
    for _ in range(20):
        x, w = rng.normal(size=900), rng.lognormal(0, 1.5, 900)
        data = {"x": x, "w": w * scale, "y": x + rng.normal(size=900) / np.sqrt(w)}
        model = fit({name: column[:400] for name, column in data.items()}, weights="w", **asked)
        answer = predict(model, data, interval="prediction")
        inside.append(np.column_stack([w < 1, (answer.lower <= data["y"]) & (data["y"] <= answer.upper)])[400:])
    light, covered = np.vstack(inside).T
    assert [covered[light].mean(), covered[~light].mean()] == pytest.approx([0.95, 0.95], abs=0.015)


def test_ordinary_data_raises_no_warning_or_refusal():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows, shared = int(rng.choice([30, 100, 1_000])), rng.choice([0, 0.5, 0.98])
        x = np.sqrt(shared) * rng.normal(size=rows + 60) + np.sqrt(1 - shared) * rng.normal(size=(3, rows + 60))
        data = dict(zip("abc", x, strict=True)) | {"g": rng.choice(list("pq"), rows + 60).tolist()}
        data["y"] = x[0] - x[1] + rng.standard_t(5, rows + 60)
        old, new = ({name: column[part] for name, column in data.items()} for part in (slice(rows), slice(rows, None)))
        model = fit(old)
        answer = predict(model, new)
        assert (codes(model), answer.faults) == ([], []), seed
        assert not any("combination" in notice.message for notice in answer.warnings), seed
        assert codes(update(model, table(new), LocalPasses(), Limits())) == [], seed
