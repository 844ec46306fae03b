"""Scores a table of new rows by the predictions that callers would have got, in one pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from service.features.faults import faulty_rows
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.performance.figures import Sums
from service.model.performance.watch import Lags, Scored, Watch
from service.numerics.arrays import Array, squared
from service.serving.factory import predictor_for
from service.serving.predictor import Prediction, Predictor
from service.tabular.table import Partition, Table
from service.training.evaluate import covered, predict_rows, select_for
from service.training.passes import Passes, merged
from service.training.performance.expectation import class_losses
from service.training.performance.groups import interleaved, score_groups
from service.training.performance.series import series_figures
from service.training.selection import Picked, Selection

Check = Callable[[Predictor, Picked, Prediction, Array], None]
"""May refuse the rows. The array says which of them have a prediction."""

# A larger table is judged as a whole, by a sample: its last few rows are seldom the latest.
_MOST_TESTED_ROWS = 2_000
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_SUMS = [field.name for field in fields(Sums)]


@dataclass(frozen=True)
class Tally:
    """Some scored rows."""

    totals: Array
    """The fields of `Sums` and then the losses × the groups, of which an ungrouped model has one."""
    tested: Array
    """Position, group, target, loss, event and chance × the rows for the sequential tests."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.totals + other.totals, np.hstack([self.tested, other.tested]))


def score_new_rows(
    model: FittedModel, watch: Watch, table: Table, passes: Passes, limits: Limits, check: Check | None = None
) -> Scored | None:
    """None if no row can be scored. `table` was read through the model's schema."""
    share, lags = _MOST_TESTED_ROWS / max(table.info.rows, 1), None
    if model.schema.time:
        tally, lags = _tally_series(model, watch.lags, table, limits, share)
    else:
        predictor, selection = predictor_for(model), select_for(model, table).lenient()
        task = partial(_tally, predictor, selection, watch.mean_weight, watch.spread, share, check)
        tally = merged(passes.map(task, table.partitions), Tally.__add__)
    if tally is None:
        return None
    positions, groups, y, losses, events, chances = tally.tested
    groups, order = groups.astype(np.intp), np.arange(len(y))
    if share < 1 or _is_sorted(y, bool(model.classes)):
        order = _scattered(positions).argsort()
    elif model.groups and not model.schema.time:
        order = interleaved(groups)
    by_group = score_groups(model, watch, tally.totals)
    losses, events, chances = (losses / by_group.spreads[groups])[order], events[order], chances[order]
    sums, known = Sums.of(tally.totals[:-1].sum(axis=1)), ~np.isnan(chances)
    tests = losses[~np.isnan(losses)], events[known], chances[known]
    return Scored(sums, table.info.rows - sums.rows, *tests, by_group.worst, by_group.first_seen, lags)


def _tally(
    predictor: Predictor,
    selection: Selection,
    mean_weight: float,
    spread: float | None,
    share: float,
    check: Check | None,
    partition: Partition,
) -> Tally | None:
    model, picked = predictor.model, selection.read(partition)
    if not len(picked.y):
        return None
    with np.errstate(all="ignore"):
        prediction, answered = predict_rows(predictor, picked, "prediction" if predictor.offers("prediction") else None)
        if check:
            check(predictor, picked, prediction, answered)
        if not answered.any():
            return None
        weights = np.ones(len(picked.y)) if picked.weights is None else picked.weights.real / mean_weight
        if model.classes:
            figures = _of_classes(picked.y.astype(np.intp), prediction, weights)
        else:
            figures = _of_numbers(model, picked.y, prediction, weights, spread)
    figures |= {"rows": np.ones(len(weights)), "weight": weights}
    if model.report.metrics.train:
        figures["outside"] = np.zeros(len(weights)) if prediction.extrapolated is None else prediction.extrapolated
    if model.schema.weights:  # The model's chances are those of weighted rows.
        figures.pop("chance", None)
    groups, count = np.zeros(len(weights), np.intp), len(model.groups or ()) or 1
    if model.groups:
        groups = model.groups.keys.find(picked.columns[-len(model.groups.features) :])
    figures |= {"position": picked.positions, "group": groups, "y": picked.y.real}
    return _summed({name: values[answered] for name, values in figures.items()}, count, share)


