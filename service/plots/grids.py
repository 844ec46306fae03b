"""Square grids of coloured cells: the correlation map, and what a confusion matrix shares with it."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from service.analysis.profile_report import Profile
from service.errors import Invalid
from service.numerics.arrays import Array
from service.plots.canvas import GREY, INK, RULE, label, new_figure

_MOST_COLUMNS = 24
_MOST_WITH_FIGURES = 10


def correlation_map(profile: Profile) -> Figure:
    names, matrix = profile.correlation.columns, np.array(profile.correlation.matrix, float)
    if len(names) < 2:
        raise Invalid("plot_not_applicable", "A correlation map takes two columns of numbers, booleans or dates.")
    strengths = np.nan_to_num(np.abs(matrix))
    np.fill_diagonal(strengths, 0)
    shown = np.sort(np.argsort(-strengths.max(axis=1), kind="stable")[:_MOST_COLUMNS])
    cells = matrix[np.ix_(shown, shown)]
    figure = new_figure(
        "Correlations",
        f"The {len(shown)} of {len(names):,} columns with the strongest ones." if len(shown) < len(names) else "",
        "A cross is undefined, as beside a constant column." if np.isnan(cells).any() else "",
        *(warning.message for warning in profile.warnings),
        height=3.8 if len(shown) <= 4 else 4.8,
    )
    axes = figure.add_subplot()
    texts = [["" if np.isnan(value) else f"{value:z.2f}".replace("-", "−") for value in row] for row in cells]
    mesh = heat_map(axes, [names[at] for at in shown], cells, texts, "RdBu", lowest=-1)
    axes.plot(*(np.argwhere(np.isnan(cells)).T + 0.5), "x", ms=4, color=GREY)
    bar = figure.colorbar(mesh, ticks=[-1, -0.5, 0, 0.5, 1], shrink=0.8, aspect=28)
    bar.outline.set_visible(False)
    return figure


def heat_map(
    axes: Axes, names: Sequence[str], values: Array, texts: Sequence[Sequence[str]], colours: str, lowest: float
) -> QuadMesh:
    count = len(names)
    palette = colormaps[colours].with_extremes(bad=RULE)
    mesh = axes.pcolormesh(np.ma.masked_invalid(values), cmap=palette, vmin=lowest, vmax=1, ec="white", lw=0.8)
    places, labels = np.arange(count) + 0.5, [label(name, 18) for name in names]
    size = 9 if count <= _MOST_WITH_FIGURES else 7
    if count * max(map(len, labels)) <= 36:
        axes.set_xticks(places, labels, size=size)
    else:
        axes.set_xticks(places, labels, size=size, rotation=45 if count <= 12 else 90, ha="right", va="center")
        for tick in axes.get_xticklabels():
            tick.set_rotation_mode("anchor")
    axes.set_yticks(places, labels, size=size)
    axes.invert_yaxis()
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(labelcolor=INK, pad=6)
    if count <= _MOST_WITH_FIGURES:
        for (row, column), value in np.ndenumerate(values):
            colour, size = "white" if abs(value) > 0.6 else INK, min(10, 54 // count + 1)
            text = texts[row][column]
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=size, color=colour, in_layout=False)
    return mesh
