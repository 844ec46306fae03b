"""Series that once misled the automatic equation, and the coverage of a formula's intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from service.serving.forecast import forecast_ahead
from tests.training.tables import fit


def ahead(model, horizon, inputs=None):
    """The forecasts, and their lower and upper bounds, as series × steps."""
    series = np.arange(len(model.groups)).repeat(horizon)
    given = np.zeros((len(series), 0)) if inputs is None else inputs.reshape(-1, 1)
    found = forecast_ahead(model, given, series, "prediction", 0.95).prediction
    return np.reshape([found.values, found.lower, found.upper], (3, -1, horizon))


@pytest.fixture
def case(reference):
    def fitted(name, time="date", rows=None, **fields):
        frame = pd.read_csv(reference.parent / "cases" / "series" / f"{name}.csv")
        columns = {name: frame[name].to_numpy()[:rows] for name in frame}
        if isinstance(columns[time][0], str):
            columns[time] = columns[time].astype("M8[s]")
        model = fit(columns, time=time, **fields)
        return model, frame["y"].to_numpy(), {notice.code: notice.message for notice in model.report.warnings}

    return fitted


@pytest.mark.parametrize(
    ("name", "step", "expected", "odd"), [("one_spike", 3, 115, "2020-03"), ("partial_last", 1, 1420, "2024-06")]
)
def test_an_odd_row_is_named_and_not_carried_forward(case, name, step, expected, odd):
    model, _, warnings = case(name)
    assert ahead(model, step)[0, 0, -1] == pytest.approx(expected, rel=0.03)
    assert odd in warnings["unusual_value"]


def test_a_short_group_gets_a_simple_forecast(case):
    model, y, warnings = case("group_short", group_by=["store"])
    centre, lower, upper = ahead(model, 1)[:, 0, 0]
    assert (centre, lower < 0.8 * y[-1], upper > 1.2 * y[-1]) == (y[-1], True, True)
    assert "'new'" in warnings["short_series"]


def test_old_peaks_are_forgotten(case):
    centre, _, upper = ahead(case("old_peaks")[0], 90)
    assert centre == pytest.approx(20, abs=3)
    assert upper.max() < 45


def test_a_day_ahead_is_no_worse_than_yesterday(case):
    model, y, _ = case("day_ahead", rows=-288)
    assert np.abs(ahead(model, 288)[0] - y[-288:]).mean() <= np.abs(y[-576:-288] - y[-288:]).mean()


def test_steady_growth_and_fading_sales_go_on(case):
    _, lower, upper = ahead(case("growth", "t")[0], 6)[:, 0, -1]
    assert lower < 26_208 < upper
    assert ahead(case("fading", "t", group_by=["g"])[0], 28)[0].mean() < 0.6


def grouped(y, formula, **inputs):
    series, steps = np.indices(y.shape).reshape(2, -1)
    columns = {"g": series, "t": steps, "y": y.ravel()} | {name: x.ravel() for name, x in inputs.items()}
    return fit(columns, formula=formula, time="t", group_by=["g"])


def test_a_formula_allows_for_its_coefficients_on_a_short_random_walk():
    y = np.random.default_rng(0).normal(size=(1000, 72)).cumsum(axis=1)
    _, lower, upper = ahead(grouped(y[:, :60], "y ~ lag(y)"), 12)
    assert 0.9 <= ((lower <= y[:, 60:]) & (y[:, 60:] <= upper)).mean() <= 0.97


def test_a_formula_follows_a_spread_that_grows_with_the_level():
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 10, (100, 330))
    y = lfilter([1], [1, -0.3], x * rng.normal(2, 0.5, x.shape))
    centre, lower, upper = ahead(grouped(y[:, :300], "y ~ lag(y) + x", x=x[:, :300]), 30, x[:, 300:])
    covered = ((lower <= y[:, 300:]) & (y[:, 300:] <= upper)).ravel()
    assert 0.93 <= covered.mean() <= 0.97
    assert covered[centre.ravel().argsort()].reshape(5, -1).mean(axis=1).min() >= 0.9


def test_a_formula_with_a_group_that_failed_is_stored_whole():
    y = np.random.default_rng(2).normal(size=(2, 40))
    y[1, 2:] = np.nan
    assert list(grouped(y, "y ~ lag(y)").groups.failures) == [1]