def _tally_series(
    model: FittedModel, lags: Lags | None, table: Table, limits: Limits, share: float
) -> tuple[Tally | None, Lags]:
    with np.errstate(all="ignore"):
        figures, lags = series_figures(model, lags, table, limits)
    rows = len(figures["rows"])
    return _summed(figures | {"position": np.arange(rows)}, len(model.groups or ()) or 1, share) if rows else None, lags


def _summed(figures: dict[str, Array], groups: int, share: float) -> Tally:
    totals = [
        np.bincount(figures["group"], figures[name], groups) if name in figures else np.full(groups, np.nan)
        for name in (*_SUMS, "loss")
    ]
    sample = np.flatnonzero(_scattered(figures["position"]) < share)
    tested = [
        figures[name][sample] if name in figures else np.full(len(sample), np.nan)
        for name in ("position", "group", "y", "loss", "event", "chance")
    ]
    return Tally(np.array(totals), np.array(tested))


def _of_classes(actual: Array, prediction: Prediction, weights: Array) -> dict[str, Array]:
    assert prediction.probabilities is not None
    rows = np.arange(len(actual))
    figures = {
        "correct": weights * (prediction.values == actual),
        "loss": class_losses(prediction.probabilities[rows, actual], weights),
    }
    if prediction.log_probabilities is not None:
        figures["neg_log_likelihood"] = -weights * prediction.log_probabilities[rows, actual]
    if prediction.probabilities.shape[1] == 2:
        figures |= {"event": actual, "chance": prediction.probabilities[:, 1]}
    return figures


def _of_numbers(
    model: FittedModel, y: Array, prediction: Prediction, weights: Array, spread: float | None
) -> dict[str, Array]:
    """The loss is the absolute residual on the fitted scale, or Pearson's, as of a row of mean weight."""
    predicted, family = prediction.values, model.estimator.family
    residuals = errors = y - predicted
    figures = {"squares": weights * squared(errors), "absolute": weights * np.abs(errors)}
    if not model.schema.is_complex:
        figures["errors"] = weights * errors
    inside = covered(prediction, y)
    if (bounded := np.isfinite(inside)).any():
        # A record keeps one count of rows, so those without an interval count as the others do on average.
        figures["covered"] = np.where(bounded, inside, inside[bounded].mean())
    if family:
        residuals = errors / np.sqrt(family.variance(predicted))
    elif not model.spec.is_plain_target:
        (response, undefined), (eta, _) = model.encoder.response(y), model.encoder.response(predicted)
        residuals = np.where(faulty_rows(undefined, len(y)), np.inf, response - eta)
        if spread is not None:
            # Gauss and Hermite's three points, of which the middle one has no error.
            step = spread * np.sqrt(3 / weights)
            ends = (model.estimator.in_target_units(model.encoder, eta + side * step) for side in (-1, 1))
            figures["expected_squares"] = weights * sum(squared(end - predicted) for end in ends) / 6
    if quantile := model.report.options.get("quantile"):
        figures["event"] = np.where(np.isclose(y, predicted, 1e-9, 0), quantile, y < predicted)
        figures["chance"] = np.full(len(y), quantile)
    return figures | {"loss": np.nan_to_num(np.abs(residuals) * np.sqrt(weights), nan=1e300, posinf=1e300)}


def _scattered(positions: Array) -> Array:
    """In [0, 1), with every run of positions spread evenly."""
    result: Array = positions * _GOLDEN_RATIO % 1
    return result


def _is_sorted(y: Array, classes: bool) -> bool:
    """By the target, and so not by time: each stretch of such rows would look like a change."""
    steps = np.diff(y)
    if classes:
        return bool(np.count_nonzero(steps) < len(np.unique(y)))
    return bool((steps >= 0).all() or (steps <= 0).all())
