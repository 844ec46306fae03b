from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.errors import Invalid
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.training.update import update
from tests.numerics.solvers.samples import (
    columns,
    complex_channel,
    linear,
    vector,
    weights_for,
    with_constant,
    z_scores,
)
from tests.training.tables import codes, fit, table


def textbook(design, y, rate, batch=1, epochs=1, weights=None):
    found, weights = np.zeros(design.shape[1], design.dtype), np.ones(len(y)) if weights is None else weights
    for _ in range(epochs):
        for start in range(0, len(y), batch):
            rows = slice(start, start + batch)
            errors = weights[rows] * (y[rows] - design[rows] @ found)
            found = found + rate * design[rows].conj().T @ errors / len(errors)
    return found


def lms(data, standardize=False, weights=None, **options):
    return fit(data, solver="lms", options=options, standardize=standardize, weights=weights)


def updated(model, x, y):
    return update(model, table(columns(x, y)), LocalPasses(), Limits(), force=True)


@pytest.mark.parametrize("epochs", [1, 37])
@pytest.mark.parametrize("batch", [1, 7, 50, 1000])
@pytest.mark.parametrize("sample", [linear(203, 3), complex_channel(203)], ids=["real", "complex"])
def test_it_equals_the_loop_over_rows(sample, batch, epochs):
    x, y = sample
    weights = weights_for(y)
    data = table(columns(x, y, w=weights), partition_rows=90)
    model = lms(data, weights="w", learning_rate=0.003, batch_size=batch, epochs=epochs)
    expected = textbook(with_constant(x), y, 0.003, batch, epochs, weights / weights.mean())
    assert_allclose(vector(model), expected, rtol=1e-9)
    assert model.history.iterations[-1] == model.report.iterations == epochs


def test_many_epochs_over_many_terms_equal_the_loop_over_rows():
    x, y = linear(700, 70)
    model = lms(columns(x, y), learning_rate=1e-4, epochs=5)
    assert_allclose(vector(model), textbook(with_constant(x), y, 1e-4, epochs=5), rtol=1e-9)


def test_a_shuffle_follows_its_seed_and_steps_are_on_z_scores():
    x, y = linear(150, 2)
    model = lms(table(columns(x, y), 40), True, learning_rate=0.01, epochs=2, shuffle=True, seed=5)
    order = np.random.default_rng(5).permutation(150)
    expected = textbook(with_constant(z_scores(x))[order], y[order], 0.01, epochs=2)
    assert_allclose(vector(model)[1:], expected[1:] / x.std(axis=0), rtol=1e-10)


@pytest.mark.parametrize("options", [{}, {"batch_size": 16}, {"shuffle": True}])
def test_by_default_it_settles_near_least_squares_on_any_scale_and_order(options):
    x, y = linear(400, 3)
    order = np.argsort(y)
    data = columns(x[order] * [1e-6, 1, 1e8], y[order])
    model = lms(data, **options)
    assert_allclose(vector(model), vector(fit(data)), rtol=2e-3)
    assert not codes(model)


def test_the_default_step_is_stable_beside_a_wild_row():
    x, y = linear(2000, 3)
    x[-5], y[-5] = [300, 0, 0], 451
    model = lms(columns(x, y), epochs=1)
    assert model.report.metrics.train.r2 > 0.9


def test_a_run_that_falls_short_says_so_and_one_that_diverges_fails():
    data = {"x": [100, 200, 300, 400, 500], "y": [200, 400, 600, 800, 1000]}
    assert "not_settled" in codes(lms(data, learning_rate=1e-8, epochs=2))
    for epochs in ({}, {"epochs": 1}):
        with pytest.raises(Invalid, match="diverged"):
            lms(data, learning_rate=0.1, **epochs)


def test_updates_go_on_exactly():
    x, y = linear(100, 2)
    model = lms(columns(x[:1], y[:1]), learning_rate=0.01, epochs=1)
    model = updated(updated(model, x[1:60], y[1:60]), x[60:], y[60:])
    assert_allclose(vector(model), textbook(with_constant(x), y, 0.01), rtol=1e-10)


def test_default_updates_keep_the_past_and_follow_a_drift():
    x, y = linear(6000, 1)
    model = lms(columns(x[:200], y[:200]), True)
    assert_allclose(vector(updated(model, x[200:202], y[200:202])), vector(model), atol=0.05)
    assert vector(updated(model, x[200:], y[200:] + 3 * x[200:, 0]))[1] == pytest.approx(4.5, abs=0.15)


@pytest.mark.parametrize(
    "damage", [{"scale": np.zeros(3)}, {"weights": np.ones(2)}, {"steps": np.full(2, np.nan)}, None]
)
def test_a_damaged_state_is_refused(damage):
    x, y = linear(20, 2)
    model = lms(columns(x, y))
    state = model.update_state.state | damage if damage else {"weights": np.ones(3)}
    with pytest.raises(Invalid, match="lms state"):
        updated(replace(model, update_state=replace(model.update_state, state=state)), x, y)
