"""A model's groups: the combinations of key values that it has a fit for. Without keys there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from service.errors import Notice, quoted
from service.features.faults import RowFault
from service.features.schema import Feature, InputSchema
from service.model.checks import Checks, is_array
from service.model.report import KeyValue
from service.numerics.arrays import Array
from service.numerics.distinct import RisingIndex, distinct
from service.tabular.table import Columns


@dataclass(frozen=True)
class GroupKeys:
    """The distinct keys in rising order. A group is known by its position here."""

    values: Array
    """key columns × groups, each as its feature's value."""

    @staticmethod
    def of(columns: Columns) -> "GroupKeys":
        """The keys of the rows that lack no value."""
        found = distinct(columns[0])[None]
        for at, column in enumerate(columns[1:], 1):
            own = RisingIndex(distinct(column))
            before, ranks, count = (
                GroupKeys(found).find(columns[:at], len(column)),
                own.find(column),
                max(len(own.numbers), 1),
            )
            codes = distinct((before * count + ranks)[(before >= 0) & (ranks >= 0)])
            found = np.vstack([found[:, codes // count], own.numbers[codes % count]])
        return GroupKeys(found)

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values}

    @property
    def nbytes(self) -> int:
        """Its memory, with the indices."""
        return 4 * self.values.nbytes

    def find(self, columns: Columns, rows: int) -> Array:
        """Each row's group, or -1."""
        if not len(columns):
            return np.zeros(rows, np.intp)
        first, further = self._indices
        groups = first.find(columns[0])
        for (own, combined), column in zip(further, columns[1:], strict=True):
            ranks = own.find(column)
            groups = combined.find(np.where((groups < 0) | (ranks < 0), -1, groups * len(own.numbers) + ranks))
        return groups

    @cached_property
    def _indices(self) -> tuple[RisingIndex, list[tuple[RisingIndex, RisingIndex]]]:
        """Each further column's own index, and that of its combinations with the columns before."""
        first, further = RisingIndex(distinct(self.values[0])), []
        groups = first.find(self.values[0])
        for column in self.values[1:]:
            own = RisingIndex(distinct(column))
            codes = groups * len(own.numbers) + own.find(column)
            further.append((own, RisingIndex(distinct(codes))))
            groups = further[-1][1].find(codes)
        return first, further


@dataclass(frozen=True)
class Groups:
    """A model's groups, fitted or not."""

    features: tuple[Feature, ...]
    """The keys, which are the last features of the model's schema."""
    keys: GroupKeys
    failures: dict[int, Notice] = field(default_factory=dict)
    """Why each group without a fit has none."""

    def __len__(self) -> int:
        return len(self.keys)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + 400 * len(self.failures) + (130 + 32 * len(self.features)) * len(self)

    @cached_property
    def by_key(self) -> dict[tuple[float, ...], int]:
        """The groups that were fitted, by the values of their keys."""
        keys = enumerate(map(tuple, self.keys.values.T.tolist()))
        return {key: group for group, key in keys if group not in self.failures}

    @cached_property
    def takes_new(self) -> bool:
        """Whether a row is answered though its group has no fit, as it is with `pool`."""
        return any(feature.is_open for feature in self.features)

    def failed(self, groups: Array) -> Array:
        return np.isin(groups, list(self.failures))

    def show(self, group: int) -> dict[str, KeyValue]:
        return {name: values[0] for name, values in self.key_columns(np.array([group])).items()}

    def key_columns(self, groups: Array | slice = slice(None)) -> dict[str, list[KeyValue]]:
        """The keys as users write them."""
        return {
            f.name: key_values(f, values) for f, values in zip(self.features, self.keys.values[:, groups], strict=True)
        }

    def describe(self, group: int) -> str:
        return describe_key(self.features, self.keys.values[:, group])

    def where(self, group: int) -> str:
        """The words that name a group after a noun, such as " where 'store' is 'a'"; none without keys."""
        return f" where {self.describe(group)}" if self.features else ""

    def about(self, group: int, message: str, count: int = 1) -> str:
        """A message about one group's fit, or about `count` like it, which names the group if there are keys."""
        which = "In the group" if count == 1 else f"In {count:,} groups, such as that"
        return f"{which}{self.where(group)}: {message}" if self.features else message

    def route(self, columns: Array) -> tuple[Array, list[RowFault]]:
        """Each row's group or -1, from keys × rows, and the fault of the rows whose group has no fit.

        Where it `takes_new` groups, all those rows have -1 and no fault.
        """
        groups = self.keys.find(columns, columns.shape[1])

        def describe(row: int) -> str:
            key = describe_key(self.features, [column[row] for column in columns])
            if groups[row] < 0:
                return f"the model has no group where {key}."
            return f"the group where {key} could not be fitted. {self.failures[groups[row]].message}"

        unknown = (groups < 0) | self.failed(groups) if self.failures else groups < 0
        if self.takes_new:
            return np.where(unknown, -1, groups), []
        return groups, RowFault.where(unknown, "unknown_group", describe)

    def checks(self, schema: InputSchema) -> Checks:
        values, count = self.keys.values, len(self.features)
        yield "keys", schema.features[len(schema.inputs) :] == self.features and is_array(values, (count, None), "f")
        yield "keys", len(self) > 0 and np.array_equal(GroupKeys.of(values).values, values) if count else len(self) == 1
        for feature, column in zip(self.features, values, strict=True):
            known = not feature.levels or np.isin(column, np.arange(len(feature.levels))).all()
            dated = feature.type != "datetime" or -719_162 <= column.min() <= column.max() < 2_932_896
            yield "keys", bool(known and dated) and feature.fill is None and feature.type != "complex"
        yield "failures", all(0 <= group < len(self) for group in self.failures)


ONE_GROUP = Groups((), GroupKeys(np.zeros((0, 1))))
"""The groups of a model without `group_by`."""


def key_values(feature: Feature, values: Array) -> list[Any]:
    if feature.type == "category":
        return list(map(feature.levels.__getitem__, values.astype(np.intp).tolist()))
    if feature.type == "datetime":
        return list(map(feature.show, values.tolist()))
    whole = (values % 1 == 0).all() and np.abs(values).max(initial=0) <= 2**53
    return list(values.astype(bool if feature.type == "boolean" else np.int64 if whole else float).tolist())


def describe_key(features: Sequence[Feature], values: Any) -> str:
    def shown(feature: Feature, value: float) -> str:
        return "new" if feature.levels and value < 0 else quoted(key_values(feature, np.array([value]))[0])

    return " and ".join(f"{quoted(f.name)} is {shown(f, value)}" for f, value in zip(features, values, strict=True))
