"""What one feature does to the prediction, as a curve with its band; or what a pair does, as a map."""

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from service.analysis.partial_effects import Varied, are_tied, effect_at, partial_effects, ranked_features
from service.errors import Invalid, listed, quoted
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, label, new_figure, show_as
from service.plots.context import PlotContext
from service.plots.numerals import numeral

_CURVE_POINTS, _MAP_POINTS, _MOST_LEVELS = 300, 40, 30


def effect(context: PlotContext) -> Figure:
    model = context.model
    choices = partial_effects(model)
    if (name := context.feature) is None:
        name = next(each for each in [*ranked_features(model), *choices] if each in choices)
    if name not in choices:
        raise Invalid("unknown_feature", f"The model has no effect of {quoted(name)}. It has {listed(choices, 30)}.")
    shown = f"probability of {label(model.classes[1], 14)}" if model.classes else context.target
    title = f"{context.target} by {' and '.join(label(each.name, 18) for each in choices[name])}"
    if len(choices[name]) == 2:
        return _map(model, *choices[name], title=title, shown=shown)
    (varied,) = choices[name]
    return (_by_level if varied.feature.labels else _curve)(model, varied, title, shown)


def _notes(model: FittedModel, varied: Varied, banded: bool) -> list[str]:
    spec = model.spec
    mixed = [
        at not in model.encoder.axes and (len(effect) > 1 or len(spec.sources[at]) > 1)
        for effect in spec.effects
        for part in effect
        for at in part.variables
        if at in varied.variables
    ]
    is_tied = varied.name in model.schema.places and are_tied(model, [model.schema.places[varied.name]]).any()
    return [
        "It never varied apart from other features, so the rows cannot tell its own effect." * bool(is_tied),
        "Other effects are at their average." + " Ranges show 95% confidence." * banded,
        "What it is combined with is at its first level, or the middle of its range." * any(mixed),
    ]


def _points(model: FittedModel, varied: Varied, count: int) -> Array:
    if varied.feature.labels:
        return np.arange(float(len(varied.feature.labels)))
    variables = [model.spec.variables[at] for at in varied.variables]
    # A number that serves as a category has an effect only at its levels.
    if levels := next((v.levels for v in variables if v.levels and v.expression.function == "column"), None):
        return np.array(levels, np.float64)
    return varied.feature.spanning(count)


def _curve(model: FittedModel, varied: Varied, title: str, shown: str) -> Figure:
    x = _points(model, varied, _CURVE_POINTS)
    middle, lower, upper = effect_at(model, [varied], [x])
    notes = _notes(model, varied, bool(np.isfinite(lower).any()))
    if any(axis.gap for at, axis in model.encoder.axes.items() if at in varied.variables):
        notes.append(f"Where it is missing: {numeral(effect_at(model, [varied], [np.full(1, np.nan)]).item(0), 4)}.")
    figure = new_figure(title, *notes)
    axes = figure.add_subplot(xlabel=label(varied.name), ylabel=shown)
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.2, lw=0)
    axes.plot(x, middle, color=BLUE)
    show_as(axes.xaxis, varied.feature)
    return figure


def _by_level(model: FittedModel, varied: Varied, title: str, shown: str) -> Figure:
    has_gap = any(axis.gap for at, axis in model.encoder.axes.items() if at in varied.variables)
    levels = [*varied.feature.labels, *["(missing)"] * has_gap]
    figures = effect_at(model, [varied], [np.append(_points(model, varied, 0), [np.nan] * has_gap)])
    order = figures[0].argsort(stable=True)
    order = np.delete(order, np.s_[_MOST_LEVELS // 2 : -_MOST_LEVELS // 2])
    middle, lower, upper = figures[:, order]
    cut = f"The lowest and the highest {len(order) // 2} of {len(levels):,} levels." * (len(order) < len(levels))
    notes = _notes(model, varied, bool(np.isfinite(lower).any()))
    figure = new_figure(title, *notes, cut, height=max(3.8, 1.4 + 0.18 * len(order)))
    axes, places = figure.add_subplot(xlabel=shown), np.arange(len(order))
    axes.hlines(places, lower, upper, color=BLUE, lw=1.2)
    axes.plot(middle, places, "o", ms=4.5, mew=0, color=BLUE)
    axes.set_yticks(places, [label(levels[at], 22) for at in order])
    axes.set_ylim(-0.6, len(order) - 0.4)
    return figure


def _map(model: FittedModel, across: Varied, up: Varied, *, title: str, shown: str) -> Figure:
    x, y = (_points(model, each, _MAP_POINTS) for each in (across, up))
    heights = effect_at(model, [across, up], [grid.ravel() for grid in np.meshgrid(x, y)])[0].reshape(len(y), len(x))
    figure = new_figure(title, "Other effects are at their average. A corner may have had no rows.", height=4.2)
    axes = figure.add_subplot(xlabel=label(across.name), ylabel=label(up.name))
    mesh = axes.pcolormesh(x, y, heights, cmap="viridis", shading="nearest", rasterized=True)
    figure.colorbar(mesh, label=shown, aspect=28).outline.set_visible(False)
    axes.grid(False)
    _ticks(axes.xaxis, across, 90 if sum(map(len, across.feature.labels)) > 30 else 0)
    _ticks(axes.yaxis, up, 0)
    return figure


def _ticks(axis: Axis, varied: Varied, rotation: int) -> None:
    if not varied.feature.labels:
        show_as(axis, varied.feature)
        return
    places = range(0, len(varied.feature.labels), -(-len(varied.feature.labels) // _MOST_LEVELS))
    axis.set_ticks(places, [label(varied.feature.labels[at], 14) for at in places], rotation=rotation, size=8)
