"""Works out the rows of a time series' backtest, in a work process."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Invalid
from service.evaluation.backtest import OverHorizon
from service.jobs.context import TaskContext
from service.model.estimators.series.estimator import series_of
from service.model.groups import Groups
from service.model.report import KeyValue
from service.numerics.arrays import Array
from service.serving.batch.request import OutputFormat
from service.serving.choosing import GroupQuery, choose_groups
from service.serving.forecast_output import write_keyed


class BacktestRow(BaseModel):
    group: Annotated[
        dict[str, KeyValue] | None,
        Field(description="Only in a model with `group_by`.", exclude_if=lambda group: group is None),
    ] = None
    origin: str | int = Field(description="The last time whose target the forecast knew.")
    time: str | int
    step: int = Field(description="How far ahead it was, from 1.")
    actual: float
    prediction: float
    lower: float = Field(description="Of the 95% interval.")
    upper: float


def read_backtest(context: TaskContext, reference: str, keys: GroupQuery, page: slice) -> list[BacktestRow]:
    groups, owners, columns = _rows(context, reference, keys, page)
    rows = zip(owners.tolist(), *(column.tolist() for column in columns.values()), strict=True)
    return [BacktestRow(group=groups.show(at) or None, **dict(zip(columns, row, strict=True))) for at, *row in rows]


def write_backtest(context: TaskContext, reference: str, keys: GroupQuery, path: Path, output: OutputFormat) -> None:
    write_keyed(*_rows(context, reference, keys, slice(None)), path, output)


def _rows(
    context: TaskContext, reference: str, keys: GroupQuery, page: slice
) -> tuple[Groups, Array, dict[str, Array]]:
    """The model's groups, the group of each row on the page, and those rows' columns."""
    model = context.served.get(reference).predictor.model
    series, timeline = series_of(model), series_of(model).timeline
    if series.old_backtest:
        raise Invalid("no_backtest", "This version is from before backtests over a horizon. /refit makes one that has.")
    chosen = choose_groups(model, keys)
    origins, rows, steps, figures = OverHorizon.of(timeline, series.backtest, context.settings).tested
    kept = np.flatnonzero(chosen[timeline.series[rows]])[page]
    columns = {
        "origin": timeline.written(origins[kept]),
        "time": timeline.written(rows[kept]),
        "step": steps[kept],
        "actual": timeline.target[rows[kept]],
    } | dict(zip(("prediction", "lower", "upper"), figures[:, kept], strict=True))
    return model.groups, timeline.series[rows[kept]], columns
