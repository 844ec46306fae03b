"""Makes a model of a fit. This is the one place where a report is written, whatever the method."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from service.copying import copied
from service.errors import Invalid, Notice
from service.evaluation.compare import comparison
from service.evaluation.scores import r2_is_centred
from service.model.fitted import FittedModel
from service.model.groups import Groups
from service.model.report import GroupFailure, GroupsSummary, LossHistory, ModelMetrics, Report, TermSummary
from service.model.results import GroupWarning, measured
from service.numerics.distinct import distinct
from service.training.methods.base import Fit

_LISTED_FAILURES = 20
_LISTED_TERMS = 100


def assemble(fit: Fit, request: dict[str, Any] | None = None, formula: str | None = None, **origin: Any) -> FittedModel:
    """The model, with its `request` and what else `FittedModel` says of its `origin`."""
    schema, groups, results, held_out = fit.encoder.schema, fit.groups, fit.results, fit.held_out
    classes, centred = schema.target.levels, r2_is_centred(fit.encoder)
    metrics, remarks, compared = ModelMetrics(train=fit.train), [], None
    if held_out and held_out.scores:
        classes = held_out.classes
        ungrouped = held_out.ungrouped and held_out.ungrouped.theirs.metrics(classes, centred)
        test = held_out.scores.metrics(classes, centred)
        metrics = ModelMetrics(train=fit.train, test=test, horizon=fit.horizon, ungrouped=ungrouped)
        results = replace(results, metrics=results.metrics | {"test": measured(held_out.scores.columns(centred))})
        remarks, compared = list(held_out.notices()), held_out.live and comparison(held_out.live, held_out.loss)
    failures = _about_failures(groups)
    # A report lists the figures of one group, and sums up those of many.
    own: dict[str, Any]
    by_group = None
    if schema.keys:
        own = {"coefficients": [], "groups": _summary(fit)}
        by_group, warnings = results, list(_once_for_each_code(results.warnings, groups))
    else:
        entries = results.coefficients.entries()
        imputed = {f.name: f.show(f.fill) for f in schema.features if f.fill is not None and not f.keeps_gaps}
        own = {"coefficients": entries, "imputed": imputed, "equation": fit.estimator.equation(0, entries)}
        warnings = [Notice(warning.code, warning.message) for warning in results.warnings]
    history = fit.history
    report = Report(
        solver=fit.solver,
        task="classification" if classes else "regression",
        target=schema.target.name,
        formula=formula,
        where=fit.row_rule.where,
        time=fit.time,
        features=[feature.name for feature in schema.inputs],
        absorbed=fit.absorbed,
        smooths=list(fit.smooths),
        importance=list(fit.importance),
        classes=list(schema.target.levels) or None,
        options=fit.options,
        metrics=metrics,
        fitted_on=fit.fitted_on,
        rows_dropped=fit.rows_dropped,
        rows_excluded=fit.rows_excluded,
        dropped_features=list(fit.dropped_features),
        iterations=fit.iterations,
        loss_history=history and LossHistory(iterations=history.iterations.tolist(), loss=history.loss.tolist()),
        comparison=compared,
        warnings=[*fit.notices, *warnings, *failures, *remarks],
        **own,
    )
    return copied(fit, FittedModel, report=report, request=request, by_group=by_group, **origin)


def _about_failures(groups: Groups) -> list[Notice]:
    """The warning that some groups have no fit. If none has, the model is refused as the first would be alone."""
    if not groups.failures:
        return []
    group, first = min(groups.failures.items())
    reason = f"Where {groups.describe(group)}: {first.message}"
    if len(groups.failures) == len(groups):
        raise Invalid(first.code, f"No group could be fitted. {reason}")
    return [
        Notice("groups_failed", f"{len(groups.failures):,} of {len(groups):,} groups could not be fitted. {reason}")
    ]


def _once_for_each_code(warnings: Iterable[GroupWarning], groups: Groups) -> Iterator[Notice]:
    """Each kind of warning, with how many groups have it, in the words that the first of them gets."""
    by_code = defaultdict[str, list[GroupWarning]](list)
    for warning in warnings:
        by_code[warning.code].append(warning)
    for code, alike in by_code.items():
        first, count = min(alike, key=lambda w: w.groups[0]), len(distinct(np.concatenate([w.groups for w in alike])))
        yield Notice(code, groups.about(int(first.groups[0]), first.message, count))


def _summary(fit: Fit) -> GroupsSummary:
    groups, table = fit.groups, fit.results.coefficients
    failures = [
        GroupFailure(group=groups.show(at), code=groups.failures[at].code, reason=groups.failures[at].message)
        for at in sorted(groups.failures)[:_LISTED_FAILURES]
    ]
    terms, estimated = [], np.isfinite(table.figures[0])
    for at in np.flatnonzero(np.bincount(table.terms[estimated]))[:_LISTED_TERMS]:
        estimates = np.sort(table.figures[0][estimated & (table.terms == at)])
        ranks = np.linspace(0, len(estimates) - 1, 5)
        names = ("minimum", "lower_quartile", "median", "upper_quartile", "maximum")
        figures = dict(zip(names, np.interp(ranks, np.arange(len(estimates)), estimates).tolist(), strict=True))
        term, label = table.names[at]
        terms.append(TermSummary(term=term, label=label, groups=len(estimates), **figures))
    count, failed, by = len(groups), len(groups.failures), [feature.name for feature in groups.features]
    return GroupsSummary(
        by=by,
        count=count,
        fitted=count - failed,
        failed=failed,
        failures=failures,
        terms=terms,
        common=fit.common,
        correlations=fit.correlations,
    )
