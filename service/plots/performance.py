"""A model's error on new rows over time, beside what its fit led one to expect."""

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure

from service.features.schema import Feature
from service.model.fitted import FittedModel
from service.monitoring.verdict import Verdict
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, GREY, ORANGE, PALETTE, label, legend, new_figure, show_as
from service.store.records import PerformanceRecord

_TITLE = "Error on new rows"
_MOST_POINTS = 100
# The error of a row or two is mostly noise.
_STEADY_ROWS = 10


def performance(model: FittedModel, records: list[PerformanceRecord], verdict: Verdict, fewest_rows: int) -> Figure:
    """`records` come newest first. No point is of under `fewest_rows` rows."""
    if not model.classes:
        name, title, expected = "rmse", f"RMSE of {label(model.target.name, 24)}", verdict.expected_rmse
    elif model.estimator.gives_log_odds:
        name, title, expected = "log_loss", "log loss", verdict.expected_log_loss
    else:
        name, title, expected = "accuracy", "accuracy", verdict.expected_accuracy
    records = [record for record in reversed(records) if getattr(record, name) is not None]
    rows = np.array([record.rows for record in records], float)
    least = max(fewest_rows, min(_STEADY_ROWS, rows.sum() // _STEADY_ROWS))
    starts = _pools(rows, least, len(records) / _MOST_POINTS)
    pooled = "Each point pools several tables." if 0 < len(starts) < len(records) else ""
    figure = new_figure(_TITLE, verdict.reason, pooled)
    axes = figure.add_subplot(xlabel="time scored (UTC)", ylabel=title)
    if len(starts):
        ends = np.append(starts[1:], len(records)) - 1
        times = dates.date2num([records[end].at for end in ends])  # type: ignore[no-untyped-call]

        def line(figure: str) -> Array:
            power = 2 if figure.endswith("rmse") else 1
            values = np.array([getattr(record, figure) for record in records], float) ** power
            return np.asarray((np.add.reduceat(values * rows, starts) / np.add.reduceat(rows, starts)) ** (1 / power))

        errors, stale = line(name), np.array([records[end].stale for end in ends])
        axes.plot(times, errors, "o-", ms=4, color=BLUE, label="actual")
        if stale.any():
            axes.plot(times[stale], errors[stale], "o", ms=5, color=ORANGE, label="stale")
        if np.isfinite(naive := line("naive_rmse")).any():
            axes.plot(times, naive, lw=1.2, color=PALETTE[2], label="naive forecast")
        if times[0] == times[-1]:
            axes.set_xlim(times[0] - 1, times[0] + 1)
        show_as(axes.xaxis, Feature("time", "datetime"))
    else:
        axes.set_xticks([])
    if expected is not None:
        axes.axhline(expected, ls="--", lw=1.2, color=GREY, label="expected")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    legend(axes)
    return figure


def _pools(rows: Array, least_rows: float, least_records: float) -> Array:
    """Where each run of records starts. The last takes in what is too little for a run of its own."""
    starts, start, total = [], 0, 0.0
    for end, count in enumerate(rows.tolist(), 1):
        total += count
        if total >= least_rows and end - start >= least_records:
            starts.append(start)
            start, total = end, 0.0
    return np.array(starts, np.intp)
