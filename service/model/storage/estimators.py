"""Each kind of estimator as it is stored."""

from itertools import zip_longest

from msgspec import Struct

from service.copying import copied
from service.features.spec import Effect
from service.model.estimators.absorbed import AbsorbedColumn, AbsorbedLinear
from service.model.estimators.base import Estimator
from service.model.estimators.by_group.estimator import Grouped
from service.model.estimators.by_group.stack import Stack
from service.model.estimators.linear import Linear, Noise
from service.model.estimators.neighbours import NearestNeighbours
from service.model.estimators.series.estimator import Series
from service.model.estimators.shared_terms import SharedTerms
from service.model.estimators.support import Support
from service.model.prediction import Interval
from service.model.storage.arrays import Index
from service.model.storage.series import StoredSeries, pack_series, unpack_series
from service.numerics.arrays import Array
from service.numerics.families import family_named
from service.numerics.fixed_effects import Effects
from service.numerics.inference import Conformal
from service.numerics.neighbours import Neighbours
from service.numerics.spread import Spread


class StoredLinear(Struct, tag="linear", omit_defaults=True):
    coefficients: Array
    means: Array
    root: Array | None = None
    df: float | None = None
    sigma: float | None = None
    family: tuple[str, float | None] | None = None
    support: Support | None = None
    limits: tuple[float | None, float | None] = (None, None)
    noise: Noise | None = None


class StoredAbsorbedColumn(Struct, omit_defaults=True):
    place: int
    effects: Array
    numbers: Array | None = None
    marks: Array | None = None
    anchors: Array | None = None


class StoredAbsorbed(Struct, tag="absorbed"):
    linear: StoredLinear
    columns: list[StoredAbsorbedColumn]


class StoredNeighbours(Struct, tag="neighbours"):
    points: Array
    scale: Array
    targets: Array
    weights: Array | None
    k: int
    classes: int


class StoredGrouped(Struct, tag="grouped"):
    effects: tuple[Effect, ...]
    stack: Stack
    stacked: Array
    members: list[tuple[Index, bytes]]
    """Format 3 has `member_groups` and `member_models` in its place. Renumbering then leaves the models as they are."""
    ranges: Array
    fills: Array
    mean_weights: Array
    intervals: tuple[Interval, ...]
    member_groups: list[Index] = []
    member_models: list[bytes] = []
    common: Stack | None = None
    family: tuple[str, float | None] | None = None
    conformals: list[tuple[Index, Conformal]] = []
    knots: tuple[Array, ...] = ()
    spreads: list[tuple[Index, Spread]] = []
    shared_spread: Spread | None = None


class StoredSharedTerms(Struct, tag="shared_terms"):
    coefficients: Array


StoredEstimator = StoredGrouped | StoredLinear | StoredAbsorbed | StoredNeighbours | StoredSeries | StoredSharedTerms


def pack_estimator(estimator: Estimator) -> StoredEstimator:
    match estimator:
        case Series():
            return pack_series(estimator)
        case Grouped(members=members):
            return copied(
                estimator,
                StoredGrouped,
                family=_pack_family(estimator),
                members=[],
                member_groups=list(members),
                member_models=list(members.values()),
                conformals=list(estimator.conformals.items()),
                spreads=list(estimator.spreads.items()),
            )
        case AbsorbedLinear(effects=effects):
            parts = zip_longest(estimator.columns, effects.values, effects.marks, estimator.anchors)
            columns = [StoredAbsorbedColumn(c.place, values, c.numbers, *others) for c, values, *others in parts]
            return StoredAbsorbed(_pack_linear(estimator), columns)
        case Linear():
            return _pack_linear(estimator)
        case NearestNeighbours(neighbours):
            return copied(neighbours, StoredNeighbours)
        case SharedTerms(coefficients):
            return StoredSharedTerms(coefficients)
    raise TypeError(type(estimator))


def unpack_estimator(stored: StoredEstimator) -> Estimator:
    match stored:
        case StoredSeries():
            return unpack_series(stored)
        case StoredGrouped():
            return copied(
                stored,
                Grouped,
                family=stored.family and family_named(*stored.family),
                members=dict(stored.members or zip(stored.member_groups, stored.member_models, strict=True)),
                conformals=dict(stored.conformals),
                spreads=dict(stored.spreads),
            )
        case StoredAbsorbed(linear, columns):
            marks = tuple(c.marks for c in columns if c.marks is not None)
            return AbsorbedLinear(
                **vars(unpack_estimator(linear)),
                effects=Effects(tuple(c.effects for c in columns), marks),
                columns=tuple(AbsorbedColumn(c.place, c.numbers) for c in columns),
                anchors=tuple(c.anchors for c in columns if c.anchors is not None),
            )
        case StoredLinear():
            return copied(stored, Linear, family=family_named(*stored.family) if stored.family else None)
        case StoredNeighbours():
            return NearestNeighbours(copied(stored, Neighbours))
        case StoredSharedTerms(coefficients):
            return SharedTerms(coefficients)


def _pack_linear(linear: Linear) -> StoredLinear:
    return copied(linear, StoredLinear, family=_pack_family(linear))


def _pack_family(estimator: Estimator) -> tuple[str, float | None] | None:
    return (family.name, family.parameter) if (family := estimator.family) else None
