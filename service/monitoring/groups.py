"""Each new row is judged by the spread of its own group or series."""

import math
from dataclasses import fields
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from service.evaluation.scores import Scores
from service.model.estimators.series.estimator import Series
from service.model.fitted import FittedModel
from service.model.groups import Groups
from service.monitoring.expectation import optimism, residual_freedom
from service.monitoring.figures import Sums
from service.monitoring.monitor import MOST_GROUPS, DriftMonitor, GroupScore, GroupSpreads, surprise
from service.numerics.arrays import Array

# A spread from fewer degrees of freedom is not kept, as the group's next rows will give a better one.
_SETTLED_FREEDOM = 10


class GroupVerdicts(NamedTuple):
    """What a table of new rows shows of each group."""

    spreads: Array
    """What each group's losses are to be divided by; NaN where its fit cannot say."""
    worst: list[GroupScore]
    first_seen: GroupSpreads


def sums_of(scores: Scores, group: int) -> Sums:
    """One group's scores, as they are stored."""
    own: dict[str, Any] = {name: values[..., group].min().item() for name, values in scores.sums.items()}
    # A record keeps one count of rows, so those without an interval count as the others do on average.
    own["covered"] = own["covered"] / own["bounded"] * own["rows"] if own.get("bounded") else math.nan
    return Sums(round(own["rows"]), *(own.get(each.name, math.nan) for each in fields(Sums)[1:]))


def score_groups(model: FittedModel, monitor: DriftMonitor, scores: Scores) -> GroupVerdicts:
    groups, touched = model.groups, np.flatnonzero(scores.sums["rows"][: len(model.groups)])
    spreads, first_seen, names = np.ones(len(groups)), GroupSpreads(), _names(groups, touched)
    if monitor.by_group_spread:
        spreads, settled, scales = _spreads(model, monitor.mean_weight)
        kept = monitor.group_spreads.find(on_scale := names ^ scales[touched])
        fresh = np.isnan(kept) & settled[touched]
        first_seen = GroupSpreads(on_scale[fresh], spreads[touched[fresh]])
        spreads[touched] = np.where(np.isnan(kept), spreads[touched], kept)
    if groups.takes_new:  # Nothing is known of the new groups' spreads.
        spreads = np.append(spreads, np.nan)
    if not groups.features:
        return GroupVerdicts(spreads, [], first_seen)
    rows = scores.sums["rows"][touched]
    losses = scores.sums["loss"][touched] / rows / spreads[touched]
    usual = max(monitor.loss_test.baseline.mean, 1e-300) if monitor.loss_test.baseline else 1.0
    # Those that are being watched are reported too, or a group could never recover.
    ranks = np.where(np.isin(names, [group.name for group in monitor.groups]), np.inf, surprise(losses / usual, rows))
    worst = [
        GroupScore(int(names[at]), groups.show(touched[at]), sums_of(scores, touched[at]), float(losses[at]))
        for at in (-ranks).argsort()[: 2 * MOST_GROUPS]
        if not np.isnan(losses[at])
    ]
    return GroupVerdicts(spreads, worst, first_seen)


def interleaved(groups: Array) -> Array:
    """An order in which all groups advance together, each in its own order, however the table was sorted."""
    order, counts = groups.argsort(stable=True), np.bincount(groups)
    ranks = np.empty(len(groups))
    ranks[order] = np.arange(len(groups)) - (counts.cumsum() - counts)[groups[order]]
    return ((ranks + 0.5) / counts[groups]).argsort(stable=True)


def _spreads(model: FittedModel, mean_weight: float) -> tuple[Array, Array, Array]:
    """Each group's spread for a new row of mean weight, whether that is sure enough to keep, and its scale."""
    if isinstance(model.estimator, Series):
        spreads, scales = model.estimator.recurrence.spreads()
        return np.where(spreads > 0, spreads, np.nan), spreads > 0, scales
    train, freedom = model.results.metrics["train"], residual_freedom(model)
    if shared := model.estimator.shared_noise():
        noise, doubt = shared[0] / mean_weight, shared[1][:-1]
        return np.sqrt(noise + doubt), doubt * _SETTLED_FREEDOM < noise, np.zeros(len(doubt), int)
    is_pearson = "dispersion" in train
    with np.errstate(all="ignore"):
        spreads = np.sqrt(
            train["dispersion"] * freedom / train["rows"] if is_pearson else train["mse"] * model.extent.mean_weights
        )
        # The last factor is the mean of σ over its estimate.
        spreads *= optimism(train["rows"], freedom) * (1 + 0.75 / (freedom - 1)) / math.sqrt(mean_weight)
    sound = (freedom >= 2) & (spreads > 0)
    return (
        np.where(sound, spreads, np.nan),
        sound & (freedom >= _SETTLED_FREEDOM),
        np.full(len(spreads), 2 * is_pearson),
    )


def _names(groups: Groups, some: Array) -> Array:
    """Numbers that stay with a group while new groups change its position."""
    if not (columns := groups.key_columns(some).values()):
        return np.ones(1, np.int64)
    keys = ([float(value) if isinstance(value, int) else value for value in key] for key in zip(*columns, strict=True))
    return np.frombuffer(b"".join(blake2b(ascii(key).encode(), digest_size=8).digest() for key in keys), "<i8")
