"""Whether a model's probabilities come true as often as they say."""

import numpy as np
from matplotlib.figure import Figure

from service.evaluation.predictions import Predicted, predictions_of
from service.monitoring.figures import FEWEST_ROWS
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, INK, label, new_figure
from service.plots.context import PlotContext
from service.rows.selection import no_rows, select_for

_BINS, _ROWS_IN_BIN = 10, 20
# Rows are first counted in narrow slices of the log odds, which merge over partitions.
_SLICES = np.linspace(-16, 16, 3_201)
_Z = 1.96


def calibration(context: PlotContext) -> Figure:
    model, table, holdout = context.model, context.rows.table, context.holdout
    selection = select_for(model, table).lenient().where(*(holdout.testing if holdout else ()))
    slices = np.asarray(sum(predictions_of(model, selection, table, context.passes, bounded=False).map(_sliced)))
    if not (count := int(slices[0].sum())):
        raise no_rows()
    rows = "held-out rows" if holdout else "training rows, which flatter a model" if context.own_rows else "rows"
    figure = new_figure(
        "Calibration",
        "Probabilities that can be trusted lie on the line. Bars are 95% intervals.",
        f"Of {count:,} {rows}.",
    )
    second = label(model.classes[1], 24) if model.classes else "1"
    axes = figure.add_subplot(xlabel=f"predicted probability of {second}", ylabel=f"share that is {second}")
    _, weight, squares, predicted, actual = _binned(slices, max(count // _BINS, min(count, _ROWS_IN_BIN), FEWEST_ROWS))
    share, size = actual / weight, weight**2 / squares
    # Wilson's interval.
    middle = (share + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    radius = _Z * np.sqrt(share * (1 - share) / size + (_Z / (2 * size)) ** 2) / (1 + _Z**2 / size)
    top = float(np.max([*(middle + radius), *(predicted / weight), 0.01]))
    axes.plot([0, top], [0, top], color=INK, lw=1.2)
    axes.vlines(predicted / weight, middle - radius, middle + radius, color=BLUE, lw=1.2)
    axes.plot(predicted / weight, share, "o-", color=BLUE, lw=1, gid="bins")
    return figure


def _sliced(rows: Predicted) -> Array:
    """For each slice: its rows, their weight and squared weight, and their predicted and actual second classes."""
    chance = rows.probabilities[1] if rows.predicted.ndim == 2 and len(rows) else rows.predicted.ravel()
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    places = _SLICES.searchsorted(np.log(chance) - np.log1p(-chance))
    sums = np.ones(len(rows)), weights, weights**2, weights * chance, weights * rows.actual
    return np.array([np.bincount(places, values, len(_SLICES) + 1) for values in sums])


def _binned(slices: Array, least: int) -> Array:
    """Runs of slices with at least so many rows each. The last takes what is left over."""
    starts, counts, taken = list[int](), slices[0].cumsum(), 0.0
    while counts[-1] - taken >= least:
        starts.append(int(counts.searchsorted(taken, "right")))
        taken = counts[counts.searchsorted(taken + least)]
    return np.add.reduceat(slices, starts, axis=1) if starts else slices[:, :0]
