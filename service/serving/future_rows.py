"""From what a request for a forecast gives, to a row of values for each step of each group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from service.errors import Invalid, Notice, listed
from service.features.faults import refuse_first
from service.features.schema import Feature
from service.model.estimators.series.estimator import series_of
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.runs import places_in_runs
from service.rows.series.derived import time_from_parts
from service.serving.choosing import GroupQuery, needs_rows_scope, unlisted_series
from service.serving.decoding import match_features
from service.serving.forecast import check_forecast_size
from service.serving.given_rows import GivenRows, JsonRows
from service.tabular.schema import Column, fold_name
from service.tabular.spelling import Spelling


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


def future_rows(model: FittedModel, rows: GivenRows, horizon: int | None, holds: bool) -> FutureRows:
    """The rows of a request. With `holds`, or where no input is needed, one may stand for every step."""
    inputs = model.schema.inputs
    if (planned := _planned(model, rows, horizon)) is not None:
        return planned
    if inputs and not rows.names:
        names = listed(feature.name for feature in inputs)
        raise Invalid(
            "missing_feature", f"The forecast needs {names} for each step. Send them in `rows`, a row a step."
        )
    values = rows.read(inputs)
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


def as_listed(
    model: FittedModel, rows: GivenRows, future: FutureRows, sees_rows: bool
) -> tuple[FutureRows, list[Notice]]:
    """The rows without those of the series that this caller is not told of, and the warning that counts those."""
    withheld = np.isin(future.series, unlisted_series(model, GroupQuery(sees_rows)))
    if not withheld.any() or None not in _key_names(model, rows):
        return future, []
    if withheld.all():
        raise needs_rows_scope()
    count = len(np.unique(future.series[withheld]))
    message = f"{count:,} series of very few rows are left out. Name their keys, or use a key with the scope `rows`."
    kept = replace(future, rows=future.rows[~withheld], series=future.series[~withheld])
    return kept, [Notice("groups_withheld", message)]


def _key_names(model: FittedModel, rows: GivenRows) -> Sequence[str | None]:
    """What the rows call each key, if they have it."""
    inputs = {feature.name for feature in model.schema.inputs}
    return match_features(replace(model.schema, features=model.schema.keys), sorted(rows.names - inputs))


def _planned(model: FittedModel, rows: GivenRows, horizon: int | None) -> FutureRows | None:
    """The rows that followed the last target in the model's table, for a request that gives at most keys."""
    planned, inputs = series_of(model).timeline.planned, model.schema.inputs
    keys = {fold_name(key.name) for key in model.schema.keys}
    if not len(planned) or len(rows) > 1 or not keys.issuperset(map(fold_name, rows.names)) or (horizon and not inputs):
        return None
    chosen, lengths = _pairs(model, rows)[1], np.bincount(planned.series, minlength=len(model.groups))
    if not inputs:
        return FutureRows(np.zeros((1, 0)), chosen * 0, chosen, max(int(lengths[chosen].max()), 1))
    if (short := chosen[lengths[chosen] < (horizon or 1)]).size:
        raise Invalid(
            "missing_feature",
            f"The table planned {lengths[short[0]]:,} steps{model.groups.where(short[0])}, and the forecast needs "
            f"{listed(feature.name for feature in inputs)} for each step. Send them in `rows`, a row a step.",
        )
    steps = places_in_runs(planned.series)
    planned = planned[np.isin(planned.series, chosen) & (steps < (horizon or len(planned)))]
    return FutureRows(planned.columns[: len(inputs)].T, np.arange(len(planned)), planned.series, 1)


def _pairs(model: FittedModel, rows: GivenRows) -> tuple[Array, Array]:
    """Each row with its group or, if it does not give every key, with each fitted group that has those given."""
    groups, keys, every = model.groups, model.schema.keys, np.arange(len(rows))
    found = _key_names(model, rows)
    named = [place for place, name in enumerate(found) if name is not None]
    given = rows.read(tuple(keys[place] for place in named))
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


def stated_times(model: FittedModel, rows: GivenRows) -> Array | None:
    """The step that each row says it is for, or NaN; None if no row says."""
    time = model.schema.with_time.features[-1]
    parts, given = series_of(model).timeline.time_parts, set(map(fold_name, rows.names))
    if parts and given.issuperset(map(fold_name, parts)):
        columns, values = zip(*(_part(model, time, name, rows) for name in parts), strict=True)
        return time_from_parts(columns, values, time.timezone)
    return rows.read((time,))[:, 0] if fold_name(time.name) in given else None


def _part(model: FittedModel, time: Feature, name: str, rows: GivenRows) -> tuple[Column, Array]:
    """One of the columns that make the time, as a table would hold it."""
    if fold_name(name) == fold_name(time.name):
        return Column(name, "datetime", 0), rows.read((time,))[:, 0]
    cells = [str(next((row[key] for key in row if fold_name(key) == fold_name(name)), "")) for row in rows.objects]
    if any(":" in cell for cell in cells):
        clock = Feature(name, "number", spelling=Spelling(unit="s"))
        return Column(name, "number", 0, unit="s"), JsonRows(model.schema, rows.objects).read((clock,))[:, 0]
    levels, codes = np.unique([cell.removesuffix(".0") for cell in cells], return_inverse=True)
    return Column(name, "category", 0, levels=levels.tolist()), codes
