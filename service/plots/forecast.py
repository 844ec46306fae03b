"""A time series: its history, its backtest and the band ahead."""

import numpy as np
from matplotlib.figure import Figure

from service.errors import Invalid, listed
from service.model.groups.results import Groups
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, INK, ORANGE, ROW_MARK, label, legend, new_figure, show_as
from service.plots.context import PlotContext
from service.serving.choosing import choose_group
from service.serving.forecast import Forecaster

_MOST_STEPS = 240


def forecast(context: PlotContext, keys: dict[str, str] | None = None) -> Figure:
    if not context.own_rows:
        raise Invalid("plot_not_applicable", "The forecast plot shows the model's own rows, so it takes no `dataset`.")
    model, forecaster = context.model, Forecaster(context.model)
    series, groups, time = forecaster.series, model.groups, model.schema.time
    assert time
    timeline, steps, own = series.timeline, series.steps, _chosen(groups, keys) if groups else 0
    rows = np.arange(timeline.starts[own], timeline.stops[own])
    shown = rows[-_MOST_STEPS:]
    horizon = int(np.clip(max(2 * timeline.season, len(shown) // 8), 1, min(len(shown) // 3 + 1, 100)))
    # Inputs to come are not known here. The last season's keep such patterns as the working week.
    inputs = model.report.features
    cycle = min(timeline.season, steps.stops[own] - steps.starts[own])
    repeated = steps.carried.columns[: len(inputs), steps.stops[own] - cycle + np.arange(horizon) % cycle].T
    ahead = forecaster.forecast(repeated, np.full(horizon, own), "prediction", 0.95)
    figure = new_figure(
        f"Forecast of {context.target}",
        f"Where {label(groups.describe(own), 60)}." if groups else "",
        "The backtest is one step ahead, fitted on earlier rows alone.",
        f"Ahead, {label(listed(inputs, 3), 50)} as in the last {cycle} {'steps' if cycle > 1 else 'step'}."
        if inputs
        else "",
        f"The last {len(shown)} of {len(rows):,} rows." if len(shown) < len(rows) else "",
    )
    axes = figure.add_subplot(xlabel=label(time.name), ylabel=context.target)
    tested = np.isin(series.tested, shown)
    for name, colour, at, values in (
        ("history", INK, shown, timeline.target[shown]),
        ("backtest", ORANGE, series.tested[tested], series.backtest[tested]),
    ):
        if len(at):
            points = _broken_at_gaps(steps.positions[at], timeline.times[at], values)
            axes.plot(*points, color=colour, lw=1, label=name, gid=ROW_MARK + name)
    result = ahead.prediction
    assert result.lower is not None
    assert result.upper is not None
    axes.fill_between(ahead.times, result.lower, result.upper, color=BLUE, alpha=0.2, lw=0)
    axes.plot(ahead.times, result.values, color=BLUE, lw=1.3, label="forecast, 95%")
    show_as(axes.xaxis, time)
    legend(axes)
    return figure


def _chosen(groups: Groups, keys: dict[str, str] | None) -> int:
    """The group that was asked for, or else the first that was fitted."""
    return choose_group(groups, keys) if keys else int(groups.failed(np.arange(len(groups))).argmin())


def _broken_at_gaps(positions: Array, times: Array, values: Array) -> tuple[Array, Array]:
    gaps = np.flatnonzero(np.diff(positions) > 1) + 1
    return np.insert(times, gaps, times[gaps]), np.insert(values, gaps, np.nan)
