"""Scores a table of new rows by the predictions that callers would have got, in one pass."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from service.evaluation.evaluate import predict_table
from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores
from service.features.encoder import Encoder
from service.limits import Limits
from service.model.fitted import FittedModel
from service.monitoring.expectation import class_losses
from service.monitoring.groups import interleaved, score_groups, sums_of
from service.monitoring.monitor import DriftMonitor, Scored
from service.monitoring.series import predict_series
from service.numerics.arrays import Array, squared
from service.numerics.grouped import GroupTotals
from service.rows.passes import Passes
from service.tabular.table import Table

Check = Callable[[FittedModel, Predicted], None]
"""It may refuse the rows."""

# A larger table is judged as a whole, by a sample: its last few rows are seldom the latest.
_MOST_TESTED_ROWS = 2_000
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class _Tested(NamedTuple):
    """The rows for the sequential tests."""

    positions: Array
    groups: Array
    actual: Array
    losses: Array
    events: Array
    chances: Array
    """NaN unless the model gives each row the chance of something."""


def score_new_rows(
    model: FittedModel, monitor: DriftMonitor, table: Table, passes: Passes, limits: Limits, check: Check | None = None
) -> Scored | None:
    """The table's scores, or None if it has no row to score. It was read through the model's schema."""
    share, lags, in_time = _MOST_TESTED_ROWS / max(table.info.rows, 1), None, model.schema.time is not None
    if in_time:
        predictions, lags = predict_series(model, monitor.lags, table, limits)
        share = _MOST_TESTED_ROWS / max(predictions.steps or table.info.rows, 1)
    else:
        predictions = predict_table(model, table, passes, limits, lenient=True)
    scores, samples = None, []
    for part, sample in predictions.map(partial(_tally, model, monitor.mean_weight, monitor.spread, share, check)):
        scores = part if scores is None else scores + part
        samples += [sample] if part.rows else []
    if scores is None or not scores.rows:
        return None
    tested = _Tested(*map(np.concatenate, zip(*samples, strict=True)))
    if share < 1 or (not in_time and _is_sorted(tested.actual, bool(model.classes))):
        order = _scattered(tested.positions).argsort()
    else:
        order = np.arange(len(tested.groups)) if in_time else interleaved(tested.groups)
    by_group = score_groups(model, monitor, scores)
    losses, events, chances = (
        (tested.losses / by_group.spreads[tested.groups])[order],
        tested.events[order],
        tested.chances[order],
    )
    sums, known = sums_of(scores.pooled(), 0), ~np.isnan(chances)
    tests = losses[~np.isnan(losses)], events[known], chances[known]
    return Scored(
        sums, (predictions.steps or table.info.rows) - sums.rows, *tests, by_group.worst, by_group.first_seen, lags
    )


def _tally(
    model: FittedModel, mean_weight: float, spread: float | None, share: float, check: Check | None, rows: Predicted
) -> tuple[Scores, _Tested]:
    """The scores, with the sums of the `loss` and of any `expected_squares`; and a share of the rows to test."""
    if check:
        check(model, rows)
    size, weights = len(model.groups), np.ones(len(rows)) if rows.weights is None else rows.weights / mean_weight
    if model.groups.takes_new:  # The new groups' rows count as one more group.
        size, rows = size + 1, replace(rows, groups=rows.groups % (size + 1))
    # Coefficients given by hand have no training range.
    rows = replace(rows, weights=weights, extrapolated=rows.extrapolated if model.report.metrics.train else None)
    scores, total, nothing = (
        Scores.of(rows, size),
        GroupTotals(rows.groups, size, len(rows)),
        np.full(len(rows), np.nan),
    )
    events, chances, sums = nothing, nothing, {}
    if rows.is_classes:
        probabilities = rows.probabilities
        losses = class_losses(probabilities[rows.actual, np.arange(len(rows))], weights)
        if len(probabilities) == 2:
            events, chances = rows.actual, probabilities[1]
    else:
        losses = np.nan_to_num(
            np.abs(nothing if rows.residuals is None else rows.residuals) * np.sqrt(weights), nan=1e300, posinf=1e300
        )
        if spread is not None and not model.spec.is_plain_target and len(rows):
            sums["expected_squares"] = total(
                _expected_squares(model.encoder, rows.predicted, spread / np.sqrt(weights)), weights
            )
        if quantile := model.report.options.get("quantile"):
            events = np.where(np.isclose(rows.actual, rows.predicted, 1e-9, 0), quantile, rows.actual < rows.predicted)
            chances = np.full(len(rows), quantile)
    # A weighted model's chances are those of weighted rows.
    places = rows.positions if rows.times is None else np.arange(len(rows))
    tested = places, rows.groups, rows.actual.real, losses, events, nothing if model.schema.weights else chances
    sample = np.flatnonzero(_scattered(places) < share)
    return replace(scores, sums=scores.sums | sums | {"loss": total(losses)}), _Tested(
        *(each[sample] for each in tested)
    )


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
