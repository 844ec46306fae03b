"""Checks that a model from outside holds together, so that it fails at import and never when serving."""

import cmath
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from service.errors import Invalid
from service.features.binding import BOOLEAN_LEVELS
from service.features.feature import Feature, number_text
from service.model.fitted import FittedModel
from service.numerics.arrays import Array


def check_consistent(model: FittedModel) -> None:
    for part, sound in _checks(model):
        if not sound:
            raise Invalid("damaged_export", f"The export's {part} does not fit the rest. Export the model again.")


def _checks(model: FittedModel) -> Iterator[tuple[str, bool]]:
    encoder, classes = model.encoder, len(model.classes)
    names = [feature.name for feature in encoder.features]
    yield (
        "encoder",
        encoder.degree >= 1 and 0 < len(names) == len(set(names)) and names == model.report.features,
    )
    yield (
        "features",
        all(_sound(feature, encoder.is_complex) for feature in (*encoder.features, model.target)),
    )
    yield "target", classes != 1 and list(model.classes) == (model.report.classes or [])
    yield "rule", (model.linear is None) != (model.neighbours is None)
    width, kind = len(encoder.terms), np.dtype(encoder.dtype).kind
    if linear := model.linear:
        shape = (classes, width) if classes > 2 else (width,)
        yield "coefficients", _is(linear.coefficients, shape, kind) and _is(linear.means, (width,), kind)
        yield (
            "report",
            len(model.report.coefficients) == (width - (not encoder.intercept)) * (shape[0] if classes > 2 else 1),
        )
        if linear.root is not None:
            yield "covariance", _is(linear.root, (width, None), "f") and classes <= 2 and kind == "f"
            yield "sigma", (linear.df is None or linear.df > 0) and (classes > 0 or linear.sigma is not None)
    if near := model.neighbours:
        yield "points", _is(near.points, (None, width - 1), "f") and _is(near.scale, (width - 1,), "f")
        count = len(near.points)
        yield "targets", _is(near.targets, (count,), "i" if classes else "f") and near.classes == classes
        yield "classes", not classes or bool(((near.targets >= 0) & (near.targets < classes)).all())
        yield "k", 1 <= near.k <= count and bool((near.scale > 0).all())
        yield "weights", near.weights is None or (_is(near.weights, (count,), "f") and near.weights.min() > 0)
    if conformal := model.conformal:
        yield (
            "residuals",
            _is(conformal.ranks, (None,), "i") and _is(conformal.sizes, conformal.ranks.shape, "f"),
        )
        yield "residuals", conformal.ranks[-1:].tolist() == [conformal.count]
    if model.memory:
        yield "metrics", model.report.metrics.train is not None
    if summary := model.memory and model.memory.summary:
        matrices = [summary.gram] + ([] if summary.factor is None else [summary.factor])
        yield "summary", all(_is(matrix, (width + 1, width + 1), kind) for matrix in matrices)
    if losses := model.report.loss_history:
        yield "loss_history", 0 < len(losses.loss) == len(losses.iterations)
    yield "report", all(_is_number(entry.estimate or 0, encoder.is_complex) for entry in model.report.coefficients)
    if history := model.history:
        yield "history", _is(history.loss, (None,), "f") and _is(history.iterations, history.loss.shape, "i")
        yield (
            "history",
            history.coefficients is None or _is(history.coefficients, (len(history.loss), width), kind),
        )
    if path := model.path:
        yield (
            "path",
            _is(path.alphas, (None,), "f") and _is(path.coefficients, (len(path.alphas), width), kind),
        )
        yield "path", len(path.alphas) > 0 and bool((path.alphas > 0).all())
        yield "alpha", type(model.report.options.get("alpha")) in (int, float)
        yield "path", path.errors is None or path.errors.shape == path.alphas.shape


def _sound(feature: Feature, is_complex: bool) -> bool:
    if feature.type != "category":
        bounded = (feature.minimum is None) == (feature.maximum is None)
        return bounded and not feature.levels and (is_complex or feature.type != "complex")
    if not feature.levels or feature.centre or feature.fill not in (None, *range(len(feature.levels))):
        return False
    if feature.level_type == "number":
        with suppress(ValueError):
            return all(level == number_text(float(level)) and cmath.isfinite(float(level)) for level in feature.levels)
    return feature.level_type == "category" or (
        feature.level_type == "boolean" and set(feature.levels) <= set(BOOLEAN_LEVELS)
    )


def _is_number(estimate: float | str, is_complex: bool) -> bool:
    try:
        return cmath.isfinite(complex(estimate)) and (is_complex or not isinstance(estimate, str))
    except ValueError:
        return False


def _is(array: Array, shape: tuple[int | None, ...], kind: str) -> bool:
    fits = array.ndim == len(shape) and all(size in (None, got) for size, got in zip(shape, array.shape, strict=True))
    return fits and array.dtype.kind == kind and bool(np.isfinite(array).all())
