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
    levels,
    linear,
    vector,
    with_constant,
)
from tests.training.tables import fit, table


def tls(data, options=None, **request):
    return vector(fit(data, solver="total_least_squares", options=options or {}, **request))


def by_svd(x, y):
    normal = np.linalg.svd(np.column_stack([x, y]), full_matrices=False)[2][-1].conj()
    return -normal[:-1] / normal[-1]


@pytest.mark.parametrize("sample", [linear(50, 4), complex_channel(50, noise=0.7)], ids=["real", "complex"])
def test_it_is_the_plane_of_the_smallest_singular_value(sample):
    x, y = sample
    slopes = by_svd(x - x.mean(axis=0), y - y.mean())
    assert_allclose(tls(columns(x, y)), [y.mean() - x.mean(axis=0) @ slopes, *slopes], rtol=1e-10)
    assert_allclose(tls(columns(x, y), intercept=False), by_svd(x, y), rtol=1e-10)


def test_it_recovers_a_slope_that_least_squares_flattens():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=20_000)
    data = {"x": truth + rng.normal(size=20_000), "y": 2 * truth + 0.5 * rng.normal(size=20_000)}
    assert vector(fit(data))[1] == pytest.approx(1, abs=0.03)
    assert tls(data, {"error_scales": {"y": 0.5}})[1] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("unit", [1, 1e9])
def test_error_scales_give_demings_line_in_any_units(unit):
    x, y = linear(30, 1)
    (xx, xy), (_, yy), ratio = *np.cov(x[:, 0], y), (3 / 0.5) ** 2
    slope = (yy - ratio * xx + np.sqrt((yy - ratio * xx) ** 2 + 4 * ratio * xy**2)) / (2 * xy)
    found = tls(columns(x * unit, y), {"error_scales": {"X0": 0.5 * unit, "y": 3}})
    assert found[1] * unit == pytest.approx(slope, rel=1e-10)


def test_exact_columns_and_categories_are_projected_out():
    x, y = linear(60, 3)
    groups, dummies = levels(60, 3)
    known, noisy = with_constant(np.column_stack([x[:, 0], dummies])), np.column_stack([x[:, 1:], y])
    rest = noisy - known @ np.linalg.lstsq(known, noisy)[0]
    assert_allclose(tls(columns(x, y, g=groups), {"exact": ["x0", "g"]})[2:4], by_svd(rest[:, :2], rest[:, 2]))
    assert_allclose(tls(columns(x, y), {"exact": ["x0", "x1", "x2"]}), vector(fit(columns(x, y))))


def test_weights_count_as_repeats():
    x, y = linear(20, 2)
    repeats = np.arange(20) % 3 + 1
    assert_allclose(tls(columns(x, y, w=repeats), weights="w"), tls(columns(x.repeat(repeats, 0), y.repeat(repeats))))


@pytest.mark.parametrize("height", [1, 5], ids=["every line is as good", "the best line is vertical"])
def test_it_says_when_there_is_no_unique_solution(height):
    with pytest.raises(Invalid, match="no unique solution"):
        tls({"x": [1, 0, -1, 0], "y": [0, height, 0, -height]})


@pytest.mark.parametrize(
    ("options", "message"),
    [({"exact": ["z"]}, "'z'"), ({"exact": ["x0", "y"]}, "Every column"), ({"error_scales": {"y": -1}}, "positive")],
)
def test_bad_options(options, message):
    with pytest.raises(Invalid, match=message):
        tls(columns(*linear(9, 1)), options)


def test_an_update_equals_a_refit():
    x, y = linear(90, 3)
    first = fit(columns(x[:40], y[:40]), solver="total_least_squares", options={"error_scales": {"y": 2.0}})
    updated = update(first, table(columns(x[40:], y[40:])), LocalPasses(), Limits())
    assert_allclose(vector(updated), tls(columns(x, y), {"error_scales": {"y": 2.0}}), rtol=1e-10)
