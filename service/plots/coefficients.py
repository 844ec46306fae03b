"""The coefficients: as fitted, and along a path of penalties."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from service.features.spec import INTERCEPT
from service.model.report import Coefficient
from service.plots.canvas import BLUE, GREY, INK, ORANGE, PALETTE, label, legend, new_figure, plain_logarithms
from service.plots.catalog import linear_scale
from service.plots.context import PlotContext
from service.plots.numerals import numeral

_MOST_TERMS = 20
_MOST_PATHS = 60


def coefficients(context: PlotContext) -> Figure:
    everything = context.model.report.coefficients
    # The intercept is on a scale of its own, and would flatten the rest.
    terms = [entry for entry in everything if entry.term != INTERCEPT] or everything
    tested = any(entry.statistic is not None for entry in terms)
    sizes = [abs(entry.statistic or 0) if tested else abs(complex(entry.estimate or 0)) for entry in terms]
    shown = [terms[at] for at in np.sort(np.argsort(np.negative(sizes), kind="stable")[:_MOST_TERMS])]
    ranking = "statistics" if tested else "estimates"
    figure = new_figure(
        "Coefficients",
        "Lines are 95% confidence intervals." if any(entry.lower is not None for entry in shown) else "",
        "The intercept is left out." if len(terms) < len(everything) else "",
        f"The {len(shown)} of {len(terms):,} terms with the largest {ranking}." if len(shown) < len(terms) else "",
        height=max(3.8, 1.3 + 0.17 * len(shown)),
    )
    effect = "log odds" if context.model.classes else label(linear_scale(context.model), 30)
    axes = figure.add_subplot(xlabel=f"change in {effect} per unit")
    axes.axvline(0, color=GREY, lw=1)
    _estimates(axes, shown, context.model.schema.is_complex)
    names = [label(entry.term if entry.label is None else f"{entry.label}: {entry.term}", 26) for entry in shown]
    axes.set_yticks(range(len(shown)), names, color=INK)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.locator_params("x", nbins=3)  # Long names leave room for few whole values.
    legend(axes)
    return figure


def _estimates(axes: Axes, shown: list[Coefficient], is_complex: bool) -> None:
    places = np.arange(len(shown))
    values = np.array([np.nan if entry.estimate is None else complex(entry.estimate) for entry in shown], complex)
    bounds = np.array([(entry.lower, entry.upper) for entry in shown], float)
    axes.hlines(places, bounds[:, 0], bounds[:, 1], color=BLUE)
    axes.plot(values.real, places, "o", ms=5, color=BLUE, label="real part" if is_complex else None)
    if is_complex:
        axes.plot(np.where(np.isnan(values), np.nan, values.imag), places, "s", ms=4, c=ORANGE, label="imaginary part")
    # Terms in other units can be too small to tell from zero by eye.
    for place, entry in enumerate(shown):
        text = numeral(entry.estimate, 3)
        axes.text(1.02, place, text, transform=axes.get_yaxis_transform(), va="center", size=8.5, color=GREY)


def path(context: PlotContext) -> Figure:
    model, penalties = context.model, context.model.path
    assert penalties
    chosen = model.report.options["alpha"]
    # Ridge's path goes on for many decades after the coefficients have settled.
    left_to_go = np.abs(penalties.coefficients[:, 1:] - penalties.coefficients[-1, 1:]).max(axis=1, initial=0)
    shown = (left_to_go >= left_to_go.max() / 1_000) | (penalties.alphas >= chosen / 10)
    alphas, paths = penalties.alphas[shown], penalties.coefficients[shown, 1:]
    is_complex = np.iscomplexobj(paths)
    paths = np.abs(paths) if is_complex else paths
    order = np.argsort(-np.abs(paths).max(axis=0), kind="stable")[:_MOST_PATHS]
    figure = new_figure(
        "Coefficients by penalty",
        f"The dashed line is the model's alpha, {chosen:.3g}.",
        f"The {len(order)} largest of {paths.shape[1]:,} terms." if len(order) < paths.shape[1] else "",
        height=3.8 if penalties.errors is None else 4.8,
    )
    heights = [3] if penalties.errors is None else [3, 1]
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    named, others = order[: len(PALETTE)], order[len(PALETTE) :]
    panels[0].plot(alphas, paths[:, others], color="#c3cad2", lw=0.8)
    lines = panels[0].plot(alphas, paths[:, named], lw=1.5)
    panels[0].set(xscale="log", ylabel="|coefficient|" if is_complex else "coefficient")
    legend(panels[0], handles=lines, labels=[label(model.spec.names[term + 1], 16) for term in named])
    if penalties.errors is not None:
        panels[1].plot(alphas, penalties.errors[shown], color=INK, lw=1.5)
        panels[1].set_ylabel("held-out\nMSE")
    for axes in panels:
        axes.axvline(chosen, color=GREY, ls="--", lw=1)
    panels[-1].set_xlabel("alpha")
    plain_logarithms(panels[-1].xaxis)
    return figure
