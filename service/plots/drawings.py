"""Each plot of a model, by name."""

from collections.abc import Callable

from matplotlib.figure import Figure

from service.plots.calibration import calibration
from service.plots.catalog import ModelPlot
from service.plots.coefficients import coefficients, path
from service.plots.context import PlotContext
from service.plots.descent import convergence, cost
from service.plots.effect import effect
from service.plots.fit import fit
from service.plots.forecast import forecast
from service.plots.residuals import qq, residuals

DRAWINGS: dict[ModelPlot, Callable[[PlotContext], Figure]] = {
    "forecast": forecast,
    "fit": fit,
    "effect": effect,
    "calibration": calibration,
    "residuals": residuals,
    "qq": qq,
    "coefficients": coefficients,
    "convergence": convergence,
    "cost": cost,
    "path": path,
}
