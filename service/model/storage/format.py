"""Formats 2 and 3, of which the later only adds. A new field needs a default; any other change needs a new format.

The small dataclasses that are named here are stored under their fields' own names, so those are frozen too.
"""

from dataclasses import replace
from typing import Any

from msgspec import Struct

from service.copying import copied
from service.errors import Notice
from service.features.row_rule import NO_RULE, RowRule
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel, LastDate, UpdateState
from service.model.groups import ONE_GROUP, GroupKeys, Groups
from service.model.report import Report
from service.model.results import CoefficientTable, GroupWarning, Results
from service.model.smearing import Smearing
from service.model.storage.arrays import Index
from service.model.storage.encoder import StoredEncoder, pack_encoder, unpack_encoder
from service.model.storage.estimators import StoredEstimator, pack_estimator, unpack_estimator
from service.model.storage.factors import StoredFactors, restore_factors, shed_factors
from service.numerics.arrays import Array
from service.numerics.inference import Conformal
from service.numerics.solvers.base import History, PenaltyPath
from service.numerics.summary import Summary


class StoredGroups(Struct, omit_defaults=True):
    keys: Array
    failures: list[tuple[Index, str, str]]
    names: tuple[tuple[str, str | None], ...]
    groups: Array
    terms: Array
    figures: Array
    metrics: dict[str, dict[str, Array]]
    warnings: list[GroupWarning] = []


class StoredModel(Struct, omit_defaults=True):
    report: dict[str, Any]
    """As the API gives it."""
    encoder: StoredEncoder
    estimator: StoredEstimator
    conformal: Conformal | None = None
    mean_weight: float | None = None
    fill_spreads: Array | None = None
    smearing: Smearing | None = None
    request: dict[str, Any] | None = None
    row_rule: RowRule = NO_RULE
    split_columns: tuple[str, ...] = ()
    last_date: LastDate | None = None
    updates: int = 0
    update_state: UpdateState | None = None
    factors: StoredFactors | None = None
    """In place of the summary's factor and the estimator's root."""
    history: History | None = None
    path: PenaltyPath | None = None
    groups: StoredGroups | None = None
    """None for the one group of a model without keys."""


def pack_model(model: FittedModel) -> StoredModel:
    estimator, state, factors = model.estimator, model.update_state, None
    summary = state.summary if state else None
    if isinstance(estimator, Linear) and summary and (shed := shed_factors(summary, estimator.root, estimator.sigma)):
        state, factors = state and replace(state, summary=Summary(summary.count, shed[0])), shed[1]
        estimator = replace(estimator, root=None) if factors.sigma else estimator
    listed = {"coefficients": model.report.coefficients}  # msgspec writes these as they are.
    return copied(
        model,
        StoredModel,
        report=model.report.model_copy(update={"coefficients": []}).model_dump() | listed,
        encoder=pack_encoder(model.encoder),
        estimator=pack_estimator(estimator),
        update_state=state,
        factors=factors,
        groups=_pack_groups(model.groups, model.by_group) if model.by_group else None,
    )


def unpack_model(stored: StoredModel) -> FittedModel:
    encoder, estimator, state = unpack_encoder(stored.encoder), unpack_estimator(stored.estimator), stored.update_state
    if stored.factors and state and state.summary and isinstance(estimator, Linear):
        factor, root = restore_factors(state.summary.gram, stored.factors)
        state = replace(state, summary=replace(state.summary, factor=factor))
        estimator = estimator if root is None else replace(estimator, root=root)
    groups, results = ONE_GROUP, None
    if (found := stored.groups) is not None:
        failures = {group: Notice(code, message) for group, code, message in found.failures}
        groups = Groups(encoder.schema.keys, GroupKeys(found.keys), failures)
        results = Results(copied(found, CoefficientTable), found.metrics, found.warnings)
    parts = {"encoder": encoder, "estimator": estimator, "update_state": state, "groups": groups, "by_group": results}
    return copied(stored, FittedModel, report=Report.model_validate(stored.report), **parts)


def _pack_groups(groups: Groups, results: Results) -> StoredGroups:
    failures = [(group, notice.code, notice.message) for group, notice in groups.failures.items()]
    parts = {"keys": groups.keys.values, "failures": failures, "metrics": results.metrics, "warnings": results.warnings}
    return copied(results.coefficients, StoredGroups, **parts)
