"""Format 2, the current one. A new field needs a default; any other change needs a new format."""

from dataclasses import replace
from typing import Any

from msgspec import Struct

from service.model.fitted import FittedModel, UpdateState
from service.model.linear import Linear
from service.model.report import Report
from service.model.storage.arrays import StoredArray, pack, unpack
from service.model.storage.encoder import StoredEncoder, pack_encoder, unpack_encoder
from service.model.storage.estimators import StoredEstimator, pack_estimator, unpack_estimator
from service.model.storage.factors import StoredFactors, restore_factors, shed_factors
from service.model.storage.groups import StoredGroups, pack_groups, unpack_groups
from service.numerics.inference import Conformal
from service.numerics.solvers.base import History, PenaltyPath
from service.numerics.summary import Summary


class StoredConformal(Struct):
    count: int
    ranks: StoredArray
    sizes: StoredArray


class StoredSummary(Struct):
    count: float
    gram: StoredArray
    factor: StoredArray | None = None


class StoredUpdateState(Struct, omit_defaults=True):
    summary: StoredSummary | None = None
    log_weights: float | None = None
    state: dict[str, StoredArray] = {}
    fingerprints: StoredArray | None = None
    trapezoid: StoredArray | None = None


class StoredHistory(Struct):
    iterations: StoredArray
    loss: StoredArray
    coefficients: StoredArray | None = None


class StoredPath(Struct):
    alphas: StoredArray
    coefficients: StoredArray
    errors: StoredArray | None = None


class StoredModel(Struct, omit_defaults=True):
    report: dict[str, Any]
    """As the API gives it."""
    encoder: StoredEncoder
    estimator: StoredEstimator
    conformal: StoredConformal | None = None
    mean_weight: float | None = None
    fill_spreads: StoredArray | None = None
    request: dict[str, Any] | None = None
    split_columns: tuple[str, ...] = ()
    updates: int = 0
    update_state: StoredUpdateState | None = None
    factors: StoredFactors | None = None
    """In place of the summary's factor and the estimator's root."""
    history: StoredHistory | None = None
    path: StoredPath | None = None
    groups: StoredGroups | None = None


def pack_model(model: FittedModel) -> StoredModel:
    estimator, state, conformal, history, path = (
        model.estimator,
        model.update_state,
        model.conformal,
        model.history,
        model.path,
    )
    summary, factors = state.summary if state else None, None
    if isinstance(estimator, Linear) and summary and (shed := shed_factors(summary, estimator.root, estimator.sigma)):
        summary, factors = Summary(summary.count, shed[0]), shed[1]
        estimator = replace(estimator, root=None) if factors.sigma else estimator
    listed = {"coefficients": model.report.coefficients}  # msgspec writes these as they are.
    return StoredModel(
        report=model.report.model_copy(update={"coefficients": []}).model_dump() | listed,
        encoder=pack_encoder(model.encoder),
        estimator=pack_estimator(estimator),
        conformal=StoredConformal(conformal.count, pack(conformal.ranks), pack(conformal.sizes)) if conformal else None,
        mean_weight=model.mean_weight,
        fill_spreads=pack(model.fill_spreads),
        request=model.request,
        split_columns=model.split_columns,
        updates=model.updates,
        update_state=StoredUpdateState(
            StoredSummary(summary.count, pack(summary.gram), pack(summary.factor)) if summary else None,
            state.log_weights,
            {name: pack(array) for name, array in state.state.items()},
            pack(state.fingerprints),
            pack(state.trapezoid),
        )
        if state
        else None,
        factors=factors,
        groups=None if model.groups is None else pack_groups(model.groups),
        history=StoredHistory(pack(history.iterations), pack(history.loss), pack(history.coefficients))
        if history
        else None,
        path=StoredPath(pack(path.alphas), pack(path.coefficients), pack(path.errors)) if path else None,
    )


def unpack_model(stored: StoredModel) -> FittedModel:
    encoder, estimator = unpack_encoder(stored.encoder), unpack_estimator(stored.estimator)
    state, conformal, history, path = stored.update_state, stored.conformal, stored.history, stored.path
    sums = state.summary if state else None
    summary = Summary(sums.count, unpack(sums.gram), unpack(sums.factor)) if sums else None
    if stored.factors and summary and isinstance(estimator, Linear):
        factor, root = restore_factors(summary.gram, stored.factors)
        summary = replace(summary, factor=factor)
        estimator = estimator if root is None else replace(estimator, root=root)
    return FittedModel(
        report=Report.model_validate(stored.report),
        encoder=encoder,
        groups=unpack_groups(stored.groups, encoder.schema) if stored.groups else None,
        estimator=estimator,
        conformal=Conformal(conformal.count, unpack(conformal.ranks), unpack(conformal.sizes)) if conformal else None,
        mean_weight=stored.mean_weight,
        fill_spreads=unpack(stored.fill_spreads),
        request=stored.request,
        split_columns=stored.split_columns,
        updates=stored.updates,
        update_state=UpdateState(
            summary,
            state.log_weights,
            {name: unpack(array) for name, array in state.state.items()},
            unpack(state.fingerprints),
            unpack(state.trapezoid),
        )
        if state
        else None,
        history=History(unpack(history.iterations), unpack(history.loss), unpack(history.coefficients))
        if history
        else None,
        path=PenaltyPath(unpack(path.alphas), unpack(path.coefficients), unpack(path.errors)) if path else None,
    )
