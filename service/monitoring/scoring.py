"""Scores a table of new rows by the predictions that callers would have got, in one pass."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from service.evaluation.predictions import Predicted, Predictions
from service.evaluation.scores import Scores
from service.features.encoder import Encoder
from service.limits import Limits
from service.model.fitted import FittedModel
from service.monitoring.expectation import class_losses
from service.monitoring.groups import GroupVerdicts, interleaved, score_groups, sums_of
from service.monitoring.monitor import DriftMonitor, Evidence, Scored, Unscored
from service.monitoring.sources import RowSource
from service.numerics.arrays import Array, squared
from service.numerics.grouped import GroupTotals
from service.rows.passes import Passes
from service.tabular.table import Table

Check = Callable[[Predicted], None]
"""It may refuse the rows."""

# A larger table is judged as a whole, by a sample: its last few rows are seldom the latest.
_MOST_TESTED_ROWS = 2_000
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Tested(NamedTuple):
    """The rows for the sequential tests."""

    positions: Array
    groups: Array
    actual: Array
    losses: Array
    """Of a regression, with the sign of the error."""
    events: Array
    chances: Array
    """NaN unless the model gives each row the chance of something."""

    def take(self, rows: Array) -> "Tested":
        return Tested(*(each[rows] for each in self))

    def in_order(self, source: RowSource, is_sample: bool) -> "Tested":
        """Oldest first, as far as that can be told."""
        if is_sample or (not source.in_time and _is_sorted(self.actual, bool(source.model.classes))):
            return self.take(_scattered(self.positions).argsort())
        return self if source.in_time else self.take(interleaved(self.groups))


class Tally(NamedTuple):
    """What a pass over some predictions found."""

    scores: Scores
    tested: Tested
    by_group: GroupVerdicts


def score_new_rows(
    model: FittedModel, monitor: DriftMonitor, table: Table, passes: Passes, limits: Limits, check: Check | None = None
) -> Scored | None:
    """The table's scores, or None if it has no row to score. It was read through the model's schema.

    Its record covers every row. The verdict takes only those that the version has not had.
    """
    source = RowSource.of(model, passes, limits)
    every, new, hashes, is_new, rows, lags = source.sent(monitor, table)
    if (whole := tally(source, monitor, every, _MOST_TESTED_ROWS / max(rows, 1), check)) is None:
        return None
    sums, share = sums_of(whole.scores.pooled(), 0), _MOST_TESTED_ROWS / max(int(is_new.sum()), 1)
    counted = whole if is_new.all() else tally(source, monitor, new, share) if is_new.any() else None
    if counted is None:
        return Scored(sums, rows - sums.rows, table.rows_excluded, None, lags)
    tested = counted.tested
    target, known = table.info.find(model.target.name), ~np.isnan(tested.chances)
    # A row without a target could be scored by no model.
    unscored = rows - sums.rows - (target.missing if target and rows == table.info.rows else 0)
    causes = +whole.scores.unscored
    causes["missing_value"] = unscored - causes.total()
    evidence = Evidence(
        sums_of(counted.scores.pooled(), 0),
        tested.losses[~np.isnan(tested.losses)],
        tested.events[known],
        tested.chances[known],
        counted.by_group.worst,
        counted.by_group.first_seen,
        monitor.seen.only(hashes, is_new),
        Unscored(sums.rows + max(unscored, 0), dict(+causes)),
    )
    return Scored(sums, rows - sums.rows, table.rows_excluded, evidence, lags)


def tally(
    source: RowSource, monitor: DriftMonitor, predictions: Predictions, share: float, check: Check | None = None
) -> Tally | None:
    """None if no row has a prediction. That `share` of them are to be tested."""
    model, scores, samples = source.model, None, []
    task = partial(_tally, model, source.in_time, monitor.mean_weight, monitor.spread, share, check)
    for part, sample in predictions.map(task):
        scores = part if scores is None else scores + part
        samples += [sample] if part.rows else []
    if scores is None or not scores.rows:
        return None
    tested, by_group = Tested(*map(np.concatenate, zip(*samples, strict=True))), score_groups(model, monitor, scores)
    tested = tested._replace(losses=tested.losses / by_group.spreads[tested.groups])
    return Tally(scores, tested.in_order(source, is_sample=share < 1), by_group)


def _tally(
    model: FittedModel,
    in_time: bool,
    mean_weight: float,
    spread: float | None,
    share: float,
    check: Check | None,
    rows: Predicted,
) -> tuple[Scores, Tested]:
    """The scores, with the sums of the `loss` and of any `expected_squares`; and a share of the rows to test."""
    if check:
        check(rows)
    size, weights = len(model.groups), np.ones(len(rows)) if rows.weights is None else rows.weights / mean_weight
    if model.groups.takes_new:  # The new groups' rows count as one more group.
        size, rows = size + 1, replace(rows, groups=rows.groups % (size + 1))
    # Coefficients given by hand have no training range.
    rows = replace(rows, weights=weights, extrapolated=rows.extrapolated if model.report.metrics.train else None)
    scores, total = Scores.of(rows, size), GroupTotals(rows.groups, size, len(rows))
    losses = _losses(rows, weights)
    sums = {"loss": total(np.abs(losses))}
    if spread is not None and not model.spec.is_plain_target and len(rows):
        squares = _expected_squares(model.encoder, rows.predicted, spread / np.sqrt(weights))
        sums["expected_squares"] = total(squares, weights)
    places = np.arange(len(rows)) if in_time else rows.positions
    tested = Tested(places, rows.groups, rows.actual.real, losses, *_events(model, rows))
    return replace(scores, sums=scores.sums | sums), tested.take(np.flatnonzero(_scattered(places) < share))


def _losses(rows: Predicted, weights: Array) -> Array:
    """As in `Tested`."""
    if rows.is_classes:
        return class_losses(rows.probabilities[rows.actual, np.arange(len(rows))], weights)
    sizes = np.abs(np.nan if rows.residuals is None else rows.residuals) * np.sqrt(weights)
    sizes = np.nan_to_num(sizes, nan=1e300, posinf=1e300)
    return np.asarray(np.where(rows.actual.real < rows.predicted.real, -sizes, sizes))


def _events(model: FittedModel, rows: Predicted) -> tuple[Array, Array]:
    """Whether each row is of the second class, or lies below its quantile, and the chance that the model gave that."""
    events = chances = np.full(len(rows), np.nan)
    if rows.is_classes and len(rows.predicted) == 2:
        events, chances = rows.actual, rows.probabilities[1]
    elif quantile := model.report.options.get("quantile"):
        events = np.where(np.isclose(rows.actual, rows.predicted, 1e-9, 0), quantile, rows.actual < rows.predicted)
        chances = np.full(len(rows), quantile)
    # A weighted model's chances are those of weighted rows.
    return events, np.full(len(rows), np.nan) if model.schema.weights else chances


def _expected_squares(encoder: Encoder, predicted: Array, spreads: Array) -> Array:
    """What a spread on the fitted scale comes to in the target's units, by Gauss and Hermite's three points."""
    eta = encoder.response(predicted)[0]
    ends = (encoder.inverse_response(eta + side * math.sqrt(3) * spreads) for side in (-1, 1))
    return np.asarray(sum(squared(end - predicted) for end in ends) / 6)


def _scattered(positions: Array) -> Array:
    """A number in [0, 1) for each position, with every run of positions spread evenly."""
    result: Array = positions * _GOLDEN_RATIO % 1
    return result


def _is_sorted(y: Array, classes: bool) -> bool:
    """Whether rows are in order of the target, and so not of time: each stretch would look like a change."""
    steps = np.diff(y)
    if classes:
        return bool(np.count_nonzero(steps) < len(np.unique(y)))
    return bool((steps >= 0).all() or (steps <= 0).all())
