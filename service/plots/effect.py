"""What one feature does to the prediction, as a curve with its band; or what a pair does, as a map."""

from typing import NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from service.errors import Invalid, listed, quoted
from service.features.faults import faulty_rows
from service.features.schema import BOOLEAN_LEVELS, Feature
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.inference import critical_value
from service.numerics.links import LOGIT
from service.plots.canvas import BLUE, label, new_figure, show_as
from service.plots.context import PlotContext
from service.plots.numerals import numeral

_CURVE_POINTS, _MAP_POINTS, _MOST_LEVELS = 300, 40, 30


class _Varied(NamedTuple):
    """What is drawn along an axis: a feature, or an expression that has a smooth of its own."""

    name: str
    feature: Feature
    """For an expression, a number over its knots."""
    variables: list[int]
    """Those that move with it."""

    @property
    def levels(self) -> tuple[str, ...]:
        return self.feature.levels or (BOOLEAN_LEVELS if self.feature.type == "boolean" else ())


def effect(context: PlotContext) -> Figure:
    model = context.model
    choices = _choices(model)
    name = next(iter(choices)) if context.feature is None else context.feature
    if name not in choices:
        raise Invalid("unknown_feature", f"The model has no effect of {quoted(name)}. It has {listed(choices, 30)}.")
    shown = f"probability of {label(model.classes[1], 14)}" if model.classes else context.target
    title = f"{context.target} by {' and '.join(label(each.name, 18) for each in choices[name])}"
    if len(choices[name]) == 2:
        return _map(model, *choices[name], title=title, shown=shown)
    (varied,) = choices[name]
    return (_by_level if varied.levels else _curve)(model, varied, title, shown)


def _choices(model: FittedModel) -> dict[str, list[_Varied]]:
    """All that can be drawn, by name, the most important first."""
    spec, schema, axes = model.spec, model.schema, model.encoder.axes
    inner = {at: spec.variables[at].expression.arguments[0] for at in axes}
    alone: dict[str, _Varied] = {}
    for name in [entry.feature for entry in model.report.importance] or schema.names:
        moved = [at for at, sources in enumerate(spec.sources) if name in sources]
        # A date's own curve is drawn without those of its weekday and month, which have their own.
        if any(inner[at].function == "column" for at in moved if at in inner):
            moved = [at for at in moved if at not in inner or inner[at].function == "column"]
        if moved:
            alone[name] = _Varied(name, schema.feature(name), moved)
    for at, expression in inner.items():
        if expression.function != "column" and (knots := axes[at].knots) is not None:
            number = Feature(expression.text, "number", minimum=knots[0], maximum=knots[-1])
            alone.setdefault(number.name, _Varied(number.name, number, [v for v in inner if inner[v] == expression]))
    found = {name: [each] for name, each in alone.items()}
    for smooth in spec.smooths:
        sides = [alone[inner[at].text] for at in smooth.variables]
        found |= {":".join(side.name for side in order): order for order in (sides, sides[::-1])}
        found[spec.effect_name(spec.effects[smooth.effect])] = sides
    return found


def effect_at(model: FittedModel, varied: list[_Varied], points: list[Array]) -> Array:
    """The prediction and its 95% confidence bounds at each point: NaN where there are none.

    Every term that does not move with the points stands at its mean in training.
    """
    encoder, linear, rows = model.encoder, model.estimator, len(points[0])
    assert isinstance(linear, Linear)
    given = {each.name: values for each, values in zip(varied, points, strict=True)}
    columns = [given.get(f.name, np.full(rows, _typical(f))) for f in model.schema.features]
    values, _, faults = encoder.variables(columns, rows)
    variables, moved = list(values), [at for each in varied for at in each.variables]
    for each in (each for each in varied if each.name not in model.schema.places):
        for at in each.variables:
            variables[at] = encoder.axes[at].positions(given[each.name])
    moves = np.isin(model.spec.table.variables, moved).sum(axis=1) > 0
    for smooth in model.spec.smooths:
        moves[smooth.terms] = set(smooth.variables) <= set(moved)
    design = encoder.design(variables, rows)
    scores = design.times(linear.coefficients * moves) + linear.coefficients @ (linear.means * ~moves)
    radius = np.full(rows, np.nan)
    if linear.root is not None:
        spread = linear.root[moves].T @ design.matrix()[moves] + ((linear.means * ~moves) @ linear.root)[:, None]
        radius = critical_value(0.95, linear.df) * np.linalg.norm(spread, axis=0)
    eta = linear.within_limits(np.array([scores, scores - radius, scores + radius])) + model.spec.response.centre
    found = LOGIT.inverse(eta) if model.classes else linear.in_target_units(encoder, eta)
    # A fault in every row is one of the other features' typical values, which play no part.
    return np.where(faulty_rows([fault for fault in faults if len(fault.rows) < rows], rows), np.nan, found)


def _typical(feature: Feature) -> float:
    return 0.0 if feature.type in ("category", "boolean") else ((feature.minimum or 0) + (feature.maximum or 0)) / 2


def _notes(model: FittedModel, varied: _Varied, banded: bool) -> list[str]:
    spec = model.spec
    mixed = [
        at not in model.encoder.axes and (len(effect) > 1 or len(spec.sources[at]) > 1)
        for effect in spec.effects
        for part in effect
        for at in part.variables
        if at in varied.variables
    ]
    return [
        "Other effects are at their average." + " Ranges show 95% confidence." * banded,
        "What it is combined with is at its first level, or the middle of its range." * any(mixed),
    ]


def _points(model: FittedModel, varied: _Varied, count: int) -> Array:
    if varied.levels:
        return np.arange(float(len(varied.levels)))
    variables = [model.spec.variables[at] for at in varied.variables]
    # A number that serves as a category has an effect only at its levels.
    if levels := next((v.levels for v in variables if v.levels and v.expression.function == "column"), None):
        return np.array(levels, np.float64)
    return np.linspace(varied.feature.minimum or 0, varied.feature.maximum or 0, count)


def _curve(model: FittedModel, varied: _Varied, title: str, shown: str) -> Figure:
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


def _by_level(model: FittedModel, varied: _Varied, title: str, shown: str) -> Figure:
    has_gap = any(axis.gap for at, axis in model.encoder.axes.items() if at in varied.variables)
    levels = [*varied.levels, *["(missing)"] * has_gap]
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


def _map(model: FittedModel, across: _Varied, up: _Varied, *, title: str, shown: str) -> Figure:
    x, y = (_points(model, each, _MAP_POINTS) for each in (across, up))
    heights = effect_at(model, [across, up], [grid.ravel() for grid in np.meshgrid(x, y)])[0].reshape(len(y), len(x))
    figure = new_figure(title, "Other effects are at their average. A corner may have had no rows.", height=4.2)
    axes = figure.add_subplot(xlabel=label(across.name), ylabel=label(up.name))
    mesh = axes.pcolormesh(x, y, heights, cmap="viridis", shading="nearest", rasterized=True)
    figure.colorbar(mesh, label=shown, aspect=28).outline.set_visible(False)
    axes.grid(False)
    _ticks(axes.xaxis, across, 90 if sum(map(len, across.levels)) > 30 else 0)
    _ticks(axes.yaxis, up, 0)
    return figure


def _ticks(axis: Axis, varied: _Varied, rotation: int) -> None:
    if not varied.levels:
        show_as(axis, varied.feature)
        return
    places = range(0, len(varied.levels), -(-len(varied.levels) // _MOST_LEVELS))
    axis.set_ticks(places, [label(varied.levels[at], 14) for at in places], rotation=rotation, size=8)
