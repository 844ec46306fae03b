"""Which of a model's groups a query such as `?store=a` names, among those that its caller may see."""

from dataclasses import replace
from typing import Any

import numpy as np

from service.errors import Invalid, listed, quoted
from service.features.values import json_values
from service.model.fitted import FittedModel
from service.model.groups import Groups
from service.monitoring.figures import FEWEST_ROWS
from service.numerics.arrays import Array
from service.serving.decoding import from_objects
from service.tabular.schema import match_names


class GroupQuery(dict[str, str]):
    """The keys that a query gives, by name. Unless it `sees_rows`, groups of very few rows are withheld from it."""

    def __init__(self, sees_rows: bool) -> None:
        self.sees_rows = sees_rows


def withheld_groups(model: FittedModel, query: GroupQuery) -> Array:
    """Whether each group's fit is of so few rows that it would show them to a caller who may not see rows."""
    train = None if query.sees_rows or model.by_group is None else model.by_group.metrics.get("train")
    if not train:
        return np.zeros(len(model.groups), bool)
    if timeline := model.estimator.kept_timeline:  # A series' first rows are in no metric.
        rows = np.bincount(timeline.series, ~np.isnan(timeline.target), len(model.groups))
    else:
        rows = train["rows"]
    return np.asarray((rows > 0) & (rows < FEWEST_ROWS))


def unlisted_series(model: FittedModel, query: GroupQuery) -> Array:
    """The withheld series whose forecast repeats their last value. Only a call that names one gets its forecast."""
    repeating = [warning.groups for warning in model.results.warnings if warning.code == "short_series"]
    if not repeating:
        return np.zeros(0, np.intp)
    return np.intersect1d(np.flatnonzero(withheld_groups(model, query)), np.concatenate(repeating))


def as_seen(model: FittedModel, query: GroupQuery) -> FittedModel:
    """The model without those of its groups' metrics, held-out ones too, that are of too few rows for this caller."""
    if query.sees_rows or model.by_group is None:
        return model
    metrics = {
        split: {name: np.where(columns["rows"] < FEWEST_ROWS, np.nan, values) for name, values in columns.items()}
        for split, columns in model.by_group.metrics.items()
    }
    return replace(model, by_group=replace(model.by_group, metrics=metrics))


def needs_rows_scope() -> Invalid:
    return Invalid(
        "forbidden", f"A fit of fewer than {FEWEST_ROWS} rows shows those rows, so it needs the scope `rows`."
    )


def check_shown(model: FittedModel, row: dict[str, Any], sees_rows: bool) -> None:
    """Refuses a row of a group that is withheld from this caller."""
    if (withheld := withheld_groups(model, GroupQuery(sees_rows))).any():
        keys = from_objects(replace(model.schema, features=model.schema.keys), [row])
        if (group := model.groups.keys.find(keys.T, 1).item()) >= 0 and withheld[group]:
            raise needs_rows_scope()


def choose_groups(model: FittedModel, query: GroupQuery) -> Array:
    """Whether each group has these values, of any of the keys. Only a query without keys may be left with none."""
    chosen = _having(model.groups, query) & ~withheld_groups(model, query)
    if query and not chosen.any():
        raise needs_rows_scope()
    return chosen


def choose_group(model: FittedModel, query: GroupQuery) -> int:
    """The one group that has these values, which must have been fitted."""
    groups, chosen = model.groups, np.flatnonzero(choose_groups(model, query))
    if not len(chosen):
        raise needs_rows_scope()
    if np.count_nonzero(_having(groups, query)) > 1:
        example = "&".join(f"{name}={value}" for name, value in groups.show(chosen[0]).items())
        raise Invalid("group_needed", f"This is for one group at a time. Name it in the query, as {quoted(example)}.")
    return check_fitted(groups, int(chosen[0]))


def first_shown(model: FittedModel, query: GroupQuery) -> int | None:
    """The first group that has a fit which this caller may see."""
    shown = np.flatnonzero(~withheld_groups(model, query))
    return next((group for group in map(int, shown) if group not in model.groups.failures), None)


def _having(groups: Groups, given: dict[str, str]) -> Array:
    """The values are read as a prediction's are."""
    names, chosen = [feature.name for feature in groups.features], np.ones(len(groups), bool)
    given = {name if name in names else name.removeprefix("x."): value for name, value in given.items()}
    matched = match_names(names, given)
    for spare in given.keys() - matched if names else ():
        raise Invalid("invalid_request", f"Parameter {quoted(spare)} is unknown. The groups are by {listed(names)}.")
    for feature, name, keys in zip(groups.features, matched, groups.keys.values, strict=True):
        if name is not None:
            (value,), faults = json_values(feature, [given[name]])
            if faults and faults[0].code != "unknown_group":
                raise Invalid(faults[0].code, f"In the query: {faults[0].describe(0)}")
            chosen &= keys == value
    if not chosen.any():
        wanted = " and ".join(f"{quoted(name)} is {quoted(value)}" for name, value in given.items())
        raise Invalid("unknown_group", f"The model has no group where {wanted}.")
    return chosen


def check_fitted(groups: Groups, group: int) -> int:
    if failure := groups.failures.get(group):
        detail = f"The group where {groups.describe(group)} could not be fitted. {failure.message}"
        raise Invalid("unknown_group", detail)
    return group
