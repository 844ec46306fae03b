"""A model's groups: any plot of one of them, or one coefficient across them."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from service.errors import Invalid, listed, quoted
from service.features.spec import INTERCEPT
from service.model.groups import Groups
from service.model.results import CoefficientTable
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, GREY, INK, ORANGE, add_note, label, new_figure
from service.plots.catalog import ModelPlot, check_plot
from service.plots.context import PlotContext
from service.plots.drawings import DRAWINGS
from service.plots.numerals import numeral
from service.rows.one_group import group_table
from service.rows.subsets import naming_source_rows
from service.tabular.table import Table

_MOST_NAMED = 50
_MOST_DRAWN = 400


def of_one_group(plot: ModelPlot, context: PlotContext, group: int) -> Figure:
    model, groups = context.model, context.model.groups

    def open_table() -> Table:
        return opened.enter_context(naming_source_rows(group_table(context.open_table(), groups, group)))

    check_plot(alone := model.alone(group), plot)
    with ExitStack() as opened:
        figure = DRAWINGS[plot](replace(context, model=alone, open_table=open_table))
    if where := groups.where(group):
        add_note(figure, label(f"The group{where}.", 140))
    return figure


def across_groups(groups: Groups, table: CoefficientTable, chosen: Array, term: str | None) -> Figure:
    """The `chosen` groups in order of their estimates; by default those of the first term after the intercept."""
    table = table.take(chosen[table.groups] & np.isfinite(table.figures[0]))
    names = {
        name if of_class is None else f"{of_class}: {name}": at
        for at in np.unique(table.terms).tolist()
        for name, of_class in [table.names[at]]
    }
    if term is None:
        term = next((name for name in names if not name.endswith(INTERCEPT)), next(iter(names), ""))
    if term not in names:
        raise Invalid("unknown_term", f"No group has an estimate of {quoted(term)}. They have {listed(names)}.")
    table = table.take(table.terms == names[term])
    count, median = len(table.groups), float(np.median(table.figures[0]))
    ranks = np.linspace(0, count - 1, min(count, _MOST_DRAWN)).round().astype(np.intp)
    table, named = table.take(table.figures[0].argsort(stable=True)[ranks]), count <= _MOST_NAMED
    estimates, *_, lower, upper = table.figures
    lacking = np.count_nonzero(chosen) - count
    figure = new_figure(
        f"{label(term, 24)} by {label(', '.join(key.name for key in groups.features), 20)}",
        "Lines are 95% confidence intervals." if np.isfinite(lower).any() else "",
        f"The dashed line is the median of {count:,} groups, {numeral(median, 3)}.",
        f"{len(ranks)} of them are drawn, evenly by rank." if len(ranks) < count else "",
        f"Groups without an estimate: {lacking:,}." if lacking else "",
        height=max(3.8, 1.4 + 0.15 * count) if named else 3.8,
    )
    axes = figure.add_subplot(xlabel="estimate", ylabel="" if named else "groups, by estimate")
    axes.hlines(ranks + 1, lower, upper, color=BLUE, lw=1.2 if named else 0.5, alpha=1 if named else 0.35)
    axes.plot(estimates, ranks + 1, "o", ms=4.5 if named else 2, mew=0, color=BLUE)
    axes.axvline(median, color=ORANGE, ls="--", lw=1)
    # One group of few rows can have an estimate or an interval that would flatten all the others.
    low, high = np.quantile(np.fmin(lower, estimates), 0.05), np.quantile(np.fmax(upper, estimates), 0.95)
    near = estimates[(estimates >= 2 * low - high) & (estimates <= 2 * high - low)]
    low, high = near.min(initial=low), near.max(initial=high)
    if low < high and not named:
        axes.set_xlim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        if len(near) < len(estimates):
            ends = " to ".join(numeral(end, 3) for end in estimates[[0, -1]].tolist())
            add_note(figure, f"Some lie beyond the axis: the estimates run from {ends}.")
    if low < 0 < high:
        axes.axvline(0, color=GREY, lw=1)
    if named:
        keys = zip(*groups.key_columns(table.groups).values(), strict=True)
        axes.set_yticks(ranks + 1, [label(", ".join(map(str, key)), 22) for key in keys], color=INK, size=8)
        axes.set_ylim(0.4, count + 0.6)
    axes.locator_params("x", nbins=5)
    return figure
