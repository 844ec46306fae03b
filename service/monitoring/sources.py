"""Where a monitor's rows come from: a table's rows one by one, or the steps of a time series."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from service.evaluation.predictions import Predicted, Predictions, predictions_of
from service.limits import Limits
from service.model.estimators.series.estimator import series_of
from service.model.fitted import FittedModel
from service.monitoring.lags import Lags
from service.monitoring.monitor import DriftMonitor
from service.monitoring.seen_rows import SeenRows, hash_rows, hashes_of
from service.monitoring.series import predict_own_rows, predict_series
from service.numerics.arrays import Array
from service.rows.passes import Passes
from service.rows.selection import select_for
from service.rows.series.tables import read_columns
from service.tabular.table import Partition, Table

# Runs of rows show how errors follow each other, and runs from all over the table what is usual.
_RUNS, _RUN_ROWS = 16, 256
# Of a larger training table, the last so many cells stand for all.
_MOST_CELLS = 50_000_000


class SentRows(NamedTuple):
    """A table of rows to score."""

    every: Predictions
    new: Predictions
    """Those that the version has not had before."""
    hashes: Array
    is_new: Array
    rows: int
    """With those that cannot be scored."""
    lags: Lags | None = None


class OwnRows(NamedTuple):
    """A sample of the rows that a version was fitted on."""

    predictions: Predictions
    seen: SeenRows = SeenRows()
    times: Callable[[Array], Array] | None = None
    """The dates of the rows at some positions, if the table has any."""


@dataclass(frozen=True)
class RowSource:
    """The rows of a model that predicts each from its own values."""

    in_time: ClassVar[bool] = False
    """Whether its predictions come in order of time, however the table was sorted."""

    model: FittedModel
    passes: Passes
    limits: Limits

    @staticmethod
    def of(model: FittedModel, passes: Passes, limits: Limits) -> "RowSource":
        return (SeriesSource if model.schema.time else RowSource)(model, passes, limits)

    def sent(self, monitor: DriftMonitor, table: Table) -> SentRows:
        selection = select_for(self.model, table).lenient()
        positions, hashes = hash_rows(selection, table, self.passes)
        is_new = monitor.seen.new_among(hashes)
        every = predictions_of(self.model, selection, table, self.passes, strict=True)
        new = replace(every, predict=partial(_without, positions[~is_new], every.predict))
        return SentRows(every, new, hashes, is_new, table.info.rows)

    def own(self, training: Table | None) -> OwnRows | None:
        if training is None:
            return None
        model, first = self.model, training.info.rows - _MOST_CELLS // (len(self.model.schema.features) + 1)
        training = replace(training, partitions=[p for p in training.partitions if p.first_row + p.rows > first])
        selection = replace(select_for(model, training), missing="drop").lenient()
        positions, hashes = hash_rows(selection, training, self.passes)
        times = None
        if model.last_date:
            (dates,) = read_columns(training, [model.last_date.column])
            times = partial(_at, dates, training.partitions[0].first_row)
        chosen = selection.where(partial(_among, positions[_runs(times(positions) if times else positions)]))
        predictions = predictions_of(model, chosen, training, self.passes, bounded=False)
        return OwnRows(predictions, SeenRows().only(hashes, np.ones(len(hashes), bool)), times)


class SeriesSource(RowSource):
    """A time series keeps its own rows, and has had every step up to its last."""

    in_time = True

    def sent(self, monitor: DriftMonitor, table: Table) -> SentRows:
        found, steps, lags = predict_series(self.model, monitor.lags, table, self.limits)
        times = np.asarray(found.times)
        hashes = hashes_of([times, found.groups, found.actual.real])
        is_new = monitor.seen.new_among(hashes) & (times > series_of(self.model).timeline.latest[found.groups])
        every, new = (Predictions.held(self.model, some) for some in (found, found.take(np.flatnonzero(is_new))))
        return SentRows(every, new, hashes, is_new, steps or table.info.rows, lags)

    def own(self, training: Table | None) -> OwnRows:
        rows = np.sort(_runs(series_of(self.model).timeline.times))
        return OwnRows(Predictions.held(self.model, predict_own_rows(self.model, rows, self.limits)))


def _without(positions: Array, predict: Callable[[Partition], Predicted], partition: Partition) -> Predicted:
    rows = predict(partition)
    return rows.take(np.flatnonzero(~np.isin(rows.positions, positions))) if len(rows) else rows


def _at(values: Array, first_row: int, positions: Array) -> Array:
    return np.asarray(values[positions - first_row])


def _among(positions: Array, partition: Partition) -> Array:
    return np.isin(np.arange(partition.first_row, partition.first_row + partition.rows), positions)


def _runs(times: Array) -> Array:
    """Some runs of rows that follow each other in time, or all rows if they are few."""
    order = times.argsort(stable=True)
    if len(order) <= _RUNS * _RUN_ROWS:
        return order
    starts = np.linspace(0, len(order) - _RUN_ROWS, _RUNS).astype(np.intp)
    return np.asarray(order[(starts[:, None] + np.arange(_RUN_ROWS)).ravel()])
