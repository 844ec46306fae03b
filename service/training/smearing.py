"""Learns what turns a model's medians into means, in one pass over rows that it was fitted on."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from service.evaluation.predictions import Predicted, predictions_of
from service.model.fitted import FittedModel
from service.model.smearing import Smearing
from service.numerics.arrays import Array
from service.numerics.grouped import GroupTotals
from service.rows.passes import Passes
from service.rows.selection import Filter, select_for
from service.tabular.table import Table


def learn_smearing(model: FittedModel, table: Table, passes: Passes, filters: Sequence[Filter] = ()) -> Smearing | None:
    """None where the sums overflow."""
    predictions = predictions_of(
        model, select_for(model, table).lenient().where(*filters), table, passes, bounded=False
    )
    sums = np.asarray(sum(predictions.map(partial(_sums, model.spec.response.expression.function, len(model.groups)))))
    return Smearing(sums) if np.isfinite(sums).all() else None


def updated_smearing(
    parent: FittedModel, model: FittedModel, table: Table, passes: Passes, forgetting: float
) -> Smearing | None:
    """The parent's sums, discounted in each group that got new rows, and those of the new rows."""
    if parent.smearing is None or (new := learn_smearing(model, table, passes)) is None:
        return None
    sums = new.sums
    # A key's levels are numbered anew when one is added.
    keys = zip(parent.groups.features, model.groups.features, parent.groups.keys.values, strict=True)
    places = model.groups.keys.find(
        [own.lookup(old.levels)[values.astype(np.intp)] if old.levels else values for old, own, values in keys],
        len(parent.groups),
    )
    sums[:, places] += parent.smearing.sums * np.where(sums[0, places] > 0, forgetting, 1)
    return Smearing(sums)


def _sums(function: str, size: int, rows: Predicted) -> Array:
    rows = rows.take(np.flatnonzero(rows.groups >= 0))
    terms = Smearing.terms(
        function, rows.actual, rows.predicted, rows.actual if rows.residuals is None else rows.residuals
    )
    return np.array(list(map(GroupTotals(rows.groups, size, len(rows)), terms)), float)
