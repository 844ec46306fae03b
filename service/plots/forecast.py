"""A time series: its history, its backtest and the band ahead."""

import numpy as np
from matplotlib.figure import Figure

from service.errors import Invalid, listed
from service.model.estimators.series.estimator import series_of
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, INK, ORANGE, ROW_MARK, label, legend, new_figure, show_as
from service.plots.context import PlotContext
from service.serving.forecast import forecast_ahead

_MOST_STEPS = 240


def forecast(context: PlotContext) -> Figure:
    if not context.own_rows:
        raise Invalid("plot_not_applicable", "The forecast plot shows the model's own rows, so it takes no `dataset`.")
    model, series, time = context.model, series_of(context.model), context.model.schema.columns[-2]
    timeline, steps = series.timeline, series.steps
    rows = np.arange(len(timeline.times))
    shown = rows[-_MOST_STEPS:]
    horizon = int(np.clip(max(2 * timeline.longest_season, len(shown) // 8), 1, min(len(shown) // 3 + 1, 100)))
    # Inputs to come are not known here. The last season's keep such patterns as the working week.
    inputs = model.report.features
    cycle = min(timeline.longest_season, len(steps.ticks))
    repeated = steps.carried.columns[: len(inputs), np.arange(horizon) % cycle - cycle].T
    ahead = forecast_ahead(model, repeated, np.zeros(horizon, int), "prediction", 0.95)
    figure = new_figure(
        f"Forecast of {context.target}",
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


def _broken_at_gaps(positions: Array, times: Array, values: Array) -> tuple[Array, Array]:
    gaps = np.flatnonzero(np.diff(positions) > 1) + 1
    return np.insert(times, gaps, times[gaps]), np.insert(values, gaps, np.nan)
