"""Format 1, which release 0.1.0 stored and exported, and its way to the current one."""

from typing import Any

from msgspec import Struct

from service.features.spec import shorthand_effects
from service.model.fitted import UpdateState
from service.model.storage.arrays import Number, unpack_number
from service.model.storage.encoder import StoredEncoder, StoredFeature, StoredVariable, unpack_feature
from service.model.storage.estimators import StoredLinear, StoredNeighbours
from service.model.storage.format import StoredModel
from service.numerics.inference import Conformal
from service.numerics.solvers.base import History, PenaltyPath

# With more, the pairs alone are past any limit on terms that could have been set.
_MOST_CROSSED_FEATURES = 3_000


class _Feature(StoredFeature):
    centre: Number = 0.0

    def variable(self) -> StoredVariable:
        centre = self.centre if self.type == "complex" else unpack_number(self.centre).real
        return StoredVariable(self.name, centre, categorical=self.type == "category")


class _Encoder(Struct):
    features: list[_Feature]
    intercept: bool
    degree: int
    interactions: bool
    centred_products: bool


class Model(Struct):
    report: dict[str, Any]
    encoder: _Encoder
    target: _Feature
    linear: StoredLinear | None = None
    neighbours: StoredNeighbours | None = None
    conformal: Conformal | None = None
    request: dict[str, Any] | None = None
    updates: int = 0
    memory: UpdateState | None = None
    history: History | None = None
    path: PenaltyPath | None = None


def upgrade(model: Model) -> StoredModel:
    old, estimator = model.encoder, model.linear or model.neighbours
    if estimator is None or (old.interactions and len(old.features) > _MOST_CROSSED_FEATURES):
        raise ValueError("the estimator")
    features = [unpack_feature(feature, []) for feature in old.features]
    weights = (model.request or {}).get("weights")
    summary = model.memory.summary if model.memory and weights and not model.conformal else None
    encoder = StoredEncoder(
        features=list(old.features),
        target=model.target,
        weights=StoredFeature(str(weights), "number") if weights else None,
        spellings=[],
        variables=[feature.variable() for feature in old.features],
        effects=[list(effect) for effect in shorthand_effects(features, old.intercept, old.degree, old.interactions)],
        response=model.target.variable(),
        intercept=old.intercept,
        centred_products=old.centred_products,
    )
    return StoredModel(
        report=model.report,
        encoder=encoder,
        estimator=estimator,
        conformal=model.conformal,
        mean_weight=float(summary.gram[0, 0].real) / summary.count if summary else None,
        request=model.request,
        updates=model.updates,
        update_state=model.memory,
        history=model.history,
        path=model.path,
    )
