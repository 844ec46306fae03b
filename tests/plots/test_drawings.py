"""What the figures hold, against NumPy, SciPy and statsmodels."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

from service.analysis.profile import profile
from service.errors import Invalid
from service.limits import Limits
from service.plots.canvas import render
from service.plots.catalog import plots_of
from service.plots.context import PlotContext
from service.plots.drawings import DRAWINGS
from service.plots.grids import correlation_map
from service.plots.privacy import without_single_rows
from service.plots.sample import MOST_POINTS
from service.rows.passes import LocalPasses
from tests.training.tables import fit, table

RANDOM = np.random.default_rng(3)
X = RANDOM.uniform(5, 35, 80)
Y = 1.2 * X - 2.3 + RANDOM.normal(0, 2, 80)
NOISE = RANDOM.normal(size=(30, 80))
LINE = {"x": X, "y": Y}


def subject_of(columns, partition_rows=65_536, **request):
    data = table(columns, partition_rows)
    return PlotContext(fit(data, **request), lambda: data, True, LocalPasses(), Limits())


def draw(plot, columns, **request):
    return DRAWINGS[plot](subject_of(columns, **request))


def by_label(figure):
    return {artist.get_label(): artist for artist in figure.axes[0].get_children()}


def texts(draw_figure):
    svg = ElementTree.fromstring(render(draw_figure, "svg"))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_the_line_and_its_bands_are_the_models():
    parts = by_label(draw("fit", LINE))
    grid, line = parts["fit"].get_data()
    expected = sm.OLS(Y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(grid))
    assert (grid[0], grid[-1]) == (X.min(), X.max())
    assert_allclose(line, expected.predicted_mean)
    for name, of_rows in (("95% prediction", True), ("95% confidence", False)):
        heights = parts[name].get_paths()[0].vertices[:, 1]
        assert_allclose(np.unique(heights), np.unique(expected.conf_int(obs=of_rows)))


def test_residuals_are_weighted_and_skip_unusable_rows():
    weights = np.abs(NOISE[0])
    columns = {"x": [*X, np.nan, 1], "y": [*Y, 1, 99], "w": [*weights, 1, 0]}
    expected = sm.WLS(Y, sm.add_constant(X), weights).fit()
    drawn = draw("residuals", columns, weights="w").axes[0].lines[0].get_data()
    assert_allclose(drawn, [expected.fittedvalues, expected.wresid])
    drawn = draw("qq", columns, weights="w").axes[0].lines[0].get_data()
    assert_allclose(drawn, [scipy.stats.norm.ppf((np.arange(80) + 0.5) / 80), np.sort(expected.wresid)])


def test_held_out_rows_are_those_that_the_fit_held_out():
    # The dropped feature's gaps took part in the split, though the model no longer has it.
    twin = np.where(np.arange(80) % 7 == 0, np.nan, 2 * X + NOISE[0] / 100)
    subject = subject_of(LINE | {"twin": twin}, max_correlation=0.9, validation={"holdout": 0.25})
    x, y = by_label(DRAWINGS["fit"](subject))["training rows"].get_data()
    assert_allclose(np.polyfit(x, y, 1)[::-1], [entry.estimate for entry in subject.model.report.coefficients])


def test_a_large_table_is_sampled_evenly_however_it_is_partitioned():
    x = np.arange(50_000.0)
    columns = {"x": x, "y": np.where(x % 10 == 0, np.nan, np.sin(x))}
    figures = [DRAWINGS["fit"](subject_of(columns, rows)) for rows in (50_000, 3_000)]
    whole, pieces = (figure.axes[0].lines[0].get_xydata() for figure in figures)
    assert whole.shape == (MOST_POINTS, 2)
    assert (whole == pieces).all()
    assert_allclose(whole[:, 1], np.sin(whole[:, 0]))
    assert scipy.stats.kstest(whole[:, 0] / 50_000, "uniform").pvalue > 0.01
    assert figures[0].get_supxlabel() == "A random sample of 2,000 of 45,000 rows."


@pytest.mark.parametrize(
    ("offset", "request_fields"),
    [(0, {"solver": "gradient_descent", "options": {"learning_rate": 0.3}}), (0, {"solver": "lms"}), (1.7e9, {})],
)
def test_each_contour_has_the_error_that_it_is_labelled_with(offset, request_fields):
    figure = draw("cost", {"x": X + offset, "y": Y}, **request_fields)
    x = X - X.mean() if offset else X
    assert figure.axes[0].get_ylabel() == ("height of the line" if offset else "intercept")
    stated = [float(text.get_text().replace(",", "")) for text in figure.axes[1].get_yticklabels()]
    for band, outer in zip(figure.axes[0].collections[0].get_paths(), stated[1:], strict=True):
        slopes, heights = band.vertices.T
        assert ((heights[:, None] + slopes[:, None] * x - Y) ** 2).mean(axis=1).max() == pytest.approx(outer, 5e-3)
    parts = by_label(figure)
    assert_allclose(parts["fit"].get_xydata()[0], np.polyfit(x, Y, 1), rtol=0.05)
    if "options" in request_fields:
        # One step from the line y = 0 goes 30% of the way, as z-scores make the bowl round.
        assert_allclose(parts["descent"].get_xydata()[:2], [[0, 0], 0.3 * np.polyfit(x, Y, 1)], atol=1e-9)


def test_the_path_passes_through_the_models_coefficients():
    subject = subject_of(LINE | {"a": NOISE[0], "b": NOISE[1]}, solver="lasso")
    report, axes = subject.model.report, DRAWINGS["path"](subject).axes[0]
    drawn = {
        text.get_text(): dict(line.get_xydata().tolist())[report.options["alpha"]]
        for text, line in zip(axes.get_legend().get_texts(), axes.lines, strict=False)
    }
    assert drawn == pytest.approx({entry.term: entry.estimate for entry in report.coefficients[1:]})


def test_of_many_terms_the_clearest_are_shown_with_their_intervals():
    columns = {f"n{at}": noise for at, noise in enumerate(NOISE)} | LINE
    figure = draw("coefficients", columns)
    expected = sm.OLS(Y, sm.add_constant(np.column_stack([*NOISE, X]))).fit()
    clearest = np.sort(np.argsort(-np.abs(expected.tvalues[1:]))[:20])
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == [list(columns)[at] for at in clearest]
    assert_allclose(np.array(figure.axes[0].collections[0].get_segments())[..., 0], expected.conf_int()[clearest + 1])
    assert "The 20 of 31 terms" in figure.get_supxlabel()


def test_a_classifier_shows_its_confusion_on_held_out_rows():
    labels = ["abc"[int(value)] for value in np.digitize(Y + 5 * NOISE[2], [15, 28])]
    subject = subject_of({"x": X, "y": labels}, solver="logistic", validation={"holdout": 0.3})
    counts = [int(text.get_text()) for text in DRAWINGS["fit"](subject).axes[0].texts]
    assert counts == np.ravel(subject.model.report.metrics.test.confusion_matrix.counts).tolist()


def test_users_text_stays_text(recwarn):
    names = ["$a$ and $\\frac$", "<script>&", "_温度", "bell\x07\ufffe", "start " + "long " * 999 + "end"]
    subject = subject_of(dict(zip(names, NOISE, strict=False)) | {"y": Y}, solver="ridge")
    for plot in ("coefficients", "path"):
        found = texts(lambda plot=plot: DRAWINGS[plot](subject))
        assert {*names[:3], "bell"} <= set(found)
        assert any(text.startswith("start") and text.endswith("end") and len(text) < 30 for text in found)
        assert not any("mathdefault" in text for text in found)
    assert not recwarn


def test_a_wide_correlation_map_keeps_the_strongest_columns():
    columns = {"constant": np.ones(80)} | {f"n{at}": noise for at, noise in enumerate(NOISE)} | LINE
    figure = correlation_map(profile(table(columns), LocalPasses()))
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()][-2:] == ["x", "y"]
    assert figure.axes[0].collections[0].get_array()[-1, -2] == pytest.approx(np.corrcoef(X, Y)[0, 1])
    assert "24 of 33" in figure.get_supxlabel()


Z = NOISE[0] + 1j * NOISE[1]
ODD_MODELS = {
    "one row": ({"x": [1], "y": [2]}, {}, "fit effect residuals qq coefficients"),
    "constant target": ({"x": [1, 2, 3], "y": [4, 4, 4]}, {}, "fit effect residuals qq coefficients cost"),
    "one level": (
        {"x": ["a"] * 80, "y": Y},
        {"solver": "ridge", "features": ["x"]},
        "fit effect residuals qq coefficients",
    ),
    "complex": ({"x": Z, "y": Z * (2 + 1j) + NOISE[2]}, {"solver": "ridge"}, "fit residuals qq coefficients path"),
    "levels": (
        {"g": [f"level {at % 3}" for at in range(79)] + ["rare"], "n": np.arange(80), "y": Y},
        {"features": ["g"], "validation": {"holdout": 0.2, "order_by": "n"}},
        "fit effect residuals qq coefficients",
    ),
    "two classes": (
        {"x": X, "y": (Y + 9 * NOISE[0] > 20) * 1},
        {"solver": "logistic"},
        "fit effect calibration coefficients convergence",
    ),
    "0 and 1": (
        {"x": X, "y": (Y + 9 * NOISE[0] > 20) * 1},
        {},
        "fit effect calibration residuals qq coefficients convergence",
    ),
    "neighbours": (LINE, {"solver": "knn"}, "fit residuals qq"),
}


@pytest.mark.parametrize("kind", ODD_MODELS)
def test_every_plot_that_a_model_offers_can_be_drawn(kind):
    columns, request, offered = ODD_MODELS[kind]
    subject = subject_of(columns, **request)
    assert plots_of(subject.model) == offered.split()
    for plot in offered.split():
        assert len(texts(lambda plot=plot: DRAWINGS[plot](subject))) > 5


def test_a_family_shows_its_deviance_residuals_and_has_every_plot_of_its_own():
    counts = np.random.default_rng(0).poisson(np.exp(X / 10))
    context = subject_of({"x": X, "y": counts}, solver="poisson")
    figures = {plot: DRAWINGS[plot](context) for plot in plots_of(context.model)}
    expected = sm.GLM(counts, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-12)
    assert_allclose(figures["residuals"].axes[0].lines[0].get_data(), [expected.mu, expected.resid_deviance])
    assert {"95% prediction", "95% confidence"} <= by_label(figures["fit"]).keys()


@pytest.mark.parametrize(
    ("asked", "scale"),
    [
        ({"formula": "y ~ x"}, "y"),
        ({"formula": "y ~ x", "solver": "poisson"}, "log(mean y)"),
        ({"formula": "y ~ x", "solver": "gamma"}, "log(mean y)"),
        ({"formula": "sqrt(y) ~ x"}, "sqrt(y)"),
    ],
)
def test_the_coefficients_axis_names_the_scale_that_they_are_on(asked, scale):
    subject = subject_of({"x": np.arange(20.0), "y": np.arange(20.0) % 7 + 1}, target=None, **asked)
    assert DRAWINGS["coefficients"](subject).axes[0].get_xlabel() == f"change in {scale} per unit"


def test_without_single_rows_a_history_is_pooled_in_time_by_whole_seasons():
    steps = np.arange(73)
    sales = 100 + steps / 10 + 40 * (steps % 7 == 5)
    subject = subject_of({"day": np.datetime64("2024-01-01") + steps, "y": sales}, time="day")
    history = without_single_rows(DRAWINGS["forecast"](subject)).axes[0].lines[0]
    assert_allclose(history.get_ydata(), sales[3:].reshape(-1, 7).mean(axis=1))


def test_the_effect_of_a_straight_fit_is_its_confidence_band_at_the_other_features_means():
    context = replace(subject_of({"x": X, "z": NOISE[1], "y": Y}), feature="x")
    axes = DRAWINGS["effect"](context).axes[0]
    x, y = axes.lines[0].get_data()
    fitted = sm.OLS(Y, sm.add_constant(np.column_stack([X, NOISE[1]]))).fit()
    expected = fitted.get_prediction(np.column_stack([x * 0 + 1, x, x * 0 + NOISE[1].mean()]))
    np.testing.assert_allclose(y, expected.predicted_mean)
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([band.min(), band.max()], [expected.conf_int().min(), expected.conf_int().max()])


def test_the_effect_that_is_drawn_unasked_is_the_largest():
    assert DRAWINGS["effect"](subject_of({"z": NOISE[1], "x": X, "y": Y})).axes[0].get_xlabel() == "x"


def test_each_effect_of_an_additive_model_is_drawn_and_a_pair_is_a_map():
    rng = np.random.default_rng(0)
    (a, b), town = rng.uniform(-1, 1, (2, 500)), rng.choice(["$p$", "q"], 500)
    day = np.datetime64("2024-01-01") + rng.integers(300, size=500)
    y = a * b + (town == "q") + np.is_busday(day) + rng.normal(0, 0.05, 500)
    context = subject_of({"a": a, "b": b, "town": town.tolist(), "day": day, "y": y}, solver="additive")
    drawn = {
        name: DRAWINGS["effect"](replace(context, feature=name)).axes[0] for name in ("b:a", "town", "s(weekday(day))")
    }
    heights = drawn["b:a"].collections[0].get_array()
    np.testing.assert_allclose(heights[[5, 5, -6], [5, -6, 5]] - y.mean(), [0.55, -0.55, -0.55], atol=0.1)
    assert np.diff(drawn["town"].lines[0].get_xdata()) == pytest.approx(1, abs=0.03)
    assert np.diff(drawn["s(weekday(day))"].lines[0].get_ydata()[[0, -1]]) == pytest.approx(-1, abs=0.05)
    with pytest.raises(Invalid, match="no effect of 'c'"):
        DRAWINGS["effect"](replace(context, feature="c"))
