"""From what a request for a forecast gives, to a row of values for each step of each group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from service.errors import Invalid, listed
from service.features.faults import refuse_first
from service.features.schema import Feature
from service.numerics.arrays import Array
from service.serving.decoding import from_objects, match_features
from service.serving.forecast import Forecaster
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


def future_rows(forecaster: Forecaster, rows: Rows, horizon: int | None, holds: bool) -> FutureRows:
    """With `holds`, or where no input is needed, one row may stand for every step of the `horizon`."""
    schema, groups = forecaster.schema, forecaster.model.groups
    keys = groups.features if groups else ()
    inputs, rows = schema.features[: len(schema.features) - len(keys)], rows or [{}]
    if inputs and not rows[0]:
        names = listed(feature.name for feature in inputs)
        raise Invalid(
            "missing_feature", f"The forecast needs {names} for each step. Send them in `rows`, a row a step."
        )
    values = _read(forecaster, inputs, rows)
    places, series = _pairs(forecaster, keys, rows)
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


def _read(forecaster: Forecaster, features: tuple[Feature, ...], rows: Rows) -> Array:
    return from_objects(replace(forecaster.schema, features=features), rows)


def _pairs(forecaster: Forecaster, keys: tuple[Feature, ...], rows: Rows) -> tuple[Array, Array]:
    """Rows that give every key have one group each. Any others stand for each fitted group that has the keys given."""
    groups, every = forecaster.model.groups, np.arange(len(rows))
    if groups is None:
        return every, np.zeros(len(rows), np.int64)
    inputs = forecaster.schema.names[: -len(keys)]
    found = match_features(replace(forecaster.schema, features=keys), sorted(set().union(*rows) - set(inputs)))
    named = [place for place, name in enumerate(found) if name is not None]
    given = _read(forecaster, tuple(keys[place] for place in named), rows)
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
    forecaster.check_size(len(series), len(rows), None)
    return np.tile(every, len(series)), np.repeat(series, len(rows))


def stated_times(forecaster: Forecaster, rows: Rows) -> Array | None:
    """NaN for a row that does not say which step it is for, and None if no row does."""
    if fold_name(forecaster.time.name) not in map(fold_name, set().union(*rows)):
        return None
    return _read(forecaster, (forecaster.time,), rows)[:, 0]
