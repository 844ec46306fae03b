"""Each kind of estimator as it is stored."""

from dataclasses import fields
from itertools import zip_longest

from msgspec import Struct

from service.model.absorbed import AbsorbedColumn, AbsorbedLinear
from service.model.estimator import Estimator
from service.model.groups.estimator import Grouped
from service.model.linear import Linear
from service.model.neighbours import NearestNeighbours
from service.model.series.estimator import Series
from service.model.storage.arrays import StoredArray, pack, unpack
from service.model.storage.groups import StoredGrouped, pack_grouped, unpack_grouped
from service.model.storage.series import StoredSeries, pack_series, unpack_series
from service.model.support import Support
from service.numerics.effects import Effects
from service.numerics.families import family_named
from service.numerics.neighbours import Neighbours


class StoredSupport(Struct):
    directions: StoredArray
    usual: StoredArray
    estimable: StoredArray
    tied: str
    reach: float


class StoredLinear(Struct, tag="linear", omit_defaults=True):
    coefficients: StoredArray
    means: StoredArray
    root: StoredArray | None = None
    df: float | None = None
    sigma: float | None = None
    family: tuple[str, float | None] | None = None
    support: StoredSupport | None = None


class StoredAbsorbedColumn(Struct, omit_defaults=True):
    place: int
    effects: StoredArray
    numbers: StoredArray | None = None
    marks: StoredArray | None = None
    anchors: StoredArray | None = None


class StoredAbsorbed(Struct, tag="absorbed"):
    linear: StoredLinear
    columns: list[StoredAbsorbedColumn]


class StoredNeighbours(Struct, tag="neighbours"):
    points: StoredArray
    scale: StoredArray
    targets: StoredArray
    weights: StoredArray | None
    k: int
    classes: int


StoredEstimator = StoredGrouped | StoredLinear | StoredAbsorbed | StoredNeighbours | StoredSeries


def pack_estimator(estimator: Estimator) -> StoredEstimator:
    match estimator:
        case Series():
            return pack_series(estimator)
        case Grouped():
            return pack_grouped(estimator)
        case AbsorbedLinear():
            return _pack_absorbed(estimator)
        case Linear(coefficients, means, root, df, sigma, family, s):
            support = (
                StoredSupport(pack(s.directions), pack(s.usual), pack(s.estimable), s.tied, s.reach) if s else None
            )
            named = (family.name, family.parameter) if family else None
            return StoredLinear(pack(coefficients), pack(means), pack(root), df, sigma, named, support)
        case NearestNeighbours(n):
            return StoredNeighbours(pack(n.points), pack(n.scale), pack(n.targets), pack(n.weights), n.k, n.classes)
    raise TypeError(type(estimator))


def unpack_estimator(stored: StoredEstimator) -> Estimator:
    match stored:
        case StoredSeries():
            return unpack_series(stored)
        case StoredGrouped():
            return unpack_grouped(stored)
        case StoredAbsorbed():
            return _unpack_absorbed(stored)
        case StoredLinear(coefficients, means, root, df, sigma, named, s):
            support = (
                Support(unpack(s.directions), unpack(s.usual), unpack(s.estimable), s.tied, s.reach) if s else None
            )
            family = family_named(*named) if named else None
            return Linear(unpack(coefficients), unpack(means), unpack(root), df, sigma, family, support)
        case StoredNeighbours(points, scale, targets, weights, k, classes):
            return NearestNeighbours(
                Neighbours(unpack(points), unpack(scale), unpack(targets), unpack(weights), k, classes)
            )


def _pack_absorbed(estimator: AbsorbedLinear) -> StoredAbsorbed:
    linear = pack_estimator(Linear(**{field.name: getattr(estimator, field.name) for field in fields(Linear)}))
    assert isinstance(linear, StoredLinear)
    parts = zip_longest(estimator.columns, estimator.effects.values, estimator.effects.marks, estimator.anchors)
    columns = [
        StoredAbsorbedColumn(column.place, pack(values), pack(column.numbers), pack(marks), pack(anchors))
        for column, values, marks, anchors in parts
    ]
    return StoredAbsorbed(linear, columns)


def _unpack_absorbed(stored: StoredAbsorbed) -> AbsorbedLinear:
    columns = stored.columns
    return AbsorbedLinear(
        **vars(unpack_estimator(stored.linear)),
        effects=Effects(tuple(unpack(c.effects) for c in columns), tuple(unpack(c.marks) for c in columns if c.marks)),
        columns=tuple(AbsorbedColumn(c.place, unpack(c.numbers)) for c in columns),
        anchors=tuple(unpack(c.anchors) for c in columns if c.anchors),
    )
