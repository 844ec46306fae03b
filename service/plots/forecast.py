"""A time series: its history, its backtest and the band ahead."""

import numpy as np
from matplotlib.figure import Figure

from service.errors import Invalid, listed
from service.model.estimators.series.estimator import Series, series_of
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, INK, ORANGE, SeriesLine, label, legend, new_figure, show_as
from service.plots.context import PlotContext
from service.serving.forecast import forecast_ahead

_USUAL_STEPS, _SHOWN_HORIZONS, _MOST_STEPS = 240, 4, 2000


def forecast(context: PlotContext) -> Figure:
    if not context.own_rows:
        raise Invalid("plot_not_applicable", "The forecast plot shows the model's own rows, so it takes no `dataset`.")
    model, series, time = context.model, series_of(context.model), context.model.schema.columns[-2]
    timeline, steps = series.timeline, series.steps
    rows = np.arange(len(timeline.times))
    planned = int(series.backtest.horizons[0])
    shown = rows[-int(np.clip(_SHOWN_HORIZONS * planned, _USUAL_STEPS, _MOST_STEPS)) :]
    horizon = int(np.clip(max(2 * timeline.longest_season, len(shown) // 8), 1, min(len(shown) // 3 + 1, 100)))
    horizon = max(horizon, min(planned, len(shown) // 3))
    tested, backtest, furthest = _backtest(series, int(shown[0]))
    # Inputs to come are not known here. The last season's keep such patterns as the working week.
    inputs = model.report.features
    cycle = min(timeline.longest_season, len(steps.ticks))
    repeated = steps.carried.columns[: len(inputs), np.arange(horizon) % cycle - cycle].T
    ahead = forecast_ahead(model, repeated, np.zeros(horizon, int), "prediction", 0.95)
    figure = new_figure(
        f"Forecast of {context.target}",
        f"The backtest runs {f'up to {furthest:,} steps' if furthest > 1 else 'one step'} ahead, "
        "fitted on earlier rows alone.",
        f"Ahead, {label(listed(inputs, 3), 50)} as in the last {cycle} {'steps' if cycle > 1 else 'step'}."
        if inputs
        else "",
        f"The last {len(shown)} of {len(rows):,} rows." if len(shown) < len(rows) else "",
    )
    axes = figure.add_subplot(xlabel=label(time.name), ylabel=context.target)
    history = _broken_at_gaps(steps.positions[shown], timeline.times[shown], timeline.target[shown])
    axes.add_line(SeriesLine(*history, timeline.longest_season, INK, "history"))
    if len(tested):
        axes.add_line(SeriesLine(tested, backtest, timeline.longest_season, ORANGE, "backtest"))
    result = ahead.prediction
    assert result.lower is not None
    assert result.upper is not None
    axes.fill_between(ahead.times, result.lower, result.upper, color=BLUE, alpha=0.2, lw=0)
    axes.plot(ahead.times, result.values, color=BLUE, lw=1.3, label="forecast, 95%")
    show_as(axes.xaxis, time)
    legend(axes)
    return figure


def _backtest(series: Series, first: int) -> tuple[Array, Array, int]:
    """The times and forecasts of paths that follow each other from the row `first` on; and their furthest step."""
    timeline, horizon = series.timeline, int(series.backtest.horizons[0])
    if horizon == 1:
        rows, values = (part[series.tested[0] >= first] for part in series.tested)
        return *_broken_at_gaps(series.steps.positions[rows], timeline.times[rows], values), 1
    found, drawn = series.backtest.over_horizon(timeline, timeline.steps(series.backtest.reach)), [first - 1]
    paths = np.zeros(len(found.rows), bool)
    for origin in np.unique(found.origins):
        if origin >= drawn[-1]:
            paths |= found.origins == origin
            drawn.append(int(found.rows[paths].max()))
    # Each path is set apart from the one before, as if by a gap.
    positions = np.searchsorted(drawn, found.rows[paths]) * 2 * horizon + found.steps[paths]
    points = _broken_at_gaps(positions, timeline.times[found.rows[paths]], found.figures[0, paths])
    return *points, int(found.steps[paths].max(initial=1))


def _broken_at_gaps(positions: Array, times: Array, values: Array) -> tuple[Array, Array]:
    gaps = np.flatnonzero(np.diff(positions) > 1) + 1
    return np.insert(times, gaps, times[gaps]), np.insert(values, gaps, np.nan)
