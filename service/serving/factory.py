"""Gives each kind of model its kind of `Predictor`."""

from service.model.fitted import FittedModel
from service.model.groups.estimator import Grouped
from service.serving.forecast import Forecaster
from service.serving.grouped import GroupedPredictor
from service.serving.predictor import Predictor


def predictor_for(model: FittedModel) -> Predictor:
    if model.schema.time:
        return Forecaster(model)
    return GroupedPredictor(model) if isinstance(model.estimator, Grouped) else Predictor(model)
