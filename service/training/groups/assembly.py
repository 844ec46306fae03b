"""Turns the groups' fits into one model, with a report that pools them."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from service.errors import Notice, quoted
from service.features.encoder import Encoder
from service.features.schema import Feature
from service.features.spec import ModelSpec
from service.model.fitted import FittedModel, UpdateState
from service.model.groups.estimator import Grouped
from service.model.groups.results import CoefficientTable, Groups
from service.model.report import Metrics, ModelMetrics, Report
from service.numerics.arrays import Array
from service.training.fit_warnings import about_skipped
from service.training.groups.keys import Grouping
from service.training.groups.members import Members
from service.training.groups.state import GroupFits
from service.training.groups.summary import with_groups
from service.training.resolve import Plan
from service.training.scores import finite
from service.training.selection import Selection, Skipped

_SUMMED = ("rss", "df_residual", "deviance", "null_deviance")
_AVERAGED = ("mse", "mae", "accuracy", "log_loss")


def assemble(
    plan: Plan,
    spec: ModelSpec,
    grouping: Grouping,
    fits: GroupFits,
    members: Members,
    selection: Selection,
    skipped: Skipped,
    fingerprint: Array,
) -> FittedModel:
    """`spec` is the one that the groups share."""
    sums, keys = fits.stack.sums, grouping.keys
    *features, target = (_learned(fits, at, f) for at, f in enumerate((*plan.schema.features, plan.schema.target)))
    schema = replace(plan.schema, features=(*features, *grouping.features), target=target)
    table = CoefficientTable.joined([*fits.tables, CoefficientTable.of({})])
    groups = Groups(grouping.features, keys, fits.failures, table, {"train": fits.metrics})
    estimator = Grouped(
        keys,
        plan.spec.effects,
        fits.stack,
        fits.stacked,
        fits.members,
        fits.ranges,
        fits.fills,
        np.where(sums.count > 0, sums.weight / sums.count, 1.0),
        tuple(sorted(fits.intervals)),
    )
    options = asdict(plan.options)
    report = Report(
        solver=plan.solver.name,
        task="classification" if target.levels else "regression",
        target=target.name,
        features=plan.schema.names,
        classes=list(target.levels) or None,
        options=options | {"standard_errors": "classical"} if fits.stacked.any() else options,
        coefficients=[],
        metrics=ModelMetrics(train=_pooled(fits, spec.intercept)),
        fitted_on="all_rows",
        rows_dropped=skipped.missing,
        warnings=[*about_skipped(selection, skipped, grouping.gappy), *_about_groups(groups, fits, members)],
    )
    model = FittedModel(
        report,
        Encoder(schema, spec),
        estimator,
        mean_weight=float(sums.weight.sum() / sums.count.sum()) if schema.weights else None,
        request=plan.request.model_dump(),
        update_state=UpdateState(fingerprints=fingerprint[None]) if plan.solver.update else None,
    )
    return with_groups(model, groups)


def _learned(fits: GroupFits, at: int, feature: Feature) -> Feature:
    """Over all groups. A row is held to its own group's range and gets its own group's fill."""
    low, high = np.fmin.reduce(fits.ranges[0, at]), np.fmax.reduce(fits.ranges[1, at])
    ends = (None, None) if np.isnan(low + high) else (float(low), float(high))
    fill = fits.fills.item(at, min(fits.members, default=0)) if at < len(fits.fills) else None
    return feature._replace(minimum=ends[0], maximum=ends[1], fill=fill)


def _pooled(fits: GroupFits, centred: bool) -> Metrics | None:
    """Of all rows, each under its own group's fit. R² is about the mean of them all."""
    fitted = np.flatnonzero(fits.stack.sums.weight > 0)
    if not len(fitted):
        return None
    sums, metrics = fits.stack.sums, {name: values[fitted] for name, values in fits.metrics.items()}
    weights, means = sums.weight[fitted], sums.means[-1, fitted]
    figures = {name: metrics[name].sum() for name in _SUMMED if name in metrics}
    figures |= {name: np.average(metrics[name], weights=weights) for name in _AVERAGED if name in metrics}
    train = Metrics(rows=int(metrics["rows"].sum()))
    if "rss" in figures:
        total = sums.products[-1].sum() + weights @ (means - centred * np.average(means, weights=weights)) ** 2
        figures |= {"rmse": np.sqrt(figures["mse"]), "r2": 1 - figures["rss"] / total}
        train.r2_kind = "centred" if centred else "uncentred"
    return train.model_copy(update={name: finite(value) for name, value in figures.items()})


def _about_groups(groups: Groups, fits: GroupFits, members: Members) -> Iterator[Notice]:
    """A warning that groups would get alone comes once, with how many have it and the first of them."""
    table, nothing = groups.coefficients, np.full(len(groups), np.nan)
    constant = np.flatnonzero(np.isnan(table.figures[0]) & fits.stacked[table.groups])
    if len(constant):
        name, having = quoted(table.names[table.terms[constant[0]]][0]), np.unique(table.groups[constant])
        message = f"{name} has no estimate: it is constant in the training rows."
        members.warn("constant_term", len(having), int(having[0]), message)
    rules = (
        (
            "no_residual_freedom",
            fits.metrics.get("df_residual", nothing) == 0,
            "There are no more rows than terms, so the fit says nothing of its own accuracy.",
        ),
        ("constant_target", np.isnan(fits.metrics.get("r2", nothing)), "The target is constant: R² is undefined."),
    )
    for code, applies, message in rules:
        if len(having := np.flatnonzero(applies & fits.stacked)):
            members.warn(code, len(having), int(having[0]), message)
    for code, (count, first, message) in members.warnings.items():
        which = "In the group" if count == 1 else f"In {count:,} groups, such as that"
        yield Notice(code, f"{which} where {groups.describe(first)}: {message}")
