"""A stored model on any table that was read through its schema."""

import operator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from service.errors import Invalid
from service.evaluation.backtest import forecast_rows
from service.evaluation.predictions import Predicted, Predictions, predictions_of
from service.evaluation.scores import Scores, r2_is_centred, ranked_rows
from service.limits import Limits
from service.model.decisions import Decision
from service.model.fitted import FittedModel
from service.model.report import TableMetrics
from service.rows.passes import Passes
from service.rows.selection import select_for
from service.rows.series.joining import joined, read_rows
from service.tabular.table import Table


def predict_table(model: FittedModel, table: Table, passes: Passes, limits: Limits) -> Predictions:
    """Every row that the model can be scored on. A level that it lacks is refused.

    A time series takes its lags from the table and, before the table's first row, from the rows that it keeps.
    """
    if model.schema.time:
        ordered = joined(model, read_rows(model, table, limits))
        found = forecast_rows(model, ordered, np.flatnonzero(ordered.rows >= 0), limits)
        return replace(Predictions.held(model, found), steps=ordered.new_steps)
    return predictions_of(model, select_for(model, table), table, passes, strict=True)


def evaluate(
    model: FittedModel, table: Table, passes: Passes, limits: Limits, threshold: float | None = None
) -> TableMetrics:
    """The model's metrics. A `threshold` is as in a `Decision`."""
    Decision(threshold=threshold).check(model)
    predictions = predict_table(model, table, passes, limits)
    parts = predictions.map(
        partial(_scores, ranked_rows(table) if model.classes or model.gives_chances else None, threshold)
    )
    with np.errstate(all="ignore"):
        metrics = reduce(operator.add, parts).metrics(model.classes, r2_is_centred(model.encoder))
    if metrics is None:
        raise nothing_to_score()
    return TableMetrics(
        **dict(metrics),
        rows_dropped=(predictions.steps or table.info.rows) - metrics.rows,
        rows_excluded=table.rows_excluded,
    )


def nothing_to_score() -> Invalid:
    return Invalid(
        "no_usable_rows",
        "No row can be scored: each lacks a value, a weight or the steps before it, has a level or group that the "
        "model lacks, is in an incomplete step, or is not estimable.",
    )


def _scores(keep: slice | None, threshold: float | None, rows: Predicted) -> Scores:
    return Scores.of(replace(rows, threshold=threshold), keep=keep)
