"""Learns the encoder from the training rows, and sets the solver its problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from service.errors import Invalid, quoted
from service.features.encoder import Encoder
from service.features.feature import Feature
from service.model.report import DroppedFeature
from service.numerics.problem import Problem
from service.numerics.summary import cross_products
from service.tabular.table import Table
from service.training.column_stats import survey
from service.training.passes import Passes
from service.training.plan import Plan, check_size
from service.training.request import FitRequest
from service.training.rows import EncodedRows
from service.training.selection import Filter, Selection, Skipped

# A weight times the square of a term, summed over the rows, must stay inside float64's 1e±308.
_MOST_DECADES = 95
_MOST_CLASSES = 100


@dataclass(frozen=True)
class Prepared:
    data: EncodedRows
    rows: int
    skipped: Skipped
    wide: bool = False
    dropped: Sequence[DroppedFeature] = ()

    @property
    def target(self) -> Feature:
        return self.data.selection.target.feature

    def problem(self, standardize: bool) -> Problem:
        encoder = self.data.encoder
        offsets = [encoder.shifts(term)[0] if len(term) == 1 else encoder.offset(term) for term in encoder.terms]
        return Problem(
            self.data,
            self.rows,
            encoder.names,
            self.target.name,
            encoder.intercept,
            standardize,
            np.array([*offsets, self.target.centre], encoder.dtype),
            [encoder.linear_terms(term) for term in encoder.terms],
            self.wide,
            len(self.target.levels),
        )


def select(plan: Plan, table: Table, features: Sequence[Feature], target: Feature) -> Selection:
    return Selection.of(table.info, features, target, plan.request.weights, plan.request.missing)


def prepare(plan: Plan, table: Table, passes: Passes, filters: Sequence[Filter]) -> Prepared:
    prepared = _learn(plan, table, passes, filters)
    if plan.request.max_correlation is None:
        return prepared
    dropped = _correlated(plan, prepared.data, plan.request.max_correlation)
    if not dropped:
        return prepared
    names = {entry.feature for entry in dropped}
    fewer = replace(plan, features=tuple(feature for feature in plan.features if feature.name not in names))
    return replace(_learn(fewer, table, passes, filters), dropped=dropped)


def _learn(plan: Plan, table: Table, passes: Passes, filters: Sequence[Filter]) -> Prepared:
    request = plan.request
    found = survey(select(plan, table, plan.features, plan.target).where(*filters), table, passes)
    impute = request.missing == "impute"
    features = tuple(found.learned(index, feature, impute) for index, feature in enumerate(plan.features))
    target = found.learned(len(features), plan.target)
    check_magnitudes(request, features, target, found.heaviest)
    if target.type == "category":
        _check_classes(target)
    elif not request.intercept:
        target = replace(target, centre=0.0)
    elif plan.solver.robust:
        target = replace(target, centre=float(np.clip(0, target.minimum, target.maximum)))
    wide = check_size(plan, features)
    any_basis = plan.solver.any_basis(plan.options)
    encoder = Encoder(features, request.intercept, request.degree, request.interactions, any_basis, plan.is_complex)
    selection = select(plan, table, features, target).where(*filters)
    return Prepared(EncodedRows(table, passes, selection, encoder), found.rows, found.skipped, wide)


def check_magnitudes(request: FitRequest, features: Sequence[Feature], target: Feature, heaviest: float) -> None:
    for feature in features:
        _check_magnitude(feature, max(request.degree, 1 + request.interactions))
    _check_magnitude(target, 1)
    _check_magnitude(Feature(request.weights or "", "number", maximum=heaviest), 1)


def _check_magnitude(feature: Feature, power: int) -> None:
    size = max(abs(feature.minimum or 0), abs(feature.maximum or 0), abs(feature.centre))
    if size and not abs(np.log10(size)) * power <= _MOST_DECADES:
        raised = f", and the model raises them to the power {power}" if power > 1 else ""
        raise Invalid(
            "out_of_range",
            f"The values of {quoted(feature.name)} reach {size:.3g}{raised}: too far from 1 to compute with. "
            "Change their units.",
        )


def _check_classes(target: Feature) -> None:
    if not 2 <= len(target.levels) <= _MOST_CLASSES:
        raise Invalid(
            "wrong_class_count",
            f"A classifier takes 2 to {_MOST_CLASSES} classes, and the target {quoted(target.name)} "
            f"has {len(target.levels):,} in the training rows.",
        )


def _correlated(plan: Plan, data: EncodedRows, limit: float) -> list[DroppedFeature]:
    """In order, each numeric feature that is too close to one already kept."""
    encoder = Encoder(data.encoder.features, is_complex=plan.is_complex)
    if len(encoder.terms) > plan.limits.max_summary_terms:
        raise Invalid(
            "too_many_terms",
            f"`max_correlation` takes at most {plan.limits.max_summary_terms:,} terms (FITLINE_MAX_SUMMARY_TERMS).",
        )
    correlations = replace(data, encoder=encoder).reduce(cross_products).correlations()
    strengths = np.nan_to_num(np.abs(correlations))
    kept: list[int] = []
    dropped = []
    for term in range(1, len(encoder.terms)):
        if encoder.terms[term][0].level is not None:
            continue
        nearest = kept[strengths[term, kept].argmax()] if kept else None
        if nearest is None or strengths[term, nearest] <= limit:
            kept.append(term)
            continue
        value = (strengths if plan.is_complex else correlations)[term, nearest].clip(-1, 1)
        dropped.append(DroppedFeature(feature=encoder.names[term], beside=encoder.names[nearest], correlation=value))
    return dropped
