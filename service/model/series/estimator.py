"""The estimator of a model that has `time`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from service.errors import Invalid
from service.features.encoder import Encoded, Encoder
from service.model.estimator import Estimator, Interval, is_array
from service.model.series.recurrence import Recurrence
from service.model.series.timeline import Steps, Timeline
from service.numerics.arrays import Array

# A few rows from outside could otherwise stand for gaps of any size.
_MOST_CELLS = 200_000_000


@dataclass(frozen=True)
class Series(Estimator):
    """The rows so far, of one series or of one for each group, and the equations that continue them.

    It keeps every row: the last ones give the lags, and an update chooses and fits again from all.
    """

    keeps_rows: ClassVar[bool] = True

    timeline: Timeline
    recurrence: Recurrence
    tested: Array
    """The rows of the timeline that the backtest forecast."""
    backtest: Array
    """Those forecasts."""

    @cached_property
    def steps(self) -> Steps:
        return self.timeline.steps(self.recurrence.reach)

    def future_ticks(self, series: Array, horizon: int) -> Array:
        return np.asarray(self.steps.ticks[self.steps.stops[series] - 1, None] + np.arange(1, horizon + 1))

    def predict(self, rows: Encoded, repeatable: bool = True) -> Array:
        raise Invalid("not_for_time_series", "A time series answers from its history, not from rows one by one.")

    def has_interval(self, kind: Interval) -> bool:
        return kind == "prediction"

    def prepare(self) -> None:
        _ = self.steps

    def work(self, width: int, interval: bool) -> int:
        return 20 * len(self.timeline.names) * (self.recurrence.reach + self.recurrence.encoder.width)

    @property
    def nbytes(self) -> int:
        return 2 * self.steps.columns.nbytes + 3 * self.steps.ticks.nbytes + 400 * len(self.timeline.stops)

    def checks(self, encoder: Encoder) -> Iterator[tuple[str, bool]]:
        timeline, schema = self.timeline, encoder.schema
        time, columns, stops = schema.time, timeline.columns, timeline.stops
        yield "time", time is not None and timeline.names == (*schema.names, time.name, schema.target.name)
        yield "time", time is not None and time.type == ("number" if timeline.calendar.unit == "number" else "datetime")
        yield "columns", not (schema.weights or schema.target.levels or schema.is_complex or encoder.spec.variables)
        yield "calendar", timeline.calendar.is_sound() and timeline.season >= 1
        yield "rows", columns.ndim == 2 and len(columns) == len(timeline.names) and columns.dtype.kind == "f"
        yield "series", is_array(stops, (None,), "i") and stops[-1:].tolist() == [columns.shape[1]]
        yield "series", bool((stops > timeline.starts).all()) and not np.isinf(columns).any()
        yield "times", bool((np.abs(timeline.times) <= (2**53 if timeline.calendar.unit == "number" else 3e6)).all())
        yield "times", bool((timeline.missing(timeline.calendar.ticks(timeline.times)) >= 0).all())
        for feature, values in zip(schema.features, columns, strict=False):
            yield (
                "levels",
                not feature.levels or bool(np.isin(values[~np.isnan(values)], range(len(feature.levels))).all()),
            )
        yield "backtest", is_array(self.tested, (None,), "i") and is_array(self.backtest, self.tested.shape, "f")
        yield "backtest", bool(((self.tested >= 0) & (self.tested < stops[-1])).all())
        yield from self.recurrence.checks(schema, timeline.names, len(stops))
        yield "gaps", timeline.count_steps(self.recurrence.reach) * len(columns) <= max(columns.size, _MOST_CELLS)
