"""What the model leaves unexplained: against the prediction, and against a normal distribution."""

from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure

from service.numerics.arrays import Array
from service.plots.canvas import BLUE, INK, ORANGE, dots, label, legend, new_figure, show_as
from service.plots.context import PlotContext

_NORMAL = NormalDist()


def residuals(context: PlotContext) -> Figure:
    errors, name = _errors(context)
    if np.iscomplexobj(errors):
        figure = new_figure("Residuals", "A good fit leaves a round cloud about zero.", context.sample.note)
        axes = figure.add_subplot(xlabel=f"{name}, real part", ylabel="imaginary part")
        context.scatter(axes, errors.real, errors.imag)
        axes.axvline(0, color=INK, lw=1.2)
        axes.set_aspect("equal", "datalim")
    else:
        advice = "A bend calls for a higher degree; a funnel, for weights."
        figure = new_figure("Residuals", advice, context.sample.note)
        axes = figure.add_subplot(xlabel=f"predicted {context.target}", ylabel=name)
        context.scatter(axes, context.prediction.values, errors)
        show_as(axes.xaxis, context.model.target)
    axes.axhline(0, color=INK, lw=1.2)
    legend(axes)
    return figure


def qq(context: PlotContext) -> Figure:
    errors, name = _errors(context)
    advice = "Normal errors follow the line; heavy tails call for a robust solver."
    figure = new_figure("Normal Q-Q", advice, context.sample.note)
    axes = figure.add_subplot(xlabel="normal quantile", ylabel=name)
    count = len(errors)
    quantiles = np.array([_NORMAL.inv_cdf((rank + 0.5) / count) for rank in range(count)])
    dots(axes, quantiles, np.sort(errors.real), BLUE, count, "real part" if np.iscomplexobj(errors) else None)
    if np.iscomplexobj(errors):
        dots(axes, quantiles, np.sort(errors.imag), ORANGE, count, "imaginary part")
        errors = np.append(errors.real, errors.imag)
    # Through the quartiles, so that the tails cannot tilt it.
    low, high = np.quantile(errors, [0.25, 0.75])
    ends = quantiles[[0, -1]]
    axes.plot(ends, (low + high) / 2 + ends * (high - low) / (2 * _NORMAL.inv_cdf(0.75)), color=INK, lw=1.2)
    legend(axes)
    return figure


def _errors(context: PlotContext) -> tuple[Array, str]:
    sample = context.sample
    spec, actual, predicted = context.model.spec, sample.y, context.prediction.values
    if family := context.model.estimator.family:
        deviances = family.deviance(actual, predicted).clip(0) * sample.weights
        return np.sign(actual - predicted) * np.sqrt(deviances), "deviance residual"
    # On the fitted scale, where the model's assumptions are.
    errors = (context.model.encoder.response(actual)[0] - context.model.encoder.response(predicted)[0]) * np.sqrt(
        sample.weights
    )
    name = "residual" if spec.is_plain_target else f"residual of {label(spec.response.name, 20)}"
    return errors, name if (sample.weights == 1).all() else f"{name} × √weight"
