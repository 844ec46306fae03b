"""Ticks say their whole value, and stay apart."""

from itertools import pairwise

import numpy as np
import pytest

from service.plots.canvas import render
from service.plots.drawings import DRAWINGS
from service.plots.numerals import tick_numerals
from tests.plots.test_drawings import NOISE, X, Y, subject_of


@pytest.mark.parametrize(
    ("ticks", "labels"),
    [
        ([0, 2e7, 4e7], "0 20M 40M"),
        ([-2.5e9, 0, 2.5e9], "−2.5B 0 2.5B"),
        ([1990, 2000, 2010], "1990 2000 2010"),
        ([3_000_000.25, 3_000_000.5], "3,000,000.25 3,000,000.50"),
        ([-0.1, 2e-17, 0.1], "−0.1 0 0.1"),
        ([0, 2.5e-7, 5e-7], "0 2.5e−07 5e−07"),
        ([1e300, 1.2e300], "1e+300 1.2e+300"),
    ],
)
def test_ticks_have_the_digits_that_tell_them_apart(ticks, labels):
    assert " ".join(tick_numerals(ticks)) == labels


@pytest.mark.parametrize(
    ("plot", "columns", "request_"),
    [
        ("fit", {"x": 1e7 + X / 100, "y": 1e6 * Y}, {}),
        ("residuals", {"x": X, "y": 2e4 * Y}, {}),
        ("path", {"a": X, "b": X + NOISE[0] / 1e3, "y": 1e7 * Y}, {"solver": "ridge"}),
    ],
)
def test_no_tick_needs_a_factor_or_touches_the_next(plot, columns, request_):
    drawn = []
    render(lambda: drawn.append(DRAWINGS[plot](subject_of(columns, **request_))) or drawn[0], "png")
    drawn[0].draw_without_rendering()
    axes = drawn[0].axes
    assert not any(axis.get_offset_text().get_text() for panel in axes for axis in (panel.xaxis, panel.yaxis))
    low, high = axes[-1].get_xlim()
    labels = [label for label in axes[-1].get_xticklabels() if low <= label.get_position()[0] <= high]
    values = [float(label.get_text().replace(",", "").replace("−", "-").replace("M", "e6")) for label in labels]
    np.testing.assert_allclose(values, [label.get_position()[0] for label in labels], rtol=1e-12)
    assert len(labels) >= 2
    assert all(a.get_window_extent().x1 + 4 < b.get_window_extent().x0 for a, b in pairwise(labels))
