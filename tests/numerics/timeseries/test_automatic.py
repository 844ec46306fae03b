"""The automatic equation finds what is there, never explodes, and gives intervals that cover."""

import numpy as np
import pytest
from scipy.signal import lfilter

from service.numerics.calendars.calendar import Cycles
from service.numerics.timeseries.automatic import fit_equations, usual_horizon
from service.numerics.timeseries.panel import Panel
from service.numerics.timeseries.stationarity import is_stationary

MONTHS, DAYS = Cycles(12, 12), Cycles(7, 7, year=365.2425)


def fitted(series, cycles, inputs=None):
    lengths = np.array([len(values) for values in series])
    values, stops = np.concatenate(series).astype(float), lengths.cumsum()
    inputs = np.zeros((len(values), 0)) if inputs is None else inputs
    panel = Panel(values, inputs, np.concatenate([np.arange(length) for length in lengths]), stops - lengths, stops)
    return panel, fit_equations(panel, panel.starts, panel.stops, cycles, usual_horizon(cycles))


def forecast(series, cycles, horizon):
    panel, equations = fitted(series, cycles)
    ticks = (panel.stops - panel.starts)[:, None] + np.arange(horizon)
    past = equations.past(panel, np.arange(len(series)), panel.starts, panel.stops, ticks[:, 0], carry=True)
    ahead = equations.ahead(past, np.zeros((len(series), horizon, 0)), ticks)
    return [equations.in_own_units(z, np.arange(len(series))[:, None]) for z in (ahead.centre, *ahead.bounds(0.95))]


def test_stationarity_agrees_with_the_roots():
    lags, coefficients = np.array([1, 2, 5]), np.random.default_rng(0).uniform(-1, 1, (300, 3))
    largest = np.array([np.abs(np.roots([1, -a, -b, 0, 0, -c])).max() for a, b, c in coefficients])
    for radius in (0.9, 1):
        np.testing.assert_array_equal(is_stationary(lags, coefficients, radius), largest < radius)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_plain_relation_is_found_with_no_other_terms(noise):
    rng = np.random.default_rng(1)
    temperature = 18 + 8 * np.sin(np.arange(400) / 58) + rng.normal(0, 3, 400)
    price = lfilter([1], [1, -0.6], 1.2 * temperature + rng.normal(0, noise, 400))
    _, equations = fitted([price], DAYS, temperature[:, None])
    assert equations.lags.tolist() == [1]
    assert not equations.root[0]
    assert not equations.seasonal.any()
    found = [equations.ar[0, 0], *equations.inputs[0, :, 0]]
    np.testing.assert_allclose(found, [0.6, 1.2, 0], atol=0.03 if noise else 1e-8)


def test_an_input_that_repeats_another_gets_no_coefficient():
    rng = np.random.default_rng(1)
    x = rng.normal(size=100)
    _, equations = fitted([2 * x + 0.01 * rng.normal(size=100)], Cycles(), np.c_[x, 3 - x])
    np.testing.assert_allclose(equations.inputs[0, 0], [2, 0], rtol=0.01)


def test_exact_patterns_continue():
    steps = np.arange(72.0)
    whole = [0 * steps, 7 + 0 * steps, 1e9 + 0.1 * steps, 5 - 3 * steps, 10 + steps % 12, 2 * steps + steps % 12 - 30]
    centre, lower, upper = forecast([values[:60] for values in whole], MONTHS, 12)
    for found in (centre, lower, upper):
        np.testing.assert_allclose(found, np.array(whole)[:, 60:], rtol=0, atol=1e-4)


@pytest.mark.parametrize("cycles", [Cycles(), Cycles(4, 4), MONTHS])
def test_no_forecast_explodes(cycles):
    rng = np.random.default_rng(2)
    series = []
    for length in rng.integers(4, 50, 60):
        steps = np.arange(length)
        spikes = rng.poisson(5, length) * (rng.random(length) < 0.2)
        swings = (-1.2) ** steps + rng.normal(size=length)
        series += [1.3**steps, swings, spikes, rng.standard_cauchy(length).cumsum(), np.exp(rng.normal(0, 2, length))]
    centre, lower, upper = forecast(series, cycles, 400)
    assert np.isfinite([lower, upper]).all()
    assert ((lower <= centre) & (centre <= upper)).all()
    # Only steady growth compounds: the first of each five series. The rest stay near what they have been.
    sizes = np.array([np.abs(values).max() for values in series])
    assert (np.abs(centre[:, :24]).max(axis=1) <= 20 * sizes)[np.arange(len(series)) % 5 > 0].all()
    assert (centre[::5, 1:] <= 1.31 * centre[::5, :-1]).all()
    assert (lower[2::5] >= 0).all()


