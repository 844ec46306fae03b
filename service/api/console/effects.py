"""The order in which a page shows what a model has learned: its features, by how far each moves the prediction."""

import numpy as np

from service.features.faults import faulty_rows
from service.features.schema import Feature
from service.model.fitted import FittedModel
from service.model.predictor import Predictor
from service.numerics.arrays import Array

_POINTS = 15
# The rows to predict, and the cells of each, both grow with the features.
_MOST_RANKED = 300


def ranked_features(model: FittedModel) -> list[str]:
    """The features of a single fit with real coefficients, the most important first; none for any other model."""
    report, features = model.report, model.schema.features
    if report.importance:
        return [entry.feature for entry in report.importance]
    if model.schema.is_complex or not (model.spec.effects and report.coefficients and report.metrics.train):
        return []
    shown = [at for at, feature in enumerate(features) if feature.name not in report.absorbed][:_MOST_RANKED]
    if not shown:
        return []
    grids = np.array([_grid(feature) for feature in features])
    values = np.tile(grids[:, _POINTS // 2], (len(shown), _POINTS, 1))
    values[np.arange(len(shown)), :, shown] = grids[shown]
    answer = Predictor(model).predict(values.reshape(-1, len(features)))
    moved = np.array(answer.values if answer.log_probabilities is None else answer.log_probabilities, np.float64)
    moved[faulty_rows(answer.faults, len(moved))] = np.nan
    curves = np.ma.masked_invalid(moved.reshape(len(shown), _POINTS, -1))
    spreads = curves.std(axis=1).sum(axis=1).filled(0)
    return [features[shown[at]].name for at in np.argsort(-spreads, kind="stable")]


def _grid(feature: Feature) -> Array:
    """Values evenly over a feature's range, or its levels."""
    if feature.levels or feature.type == "boolean":
        return np.linspace(0, (len(feature.levels) or 2) - 1, _POINTS).round()
    return np.linspace(feature.minimum or 0, feature.maximum or 0, _POINTS)
