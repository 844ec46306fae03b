"""Which plots there are, which of them a model has, and the scale of its coefficients."""

from typing import Literal, get_args

from service.errors import Invalid, listed, quoted
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel

ModelPlot = Literal[
    "forecast", "fit", "effect", "calibration", "residuals", "qq", "coefficients", "convergence", "cost", "path"
]
DatasetPlot = Literal["correlation"]
ImageFormat = Literal["svg", "png"]

OF_ROWS: tuple[ModelPlot, ...] = ("fit", "calibration", "residuals", "qq", "cost")
"""The plots that may read a dataset."""


def plots_of(model: FittedModel) -> list[ModelPlot]:
    return [plot for plot in get_args(ModelPlot) if _obstacle(model, plot) is None]


def check_plot(model: FittedModel, plot: ModelPlot) -> None:
    if obstacle := _obstacle(model, plot):
        raise Invalid(
            "plot_not_applicable",
            f"This model ({model.report.solver}) has no {quoted(plot)} plot: {obstacle}. "
            f"Its plots are {', '.join(plots_of(model))}.",
        )


def linear_scale(model: FittedModel, label: str | None = None) -> str:
    """What a model's terms add up to, and so what its coefficients measure; of several classes, for that `label`."""
    if model.classes:
        return f"log odds of {model.classes[1]}" if label is None else f"score of {label}"
    response = model.estimator.response or model.spec.response.name
    if isinstance(model.estimator, Linear) and model.estimator.family:
        return f"{model.estimator.family.link.name}(mean {response})"
    share = model.report.options.get("quantile")
    return f"{share:g} quantile of {response}" if share else response


def _obstacle(model: FittedModel, plot: ModelPlot) -> str | None:
    if plot == "forecast":
        return None if model.schema.time else "it was fitted without `time`"
    if model.schema.time and plot != "coefficients":
        return "it is a time series"
    if keys := listed(key.name for key in model.groups.features):
        return None if plot == "coefficients" else f"it draws one group at a time, named in the query by {keys}"
    match plot:
        case "residuals" | "qq" if model.classes:
            return "a classifier has no residuals"
        case "calibration" if len(model.classes) != 2 and not model.gives_chances:
            return "that takes two classes, or a binomial fit"
        case "effect" if not _has_effects(model):
            return "that takes real coefficients of some feature, for a number or two classes, without `absorb`"
        case "coefficients" if model.report.smooths and len(model.report.coefficients) < 2:
            return "its terms are smooths, which `effect` draws"
        case "coefficients" if not model.report.coefficients:
            return "it has no coefficients"
        case "convergence" if model.report.loss_history is None:
            return "its solver kept no loss history, as gradient_descent does"
        case "cost" if not _is_straight_line(model):
            return "that takes a straight line, with an intercept and one real, numeric feature that varies"
        case "path" if model.path is None:
            return "its solver kept no path of penalties, as ridge, lasso and elastic_net do"
        case "path" if model.encoder.width == 1:
            return "it has only an intercept"
    return None


def _has_effects(model: FittedModel) -> bool:
    has_terms = type(model.estimator) is Linear and bool(model.spec.effects) and model.report.metrics.train is not None
    return has_terms and len(model.classes) <= 2 and not model.schema.is_complex


def _is_straight_line(model: FittedModel) -> bool:
    encoder, spec, features = model.encoder, model.spec, model.schema.features
    if type(model.estimator) is not Linear or model.estimator.family or model.classes or model.schema.is_complex:
        return False
    if not (
        spec.intercept and spec.is_plain_target and encoder.is_direct and encoder.width == 2 and len(features) == 1
    ):
        return False
    if features[0].type == "category":
        return False
    lowest, highest = features[0].minimum, features[0].maximum
    varies = lowest is None or lowest != highest
    return varies and all(coefficient.estimate is not None for coefficient in model.report.coefficients)
