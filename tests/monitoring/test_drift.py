"""The verdict on seeded synthetic streams. benchmarks/drift.py runs many more of them."""

from dataclasses import replace
from itertools import accumulate

import numpy as np
import pytest
from scipy import signal

from service.monitoring.expectation import start_monitor
from service.numerics.drift import Baseline, CalibrationTest, LossTest
from service.numerics.error_pattern import variance_inflation
from tests.support.streams import NOISES, Stream
from tests.training.tables import fit


def usual_errors(rng, noise, rows):
    return LossTest(Baseline.of_errors(np.abs(NOISES[noise](rng, rows)).mean(), rows))


@pytest.mark.parametrize("noise", ["normal", "t3", "lognormal"])
def test_at_most_one_steady_stream_in_a_hundred_is_ever_flagged(noise):
    rng, flagged = np.random.default_rng(1), 0
    for _ in range(100):
        # An alarm outlasts a call of 100 rows, so none is missed.
        calls = np.abs(NOISES[noise](rng, 1_000)).reshape(10, 100)
        flagged += any(
            test.alarmed for test in accumulate(calls, LossTest.after, initial=usual_errors(rng, noise, 200))
        )
    assert flagged <= 1


def test_the_verdict_does_not_depend_on_how_rows_are_batched():
    rng = np.random.default_rng(2)
    losses = np.abs(np.concatenate([rng.normal(size=90), rng.normal(3, 1, 30), rng.normal(size=480)]))
    events = np.concatenate([rng.random(90) < 0.3, np.ones(30), rng.random(480) < 0.3])
    for start, arrays in [
        (usual_errors(rng, "normal", 100), [losses]),
        (LossTest(None), [losses]),
        (CalibrationTest(100), [events, np.full(600, 0.3)]),
    ]:
        test, verdicts = start, []
        for row in range(600):
            test = test.after(*(array[row : row + 1] for array in arrays))
            verdicts.append(test.alarmed)
        assert (any(verdicts[:90]), verdicts[119], verdicts[219], verdicts[-1]) == (False, True, True, False)
        for end in range(7, 600, 13):
            assert start.after(*(array[:end] for array in arrays)).alarmed == verdicts[end - 1]


def test_a_lasting_change_never_becomes_the_usual():
    rng = np.random.default_rng(3)
    test = usual_errors(rng, "normal", 60)
    for _ in range(20):
        test = test.after(np.abs(rng.normal(0, 2.5, 100)))
        assert test.alarmed


@pytest.mark.parametrize(
    "stream",
    [
        Stream(),
        Stream(noise="t3"),
        Stream(training=100, learns=True),
        *map(Stream, ["weighted", "log target", "poisson", "knn", "10 groups"]),
        Stream("10 groups", learns=True),
        Stream("series", learns=True),
    ],
    ids=lambda stream: f"{stream.kind}-{stream.noise}-{stream.learns}",
)
def test_each_kind_of_model_flags_a_change_and_nothing_else(stream):
    assert not replace(stream, steady=1_000, per_call=250 if stream.learns else 100).flagged(0)
    assert replace(stream, changed=20, shift=3, per_call=10).flagged(1)
    assert replace(stream, changed=100, spread=2, per_call=50).flagged(2)


@pytest.mark.parametrize("kind", ["logistic", "logistic, 2% events", "knn classifier", "quantile 0.9", "knn, k = 1"])
def test_a_shift_shows_also_where_no_spread_is_known(kind):
    assert not Stream(kind, "logistic", steady=1_000, per_call=100).flagged(0)
    assert Stream(kind, "logistic", changed=20, shift=3).flagged(1)


def test_a_small_fit_that_learns_row_by_row_flags_a_shift_before_it_follows():
    assert all(Stream(training=36, changed=20, shift=3, per_call=1, learns=True).flagged(seed) for seed in range(3))


@pytest.mark.parametrize(("k", "variance"), [(1, 2), (5, 1.2)])
def test_knn_expects_the_error_of_new_rows_and_not_of_its_own(k, variance):
    rng = np.random.default_rng(4)
    model = fit({"x": rng.random(2_000), "y": rng.normal(size=2_000)}, solver="knn", options={"k": k})
    assert start_monitor(model).expected.rmse == pytest.approx(np.sqrt(variance), rel=0.1)


@pytest.mark.parametrize(
    "stream",
    [
        Stream(correlation=0.7),
        Stream(correlation=0.9),
        Stream("poisson, mean 0.1"),
        Stream("gamma"),
        Stream("knn, k = 1"),
    ],
    ids=["ρ 0.7", "ρ 0.9", "rare counts", "amounts", "one neighbour"],
)
def test_errors_that_follow_each_other_or_are_skewed_seldom_raise_an_alarm(stream):
    assert sum(map(replace(stream, steady=1_000, per_call=100).flagged, range(20))) <= 1


def test_a_short_fit_does_not_underrate_how_closely_its_errors_follow_each_other():
    noise = signal.lfilter([1], [1, -0.9], np.random.default_rng(5).normal(size=(1_000, 200)))[:, 100:]
    inflations = np.array([variance_inflation(errors) for errors in noise])
    assert np.mean(inflations < (1 + 0.9) / (1 - 0.9) / 2) <= 0.03


def test_a_halved_mean_of_counts_is_flagged_within_100_rows():
    stream = Stream("poisson, mean 1", training=1_000, changed=100, factor=0.5, per_call=100)
    assert sum(map(stream.flagged, range(30))) >= 27
