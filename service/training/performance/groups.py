"""Each new row is judged by the spread of its own group or series."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from service.model.fitted import FittedModel
from service.model.groups.estimator import Grouped
from service.model.groups.results import Groups
from service.model.performance.figures import Sums
from service.model.performance.watch import MOST_GROUPS, GroupScore, GroupSpreads, Watch, surprise
from service.numerics.arrays import Array
from service.training.performance.expectation import group_freedom, optimism
from service.training.performance.series import series_spreads

# A spread from fewer degrees of freedom is not kept, as the group's next rows will give a better one.
_SETTLED_FREEDOM = 10


class ByGroup(NamedTuple):
    spreads: Array
    """What each group's losses are to be divided by; NaN where its fit cannot say."""
    worst: list[GroupScore]
    first_seen: GroupSpreads


def score_groups(model: FittedModel, watch: Watch, totals: Array) -> ByGroup:
    """`totals` are a `Tally`'s."""
    groups = model.groups
    touched, spreads, first_seen = np.flatnonzero(totals[0]), np.ones(totals.shape[1]), GroupSpreads()
    names = _names(groups, touched) if groups else np.ones(1, np.int64)
    if watch.by_group_spread:
        if groups and not model.schema.time:
            (spreads, settled), on_scale = _spreads(model, groups, watch.mean_weight), names
        else:
            spreads, scales = series_spreads(model)
            spreads, settled, on_scale = np.where(spreads > 0, spreads, np.nan), spreads > 0, names ^ scales[touched]
        kept = watch.group_spreads.find(on_scale)
        fresh = np.isnan(kept) & settled[touched]
        first_seen = GroupSpreads(on_scale[fresh], spreads[touched[fresh]])
        spreads[touched] = np.where(np.isnan(kept), spreads[touched], kept)
    if not groups:
        return ByGroup(spreads, [], first_seen)
    rows = totals[0, touched]
    losses = totals[-1, touched] / rows / spreads[touched]
    usual = max(watch.loss_test.baseline.mean, 1e-300) if watch.loss_test.baseline else 1.0
    # Those that are being watched are reported too, or a group could never recover.
    ranks = np.where(np.isin(names, [group.name for group in watch.groups]), np.inf, surprise(losses / usual, rows))
    worst = [
        GroupScore(int(names[at]), groups.show(touched[at]), Sums.of(totals[:-1, touched[at]]), float(losses[at]))
        for at in (-ranks).argsort()[: 2 * MOST_GROUPS]
        if not np.isnan(losses[at])
    ]
    return ByGroup(spreads, worst, first_seen)


def interleaved(groups: Array) -> Array:
    """An order in which all groups advance together, each in its own order, however the table was sorted."""
    order, counts = groups.argsort(stable=True), np.bincount(groups)
    ranks = np.empty(len(groups))
    ranks[order] = np.arange(len(groups)) - (counts.cumsum() - counts)[groups[order]]
    return ((ranks + 0.5) / counts[groups]).argsort(stable=True)


def _spreads(model: FittedModel, groups: Groups, mean_weight: float) -> tuple[Array, Array]:
    """Of a new row of mean weight in each group, and whether that is sure enough to keep."""
    train, freedom = groups.metrics["train"], group_freedom(groups)
    with np.errstate(all="ignore"):
        # The last factor is the mean of σ over its estimate.
        spreads = train["rmse"] * optimism(train["rows"], freedom) * (1 + 0.75 / (freedom - 1))
    if model.schema.weights and isinstance(model.estimator, Grouped):
        spreads *= np.sqrt(model.estimator.mean_weights / mean_weight)
    return np.where((freedom >= 2) & (spreads > 0), spreads, np.nan), (freedom >= _SETTLED_FREEDOM) & (spreads > 0)


def _names(groups: Groups, some: Array) -> Array:
    """Numbers that stay with a group while new groups change its position."""
    columns = groups.key_columns(some).values()
    keys = ([float(value) if isinstance(value, int) else value for value in key] for key in zip(*columns, strict=True))
    return np.frombuffer(b"".join(blake2b(ascii(key).encode(), digest_size=8).digest() for key in keys), "<i8")
