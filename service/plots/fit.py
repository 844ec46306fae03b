"""The model beside its rows, in whichever form its features and target allow."""

from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from service.errors import Invalid
from service.features.faults import faulty_rows
from service.features.schema import Feature
from service.model.prediction import Interval, Prediction
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, GREY, INK, ORANGE, dots, label, legend, new_figure, show_as, too_large_to_draw
from service.plots.context import PlotContext
from service.plots.grids import heat_map

_CURVE_POINTS = 300
_MOST_LEVELS = 20
_MOST_CLASSES = 20


def fit(context: PlotContext) -> Figure:
    model, features = context.model, context.model.schema.features
    if model.schema.is_complex:
        return _complex_plane(context)
    alone = features[0] if len(features) == 1 else None
    if model.classes:
        if alone and alone.type in ("number", "datetime") and len(model.classes) == 2:
            return _curve(context, alone)
        return _confusion(context)
    if alone is None or len(alone.levels) > _MOST_LEVELS:
        return _against_actual(context)
    return _by_level(context, alone) if alone.labels else _curve(context, alone)


def _curve(context: PlotContext, feature: Feature) -> Figure:
    """Of a number, or of the probability of the second of two classes."""
    sample, classes = context.sample, [label(name, 14) for name in context.model.classes]
    note = f"Rows of {classes[1]} are at the top, and rows of {classes[0]} at the bottom." if classes else ""
    figure = new_figure(f"{context.target} by {label(feature.name, 20)}", note, sample.note)
    shown = f"probability of {classes[1]}" if classes else context.target
    axes = figure.add_subplot(xlabel=label(feature.name), ylabel=shown)
    context.scatter(axes, sample.values[:, 0], sample.y + _jitter(len(sample), 0.025 * bool(classes)))
    grid = _grid(context, feature)
    found = context.predictor.predict(grid[:, None])
    axes.plot(grid, found.values if found.probabilities is None else found.probabilities[:, 1], color=INK, label="fit")
    # How far a new row may fall from the line depends on its weight, which a band cannot know.
    if not classes and (sample.weights == 1).all():
        _band(axes, context, grid, "prediction", 0.12)
    _band(axes, context, grid, "confidence", 0.3)
    show_as(axes.xaxis, feature)
    show_as(axes.yaxis, context.model.target)
    legend(axes)
    return figure


def _by_level(context: PlotContext, feature: Feature) -> Figure:
    sample, levels = context.sample, feature.labels
    height = max(3.8, 1.4 + 0.22 * len(levels))
    figure = new_figure(f"{context.target} by {label(feature.name, 20)}", sample.note, height=height)
    axes = figure.add_subplot(xlabel=context.target)
    context.scatter(axes, sample.y, sample.values[:, 0] + _jitter(len(sample), 0.22))
    places = np.arange(len(levels), dtype=np.float64)
    axes.plot(context.predictor.predict(places[:, None]).values, places, "D", ms=5, color=INK, label="fit")
    if bounds := _bounds(context, places, "confidence"):
        axes.hlines(places, bounds.lower, bounds.upper, color=INK, label="95% confidence")  # type: ignore[arg-type]
    axes.set_yticks(places, [label(level, 20) for level in levels])
    axes.set_ylim(len(levels) - 0.5, -0.5)
    show_as(axes.xaxis, context.model.target)
    legend(axes)
    return figure


def _against_actual(context: PlotContext) -> Figure:
    sample, predicted = context.sample, context.prediction.values
    figure = new_figure("Predicted against actual", "A perfect model would put every row on the line.", sample.note)
    axes = figure.add_subplot(xlabel=f"actual {context.target}", ylabel=f"predicted {context.target}")
    context.scatter(axes, sample.y, predicted)
    ends = [sample.y.min(), sample.y.max()]
    axes.plot(ends, ends, color=INK, lw=1.2)
    for axis in (axes.xaxis, axes.yaxis):
        show_as(axis, context.model.target)
    legend(axes)
    return figure


def _complex_plane(context: PlotContext) -> Figure:
    sample, predicted = context.sample, context.prediction.values
    figure = new_figure(f"{context.target} in the complex plane", sample.note)
    axes = figure.add_subplot(xlabel="real part", ylabel="imaginary part")
    dots(axes, sample.y.real, sample.y.imag, BLUE, len(sample), "actual")
    dots(axes, predicted.real, predicted.imag, ORANGE, len(sample), "predicted")
    axes.set_aspect("equal", "datalim")
    legend(axes)
    return figure


def _confusion(context: PlotContext) -> Figure:
    classes, test = context.model.classes, context.model.report.metrics.test
    if context.own_rows and test and test.confusion_matrix:
        classes, counts = tuple(test.confusion_matrix.labels), np.array(test.confusion_matrix.counts, float)
        note = "Only held-out rows are counted."
    else:
        sample, counts = context.sample, np.zeros((len(classes), len(classes)))
        np.add.at(counts, (sample.y.astype(np.intp), context.prediction.values), 1)
        note = sample.note
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    figure = new_figure(
        f"{context.target}: predicted against actual",
        "Colour is the share of each actual class.",
        note,
        f"The {len(shown)} largest of {len(classes)} classes." if len(shown) < len(classes) else "",
        height=3.8 if len(shown) <= 6 else 5,
    )
    axes = figure.add_subplot(xlabel="predicted", ylabel="actual")
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    cells = np.ix_(shown, shown)
    texts = [[f"{count:,.0f}" for count in row] for row in counts[cells]]
    heat_map(axes, [classes[at] for at in shown], shares[cells], texts, "Blues", lowest=0)
    return figure


def _grid(context: PlotContext, feature: Feature) -> Array:
    seen = context.sample.values[:, 0]
    ends = [seen.min(), seen.max(), *(end for end in (feature.minimum, feature.maximum) if end is not None)]
    grid = np.linspace(min(ends), max(ends), _CURVE_POINTS)
    # Between its rows a formula may be undefined, or name a level that there never was.
    faults = context.predictor.predict(grid[:, None]).faults
    if any(fault.code == "out_of_range" for fault in faults):
        raise too_large_to_draw()
    return np.asarray(grid[~faulty_rows(faults, len(grid))])


def _bounds(context: PlotContext, grid: Array, interval: Interval) -> Prediction | None:
    with suppress(Invalid):  # The model has no interval of this kind.
        return context.predictor.predict(grid[:, None], interval)
    return None


def _band(axes: Axes, context: PlotContext, grid: Array, interval: Interval, alpha: float) -> None:
    if bounds := _bounds(context, grid, interval):
        assert bounds.lower is not None
        assert bounds.upper is not None
        axes.fill_between(grid, bounds.lower, bounds.upper, color=GREY, alpha=alpha, lw=0, label=f"95% {interval}")


def _jitter(count: int, reach: float) -> Array:
    return np.random.default_rng(0).uniform(-reach, reach, count)
