"""A grouped model's parts as they are stored."""

import math

import numpy as np
from msgspec import Struct

from service.errors import Notice
from service.features.schema import InputSchema
from service.features.spec import Component
from service.model.estimator import Interval
from service.model.groups.estimator import Grouped
from service.model.groups.keys import GroupKeys
from service.model.groups.results import CoefficientTable, Groups
from service.model.groups.stack import Stack
from service.model.storage.arrays import StoredArray, pack, unpack
from service.model.storage.encoder import Index
from service.numerics.arrays import Array
from service.numerics.grouped import GroupSums


class StoredBits(Struct):
    shape: list[Index]
    data: bytes


class StoredGroups(Struct):
    keys: StoredArray
    failures: list[tuple[Index, str, str]]
    names: list[tuple[str, str | None]]
    groups: StoredArray
    terms: StoredArray
    figures: StoredArray
    metrics: dict[str, dict[str, StoredArray]]


class StoredStack(Struct):
    intercept: bool
    sums: tuple[StoredArray, StoredArray, StoredArray, StoredArray]
    log_weights: StoredArray
    seen: StoredBits
    centres: StoredArray
    kept: StoredBits
    slopes: StoredArray
    rss: StoredArray
    directions: StoredArray
    reach: StoredArray


class StoredGrouped(Struct, tag="grouped"):
    keys: StoredArray
    effects: list[list[tuple[tuple[Index, ...], Index, bool]]]
    stack: StoredStack
    stacked: StoredBits
    members: list[tuple[Index, bytes]]
    ranges: StoredArray
    fills: StoredArray
    mean_weights: StoredArray
    intervals: tuple[Interval, ...]


def pack_groups(groups: Groups) -> StoredGroups:
    table = groups.coefficients
    return StoredGroups(
        pack(groups.keys.values),
        [(group, notice.code, notice.message) for group, notice in groups.failures.items()],
        list(table.names),
        pack(table.groups),
        pack(table.terms),
        pack(table.figures),
        {split: {name: pack(array) for name, array in columns.items()} for split, columns in groups.metrics.items()},
    )


def unpack_groups(stored: StoredGroups, schema: InputSchema) -> Groups:
    return Groups(
        schema.keys,
        GroupKeys(unpack(stored.keys)),
        {group: Notice(code, message) for group, code, message in stored.failures},
        CoefficientTable(tuple(stored.names), unpack(stored.groups), unpack(stored.terms), unpack(stored.figures)),
        {split: {name: unpack(array) for name, array in columns.items()} for split, columns in stored.metrics.items()},
    )


def pack_grouped(grouped: Grouped) -> StoredGrouped:
    s = grouped.stack
    stack = StoredStack(
        s.intercept,
        (pack(s.sums.count), pack(s.sums.weight), pack(s.sums.means), pack(s.sums.products)),
        pack(s.log_weights),
        _pack_bits(s.seen),
        pack(s.centres),
        _pack_bits(s.kept),
        pack(s.slopes),
        pack(s.rss),
        pack(s.directions),
        pack(s.reach),
    )
    return StoredGrouped(
        pack(grouped.keys.values),
        [[(part.variables, part.degree, part.all_levels) for part in effect] for effect in grouped.effects],
        stack,
        _pack_bits(grouped.stacked),
        list(grouped.members.items()),
        pack(grouped.ranges),
        pack(grouped.fills),
        pack(grouped.mean_weights),
        grouped.intervals,
    )


def unpack_grouped(stored: StoredGrouped) -> Grouped:
    s = stored.stack
    stack = Stack(
        s.intercept,
        GroupSums(*(unpack(array) for array in s.sums)),
        unpack(s.log_weights),
        _unpack_bits(s.seen),
        unpack(s.centres),
        _unpack_bits(s.kept),
        unpack(s.slopes),
        unpack(s.rss),
        unpack(s.directions),
        unpack(s.reach),
    )
    return Grouped(
        GroupKeys(unpack(stored.keys)),
        tuple(tuple(Component(*part) for part in effect) for effect in stored.effects),
        stack,
        _unpack_bits(stored.stacked),
        dict(stored.members),
        unpack(stored.ranges),
        unpack(stored.fills),
        unpack(stored.mean_weights),
        stored.intervals,
    )


def _pack_bits(flags: Array) -> StoredBits:
    return StoredBits(list(flags.shape), np.packbits(flags.ravel()).tobytes())


def _unpack_bits(stored: StoredBits) -> Array:
    return (
        np.unpackbits(np.frombuffer(stored.data, np.uint8))[: math.prod(stored.shape)].view(bool).reshape(stored.shape)
    )
