"""Sums up a model's groups for its report, which stays small however many they are."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid, Notice
from service.model.fitted import FittedModel
from service.model.groups.results import CoefficientTable, Groups
from service.model.report import GroupFailure, GroupsSummary, TermSummary

_LISTED_FAILURES = 20
_LISTED_TERMS = 100


def with_groups(model: FittedModel, groups: Groups) -> FittedModel:
    """Refuses a model in which no group was fitted, as the first of them would be refused alone."""
    failed = sorted(groups.failures)
    if failed:
        first = groups.failures[failed[0]]
        reason = f"Where {groups.describe(failed[0])}: {first.message}"
        if len(failed) == len(groups):
            raise Invalid(first.code, f"No group could be fitted. {reason}")
        message = f"{len(failed):,} of {len(groups):,} groups could not be fitted. {reason}"
        model.report.warnings.append(Notice("groups_failed", message))
    model.report.groups = GroupsSummary(
        by=[feature.name for feature in groups.features],
        count=len(groups),
        fitted=len(groups) - len(failed),
        failed=len(failed),
        failures=[
            GroupFailure(group=groups.show(at), code=groups.failures[at].code, reason=groups.failures[at].message)
            for at in failed[:_LISTED_FAILURES]
        ],
        terms=_terms(groups.coefficients),
    )
    return replace(model, groups=groups)


def _terms(table: CoefficientTable) -> list[TermSummary]:
    summaries, estimated = [], np.isfinite(table.figures[0])
    for at in np.flatnonzero(np.bincount(table.terms[estimated]))[:_LISTED_TERMS]:
        estimates = np.sort(table.figures[0][estimated & (table.terms == at)])
        ranks = np.linspace(0, len(estimates) - 1, 5)
        names = ("minimum", "lower_quartile", "median", "upper_quartile", "maximum")
        figures = dict(zip(names, np.interp(ranks, np.arange(len(estimates)), estimates).tolist(), strict=True))
        term, label = table.names[at]
        summaries.append(TermSummary(term=term, label=label, groups=len(estimates), **figures))
    return summaries
