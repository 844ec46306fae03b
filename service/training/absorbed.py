"""Gives a model its absorbed columns. The fit knew them only by one table's codes."""

from dataclasses import replace

import numpy as np

from service.features.encoder import Encoder
from service.features.schema import Feature
from service.model.absorbed import AbsorbedColumn, AbsorbedLinear
from service.model.fitted import FittedModel
from service.model.support import Support
from service.numerics.arrays import Array
from service.numerics.effects import Effects
from service.tabular.spelling import Spelling
from service.training.solved import Solved


def anchors_of(solved: Solved, support: Support | None) -> tuple[Array, ...]:
    """As `AbsorbedLinear.anchors`, by the table's codes."""
    fit = solved.solution.absorbed
    return tuple(support.directions[:, 1:] @ each[:, :-1].T for each in fit.columns) if fit and support else ()


def with_absorbed_columns(model: FittedModel, solved: Solved) -> FittedModel:
    """They follow the features in its schema, unless they are among them, and keep the levels that had rows."""
    estimator, fit, table = model.estimator, solved.solution.absorbed, solved.prepared.data.table
    if fit is None:
        return model
    assert isinstance(estimator, AbsorbedLinear)
    features, columns = list(model.schema.features), []
    present = [np.flatnonzero(~np.isnan(values)) for values in fit.effects.values]
    for key, codes in zip(solved.prepared.data.selection.keys.absorbed, present, strict=True):
        place, numbers = model.schema.places.get(key.column, len(features)), key.numbers_at(codes)
        if place == len(features):
            column = table.info.find(key.column)
            assert column
            levels = () if numbers is not None else tuple(map(table.levels(key.column).__getitem__, codes.tolist()))
            features.append(Feature(column.name, column.type, levels, spelling=Spelling.of(column)))
        columns.append(AbsorbedColumn(place, None if features[place].levels else numbers))
        model.report.absorbed[key.column] = len(codes)

    def kept(arrays: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        return tuple(array[..., codes] for array, codes in zip(arrays, present, strict=False))

    anchors = anchors_of(solved, estimator.support)
    effects = Effects(kept(fit.effects.values), kept(fit.effects.marks))
    schema, spreads = replace(model.schema, features=tuple(features)), model.fill_spreads
    model.report.features = schema.names
    return replace(
        model,
        encoder=Encoder(schema, model.spec),
        estimator=replace(estimator, effects=effects, columns=tuple(columns), anchors=kept(anchors)),
        fill_spreads=None if spreads is None else np.pad(spreads, (0, len(features) - len(spreads))),
    )
