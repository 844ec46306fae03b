"""Each kind of estimator as it is stored."""

from msgspec import Struct

from service.model.estimator import Estimator
from service.model.linear import Linear
from service.model.neighbours import NearestNeighbours
from service.model.storage.arrays import StoredArray, pack, unpack
from service.model.support import Support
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


class StoredNeighbours(Struct, tag="neighbours"):
    points: StoredArray
    scale: StoredArray
    targets: StoredArray
    weights: StoredArray | None
    k: int
    classes: int


StoredEstimator = StoredLinear | StoredNeighbours


def pack_estimator(estimator: Estimator) -> StoredEstimator:
    match estimator:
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