@pytest.mark.parametrize("ar", [[1, -0.7], [1, -1], [1, -1.4, 0.4]])
def test_intervals_widen_and_cover(ar):
    rng = np.random.default_rng(3)
    whole = lfilter([1], ar, rng.normal(size=(300, 132))) + 3 * np.sin(np.arange(132) * np.pi / 6) - 100
    _, lower, upper = forecast(list(whole[:, :120]), MONTHS, 12)
    assert (np.diff(upper - lower) >= -1e-9).all()
    assert 0.92 < ((lower <= whole[:, 120:]) & (whole[:, 120:] <= upper)).mean() < 0.98


def test_intervals_of_short_series_cover_far_ahead_though_the_drift_wanders():
    shocks, turns = np.random.default_rng(9).normal(size=(2, 500, 22))
    whole = (shocks + 0.3 * turns.cumsum(axis=1)).cumsum(axis=1) - 100
    _, lower, upper = forecast(list(whole[:, :16]), Cycles(), 6)
    assert 0.93 < ((lower <= whole[:, 16:]) & (whole[:, 16:] <= upper))[:, 3:].mean() < 0.99


def test_a_series_among_others_is_fitted_as_if_alone():
    rng = np.random.default_rng(4)
    series = [50 + rng.normal(size=length).cumsum() + np.arange(length) % 12 for length in (7, 20, 45, 61, 140)]
    series[3][[10, 30]] = np.nan
    together = np.array(forecast(series, MONTHS, 6))
    for place, values in enumerate(series):
        np.testing.assert_allclose(np.array(forecast([values], MONTHS, 6))[:, 0], together[:, place], rtol=1e-8)


def seasonal_sales(count, seed=5):
    steps = np.arange(60)
    return 100 + 20 * np.sin(steps * np.pi / 6) + steps + np.random.default_rng(seed).normal(0, 2, (count, 60))


@pytest.mark.parametrize(("step", "factor"), [([50], 3), ([30], 0), ([58], 0), ([59], 0.2), ([54, 55], 0)])
def test_an_odd_row_or_two_do_not_steer_the_forecast(step, factor):
    clean = seasonal_sales(20)
    odd = clean.copy()
    odd[:, step] *= factor
    replaced = fitted(list(odd), MONTHS)[1].replaced
    assert (replaced.count == len(step)).all()
    assert (replaced.ticks == step).all()
    assert np.abs(forecast(list(odd), MONTHS, 12)[0] - forecast(list(clean), MONTHS, 12)[0]).mean() < 2  # The noise.


def test_a_lasting_shift_and_a_yearly_peak_are_not_odd():
    shifted, peaked = seasonal_sales(40).reshape(2, 20, 60)
    shifted[:, -4:] += 80
    peaked[:, 11::12] += 200
    assert not fitted([*shifted, *peaked, *seasonal_sales(200)], MONTHS)[1].replaced.count.any()
    assert forecast(list(shifted), MONTHS, 1)[0].mean() == pytest.approx(240, rel=0.05)


def test_rare_sales_get_their_mean_and_short_opening_hours_keep_their_season():
    rng = np.random.default_rng(6)
    # The mean of the last 50 days would miss by 0.05.
    assert np.abs(forecast(list(rng.poisson(0.2, (40, 200))), DAYS, 28)[0] - 0.2).mean() < 0.05
    hours = np.tile(4 * (np.abs(np.arange(24) - 14) < 5), 11)
    centre = forecast(list(rng.poisson(hours[:240], (5, 240))), Cycles(24, 24, week=168), 24)[0]
    assert np.abs(centre - hours[240:]).mean() < 0.5


def test_a_curved_input_is_found():
    rng = np.random.default_rng(7)
    temperature = rng.uniform(-5, 35, 300)
    _, equations = fitted([0.3 * (temperature - 18) ** 2 + rng.normal(0, 3, 300) - 50], DAYS, temperature[:, None])
    assert equations.effects.curved[0, 0, 0] == pytest.approx(0.3, rel=0.02)


@pytest.mark.parametrize("logs", [False, True])
def test_a_total_covers_though_errors_follow_each_other(logs):
    rng = np.random.default_rng(8)
    whole = lfilter([1], [1, -0.7], rng.normal(0, 0.3, (400, 132))) + 5
    whole = np.exp(whole) if logs else whole
    (panel, equations), every = fitted(list(whole[:, :120]), Cycles()), np.arange(400)
    ticks = np.tile(np.arange(120, 132), (400, 1))
    past = equations.past(panel, every, panel.starts, panel.stops, ticks[:, 0], carry=True)
    ahead = equations.ahead(past, np.zeros((400, 12, 0)), ticks)
    mean, lower, upper = ahead.total(0.95, lambda z: equations.in_own_units(z, every[:, None]), np.ones((400, 12)))
    actual = whole[:, 120:].sum(axis=1)
    assert 0.92 < ((lower <= actual) & (actual <= upper)).mean() < 0.99
    assert mean.sum() == pytest.approx(actual.sum(), rel=0.05)
