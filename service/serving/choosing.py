"""Which of a model's groups a query such as `?store=a` names."""

from collections.abc import Mapping

import numpy as np

from service.errors import Invalid, listed, quoted
from service.features.values import json_values
from service.model.fitted import FittedModel
from service.model.groups import Groups
from service.numerics.arrays import Array
from service.tabular.schema import match_names


def groups_of(model: FittedModel) -> Groups:
    if not model.schema.keys:
        raise Invalid("not_grouped", "This model has no groups: it was fitted without `group_by`.")
    return model.groups


def choose_groups(groups: Groups, given: Mapping[str, str]) -> Array:
    """Whether each group has these values, of any of the keys. They are read as a prediction's are."""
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


def choose_group(groups: Groups, given: Mapping[str, str]) -> int:
    """The one group that has these values, which must have been fitted."""
    chosen = np.flatnonzero(choose_groups(groups, given))
    if len(chosen) > 1:
        example = "&".join(f"{name}={value}" for name, value in groups.show(chosen[0]).items())
        raise Invalid("group_needed", f"This is for one group at a time. Name it in the query, as {quoted(example)}.")
    return check_fitted(groups, int(chosen[0]))


def check_fitted(groups: Groups, group: int) -> int:
    if failure := groups.failures.get(group):
        detail = f"The group where {groups.describe(group)} could not be fitted. {failure.message}"
        raise Invalid("unknown_group", detail)
    return group
