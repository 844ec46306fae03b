"""From what a request for a forecast gives, to a row of values for each step of each group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from service.errors import Invalid, listed
from service.features.faults import refuse_first
from service.features.schema import Feature
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.serving.decoding import from_objects, match_features
from service.serving.forecast import check_forecast_size
from service.tabular.schema import fold_name

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class FutureRows:
    """Given rows, each paired with the groups that it stands for, and each pair repeated for some steps."""

    inputs: Array
    """rows × the features that are not keys."""
    rows: Array
    series: Array
    repeats: int

    @property
    def count(self) -> int:
        return len(self.rows) * self.repeats


def future_rows(model: FittedModel, rows: Rows, horizon: int | None, holds: bool) -> FutureRows:
    """The rows of a request. With `holds`, or where no input is needed, one may stand for every step."""
    inputs, rows = model.schema.inputs, rows or [{}]
    if inputs and not rows[0]:
        names = listed(feature.name for feature in inputs)
        raise Invalid(
            "missing_feature", f"The forecast needs {names} for each step. Send them in `rows`, a row a step."
        )
    values = _read(model, inputs, rows)
    places, series = _pairs(model, rows)
    lengths = np.bincount(series)
    lengths = lengths[lengths > 0]
    if horizon is None or (lengths == horizon).all():
        return FutureRows(values, places, series, 1)
    if (holds or not inputs) and (lengths == 1).all():
        return FutureRows(values, places, series, horizon)
    given = int(lengths[lengths != horizon][0])
    if inputs and given < horizon:
        names = listed(feature.name for feature in inputs)
        raise Invalid(
            "missing_feature", f"`horizon` is {horizon:,}, but {names} has no value from step {given + 1:,} on."
        )
    raise Invalid("invalid_request", f"`horizon` is {horizon:,}, but there are rows for {given:,} steps. Leave it out.")


def _read(model: FittedModel, features: tuple[Feature, ...], rows: Rows) -> Array:
    return from_objects(replace(model.schema, features=features), rows)


def _pairs(model: FittedModel, rows: Rows) -> tuple[Array, Array]:
    """Each row with its group or, if it does not give every key, with each fitted group that has those given."""
    groups, keys, every = model.groups, model.schema.keys, np.arange(len(rows))
    inputs = [feature.name for feature in model.schema.inputs]
    found = match_features(replace(model.schema, features=keys), sorted(set().union(*rows) - set(inputs)))
    named = [place for place, name in enumerate(found) if name is not None]
    given = _read(model, tuple(keys[place] for place in named), rows)
    if len(named) == len(keys):
        series, faults = groups.route(given.T)
        refuse_first(faults)
        return every, series
    if (given != given[0]).any():
        absent = listed(key.name for key, name in zip(keys, found, strict=True) if name is None)
        raise Invalid("missing_feature", f"Rows for several groups need every key, and these lack {absent}.")
    series = np.flatnonzero((groups.keys.values[named] == given[0][:, None]).all(axis=0))
    if not len(series := series[~groups.failed(series)]):
        raise Invalid(
            "unknown_group", f"No group that was fitted has that {listed(keys[place].name for place in named)}."
        )
    check_forecast_size(model, len(series), len(rows), None)
    return np.tile(every, len(series)), np.repeat(series, len(rows))


def stated_times(model: FittedModel, rows: Rows) -> Array | None:
    """The step that each row says it is for, or NaN; None if no row says."""
    time = model.schema.with_time.features[-1]
    if fold_name(time.name) not in map(fold_name, set().union(*rows)):
        return None
    return _read(model, (time,), rows)[:, 0]
