"""How a solver got there: its loss by iteration, and its path over the error surface."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.figure import Figure

from service.errors import Invalid, quoted
from service.numerics.arrays import Array
from service.plots.canvas import BLUE, GREY, INK, ORANGE, label, legend, new_figure, plain_logarithms
from service.plots.context import PlotContext
from service.plots.numerals import numeral

# With the feature's mean further than this many deviations from zero, the contours would close up into a line.
_MOST_SKEW = 6
_SHADES = colormaps["Blues"](np.linspace(0, 0.62, 9))


def convergence(context: PlotContext) -> Figure:
    history = context.model.report.loss_history
    assert history
    steps, loss = np.array(history.iterations), np.array(history.loss)
    figure = new_figure("Convergence", f"The loss was {loss[-1]:.6g} at iteration {steps[-1]:,}.")
    axes = figure.add_subplot(xlabel="iteration", ylabel="loss")
    axes.plot(steps, loss, "o-" if len(steps) <= 40 else "-", ms=4, color=BLUE)
    if 0 < loss.min() < loss.max() / 100:
        axes.set_yscale("log")
        plain_logarithms(axes.yaxis)
    if steps[-1] > 200:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set_xlim(steps[0], 1.2 * steps[-1])
        plain_logarithms(axes.xaxis)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    return figure


@dataclass(frozen=True)
class _Surface:
    """The mean squared error of a line, given its slope and its height at x = `origin`."""

    origin: float
    mean_x: float
    mean_y: float
    deviation: float
    best_slope: float
    least: float

    @staticmethod
    def of(context: PlotContext) -> "_Surface":
        summary, feature = context.summary(), context.model.schema.features[0]
        _, x, y = summary.moments.means.tolist()
        deviation = float(summary.moments.deviations[1])
        if not deviation:
            raise Invalid("plot_not_applicable", f"{quoted(feature.name)} does not vary, so no one line is best.")
        slope = float(summary.centred()[1, 2] / summary.centred()[1, 1])
        least = summary.rss(np.array([y - slope * x, slope])) / summary.weight
        spec = context.model.spec
        mean_x, mean_y = x + spec.variables[0].centre.real, y + spec.response.centre.real
        return _Surface(mean_x if abs(mean_x) > _MOST_SKEW * deviation else 0, mean_x, mean_y, deviation, slope, least)

    def excess(self, slope: Array, height: Array) -> Array:
        """The square root of what the error has above `least`."""
        miss = height + slope * (self.mean_x - self.origin) - self.mean_y
        excess: Array = np.hypot(miss, (slope - self.best_slope) * self.deviation)
        return excess

    def ring(self, excess: Array, angle: Array) -> tuple[Array, Array]:
        """The lines of that excess, which make an ellipse."""
        slope = self.best_slope + excess * np.cos(angle) / self.deviation
        return slope, self.mean_y + excess * np.sin(angle) - slope * (self.mean_x - self.origin)

    def window(self, slopes: Array, heights: Array) -> tuple[Array, Array]:
        """Limits about the best line that hold these lines, a flat one, and some of the valley."""
        best_slope, best_height = self.ring(np.zeros(1), np.zeros(1))
        reach = max(abs(self.best_slope) * self.deviation, self.least**0.5) or 1
        across = max(np.abs(slopes - best_slope).max(), reach / self.deviation)
        up = max(np.abs(heights - best_height).max(), np.hypot(reach, across * (self.mean_x - self.origin)))
        sides = np.array([-1.2, 1.2])
        return best_slope + sides * across, best_height + sides * up


def cost(context: PlotContext) -> Figure:
    model, surface = context.model, _Surface.of(context)
    fitted = np.array([[entry.estimate for entry in model.report.coefficients]], float)
    steps = model.history.coefficients if model.history else None
    intercepts, slopes = (fitted if steps is None else np.vstack([steps, fitted])).T
    heights = intercepts + slopes * surface.origin
    across, up = surface.window(slopes, heights)
    # Closer together near the bottom, where the descent ends.
    radii = np.linspace(0, 1, len(_SHADES) + 1) ** 2 * surface.excess(*np.meshgrid(across, up)).max()

    feature = model.schema.features[0]
    middle = feature.show(round(surface.origin)) if feature.type == "datetime" else f"{surface.origin:.6g}"
    note = f"The height is taken at the mean of {label(feature.name)}, about {middle}." if surface.origin else ""
    figure = new_figure("Error by slope and intercept", note)
    axes = figure.add_subplot(xlabel="slope", ylabel="height of the line" if surface.origin else "intercept")
    excess, angle = np.meshgrid(radii, np.linspace(0, 2 * np.pi, 121))
    bands = axes.contourf(*surface.ring(excess, angle), excess, levels=radii, colors=_SHADES)
    bar = figure.colorbar(bands, label="mean squared error", aspect=28)
    bar.set_ticks(radii.tolist(), labels=[numeral(surface.least + radius**2, 3) for radius in radii])
    bar.outline.set_visible(False)
    if steps is not None:
        axes.plot(
            slopes,
            heights,
            "o-",
            ms=3,
            markevery=0.02 if len(slopes) > 100 else 1,
            lw=1.3,
            color=ORANGE,
            label="descent",
        )
        axes.plot(slopes[0], heights[0], "o", ms=7, mfc="white", color=ORANGE, label="start")
    axes.plot(slopes[-1], heights[-1], "*", ms=12, color=INK, mec="white", mew=0.6, label="fit")
    if surface.excess(slopes[-1], heights[-1]) > radii[-1] / 100:
        axes.plot(*surface.ring(np.zeros(1), np.zeros(1)), "+", ms=9, mew=1.5, color=GREY, label="least squares")
    axes.set(xlim=across, ylim=up)
    axes.grid(False)
    axes.locator_params(nbins=6)
    legend(axes)
    return figure
