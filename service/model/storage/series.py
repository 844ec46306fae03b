"""A time series' estimator as it is stored."""

import numpy as np
from msgspec import Struct

from service.copying import copied
from service.model.estimators.series.automatic import AutomaticEquation
from service.model.estimators.series.estimator import Series
from service.model.estimators.series.lagged import LaggedRegression
from service.model.estimators.series.recurrence import Recurrence
from service.model.estimators.series.rows import Aggregation, SeriesRows
from service.model.estimators.series.timeline import Timeline
from service.model.estimators.shared_terms import SharedTerms
from service.model.fitted import FittedModel
from service.model.report import ModelMetrics, Report
from service.model.storage.arrays import Index
from service.model.storage.encoder import (
    StoredEncoder,
    StoredStep,
    pack_encoder,
    pack_steps,
    unpack_encoder,
    unpack_steps,
)
from service.numerics.arrays import Array
from service.numerics.timeseries.calendar import Calendar
from service.numerics.timeseries.calendars import Calendars
from service.numerics.timeseries.equation import Equations


class StoredAutomatic(Struct, tag="automatic"):
    encoder: StoredEncoder
    lags: Array
    frequencies: Array
    intercept: Array
    ar: Array
    seasonal: Array
    inputs: Array
    root: Array
    floor: Array
    sigma: Array
    df: Array
    rows: Array


class StoredLagged(Struct, tag="lagged", omit_defaults=True):
    steps: list[StoredStep]
    made: list[Index]
    levels: tuple[tuple[str, ...], ...]
    sigma: Array
    regression: bytes = b""
    """A whole model. Format 2 has the next two in its place."""
    encoder: StoredEncoder | None = None
    coefficients: Array | None = None


class StoredSeries(Struct, tag="series", omit_defaults=True):
    calendar: Calendar
    """The usual one, which format 2 has for all series."""
    season: int | None
    names: tuple[str, ...]
    stops: Array
    recurrence: StoredAutomatic | StoredLagged
    tested: Array
    backtest: Array
    columns: Array | None = None
    """Format 2 has the rows series by series here, in place of `by_time`."""
    by_time: list[Array] = []
    calendars: Calendars | None = None
    aside: SeriesRows | None = None
    aggregation: Aggregation | None = None
    counts: Array | None = None
    time_parts: tuple[str, ...] = ()


def pack_series(series: Series) -> StoredSeries:
    from service.model.storage.codec import encode  # A model within a model.

    stored: StoredAutomatic | StoredLagged
    match series.recurrence:
        case AutomaticEquation(encoder, equations):
            stored = copied(equations, StoredAutomatic, encoder=pack_encoder(encoder))
        case LaggedRegression(regression, made, _, levels, sigma):
            places = {
                part: at for at, part in enumerate(dict.fromkeys(part for whole in made for part in whole.walk()))
            }
            stored = StoredLagged(
                pack_steps(places), [places[whole] for whole in made], levels, sigma, encode(regression)
            )
    timeline = series.timeline
    return copied(
        timeline,
        StoredSeries,
        calendar=timeline.calendars.usual,
        season=timeline.given_season,
        calendars=timeline.calendars if timeline.calendars.distinct[1:] else None,
        aside=timeline.aside or None,
        recurrence=stored,
        tested=series.tested,
        backtest=series.backtest,
        columns=None,
        by_time=_by_time(timeline),
    )


def unpack_series(stored: StoredSeries) -> Series:
    recurrence: Recurrence
    match found := stored.recurrence:
        case StoredAutomatic():
            recurrence = AutomaticEquation(
                unpack_encoder(found.encoder), copied(found, Equations, root=found.root != 0)
            )
        case StoredLagged():
            made = tuple(map(unpack_steps(found.steps).__getitem__, found.made))
            recurrence = LaggedRegression(_regression(found), made, stored.names, found.levels, found.sigma)
    calendars = stored.calendars or Calendars((stored.calendar,), np.zeros(len(stored.stops), np.intp))
    aside = stored.aside or SeriesRows.kept(np.zeros((len(stored.names), 0)), np.zeros(0, np.intp))
    timeline = copied(
        stored, Timeline, calendars=calendars, given_season=stored.season, aside=aside, columns=_by_series(stored)
    )
    return Series(timeline, recurrence, stored.tested, stored.backtest)


def _by_time(timeline: Timeline) -> list[Array]:
    """Each column, and last each row's series, in order of time. An update only appends, so versions share the rest.

    A series is given by how many are skipped since the row before. That is mostly none, which takes no space.
    """
    order = timeline.times.argsort(stable=True)
    return [*timeline.columns.take(order, axis=1), np.diff(timeline.series[order], prepend=-1) - 1]


def _by_series(stored: StoredSeries) -> Array:
    if stored.columns is not None:
        return stored.columns
    *columns, skipped = stored.by_time
    return np.array(columns).take((skipped + 1).cumsum().argsort(stable=True), axis=1)


def _regression(stored: StoredLagged) -> FittedModel:
    from service.model.storage.codec import decode

    if stored.encoder is None or stored.coefficients is None:
        return decode(stored.regression)
    encoder = unpack_encoder(stored.encoder)
    names = {"target": encoder.schema.target.name, "features": encoder.schema.names}
    report = Report(solver="auto", coefficients=[], metrics=ModelMetrics(), **names)
    return FittedModel(report, encoder, SharedTerms(stored.coefficients))
