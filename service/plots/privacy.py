"""Plots for callers who may not see single rows."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from service.monitoring.figures import FEWEST_ROWS
from service.numerics.arrays import Array
from service.plots.canvas import ROW_MARK, SeriesLine, add_note

# Means over a longer cycle than this would leave too few points.
_LONGEST_SEASON = 12


def without_single_rows(figure: Figure) -> Figure:
    """Replaces the figure's dots by the means of groups of neighbours (microaggregation), for a series in time."""
    drawn = [line for line in figure.findobj(Line2D) if (line.get_gid() or "").startswith(ROW_MARK)]
    for line in drawn:
        points = np.asarray(line.get_xydata())
        points = points[np.isfinite(points).all(axis=1)]
        spreads = np.ptp(points, axis=0) if len(points) else np.ones(2)
        spreads[spreads == 0] = 1
        groups = _runs(points, line.season) if isinstance(line, SeriesLine) else _groups(points, spreads)
        means = [group.mean(axis=0) for group in groups]
        line.set_data(*np.reshape(sorted(means, key=lambda mean: mean[0]), (-1, 2)).T)
    if drawn:
        add_note(figure, f"Each dot is the mean of {FEWEST_ROWS} or more rows. Single rows need the scope rows.")
    return figure


def _runs(points: Array, season: int) -> Array:
    """Runs of consecutive points that end with the last. They are whole seasons, as parts would show a false cycle."""
    length = -(-FEWEST_ROWS // season) * season if season <= _LONGEST_SEASON else FEWEST_ROWS
    return points[len(points) % length :].reshape(-1, length, 2)


def _groups(points: Array, spreads: Array) -> Iterator[Array]:
    """Halves the points across their wider side for as long as both halves are large enough."""
    if len(points) >= 2 * FEWEST_ROWS:
        side = np.argmax(np.ptp(points, axis=0) / spreads)
        for half in np.array_split(points[np.argsort(points[:, side], kind="stable")], 2):
            yield from _groups(half, spreads)
    elif len(points) >= FEWEST_ROWS:
        yield points
