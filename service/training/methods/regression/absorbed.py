"""Gives a model its absorbed columns. The fit knew them only by one table's codes."""

from dataclasses import replace

import numpy as np

from service.features.encoder import Encoder
from service.features.schema import Feature
from service.model.estimators.absorbed import AbsorbedColumn, AbsorbedLinear
from service.numerics.fixed_effects import Effects
from service.tabular.spelling import Spelling
from service.training.methods.base import Fit
from service.training.methods.regression.solved import Solved


def with_absorbed_columns(made: Fit, solved: Solved) -> Fit:
    """The fit with those columns after the features in its schema, and the levels of each that had rows."""
    estimator, fit, table = made.estimator, solved.solution.absorbed, solved.prepared.data.table
    if fit is None:
        return made
    assert isinstance(estimator, AbsorbedLinear)
    features, columns = list(made.encoder.schema.features), []
    counts = {}
    present = [np.flatnonzero(~np.isnan(values)) for values in fit.effects.values]
    for key, codes in zip(solved.prepared.data.selection.codings.absorbed, present, strict=True):
        place, numbers = made.encoder.schema.places.get(key.column, len(features)), key.numbers_at(codes)
        if place == len(features):
            column = table.info.find(key.column)
            assert column
            levels = () if numbers is not None else tuple(map(table.levels(key.column).__getitem__, codes.tolist()))
            features.append(Feature(column.name, column.type, levels, spelling=Spelling.of(column)))
        columns.append(AbsorbedColumn(place, None if features[place].levels else numbers))
        counts[key.column] = len(codes)

    def kept(arrays: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        return tuple(array[..., codes] for array, codes in zip(arrays, present, strict=False))

    support = estimator.support
    anchors = tuple(support.directions[:, 1:] @ each[:, :-1].T for each in fit.columns) if support else ()
    effects = Effects(kept(fit.effects.values), kept(fit.effects.marks))
    schema, spreads = replace(made.encoder.schema, features=tuple(features)), made.fill_spreads
    return replace(
        made,
        absorbed=counts,
        encoder=Encoder(schema, made.encoder.spec),
        estimator=replace(estimator, effects=effects, columns=tuple(columns), anchors=kept(anchors)),
        fill_spreads=None if spreads is None else np.pad(spreads, (0, len(features) - len(spreads))),
    )
