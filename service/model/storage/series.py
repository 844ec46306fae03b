"""A time series' estimator as it is stored."""

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from service.copying import copied
from service.features.functions.holidays import Holidays
from service.model.estimators.series.automatic import AutomaticEquation, Inputs
from service.model.estimators.series.backtest import Backtest, Folds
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
from service.numerics.calendars.by_series import Calendars
from service.numerics.calendars.calendar import Calendar
from service.numerics.timeseries.effects import Effects
from service.numerics.timeseries.equation import Equations, Replaced
from service.numerics.timeseries.errors import Errors
from service.numerics.timeseries.smoothing import Smoothers


class StoredAdditions(Struct):
    """What an automatic equation has beside its autoregression, from format 3 on."""

    log: Array
    least: Array
    effects: Effects
    share: Array
    smoothers: Smoothers
    replaced: Replaced
    horizon: Array
    widening: Array


class StoredAutomatic(Struct, tag="automatic", omit_defaults=True):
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
    additions: StoredAdditions | None = None
    holidays: Holidays | None = None


class StoredLagged(Struct, tag="lagged", omit_defaults=True):
    steps: list[StoredStep]
    made: list[Index]
    levels: tuple[tuple[str, ...], ...]
    sigma: Array
    regression: bytes = b""
    """A whole model. Format 2 has the next two in its place."""
    encoder: StoredEncoder | None = None
    coefficients: Array | None = None
    errors: Errors | None = None


class StoredFolds(Struct):
    recurrence: StoredAutomatic | StoredLagged
    equations: Array
    first: Array
    stops: Array


class StoredSeries(Struct, tag="series", omit_defaults=True):
    calendar: Calendar
    """The usual one, which format 2 has for all series."""
    season: int | None
    names: tuple[str, ...]
    stops: Array
    recurrence: StoredAutomatic | StoredLagged
    columns: Array | None = None
    """Format 2 has the rows series by series here, in place of `by_time`."""
    by_time: list[Array] = []
    calendars: Calendars | None = None
    aside: SeriesRows | None = None
    aggregation: Aggregation | None = None
    counts: Array | None = None
    time_parts: tuple[str, ...] = ()
    tested: Array | None = None
    backtest: Array | None = None
    """Format 2 has these two in place of the next two."""
    folds: list[StoredFolds] = []
    horizons: Array | None = None


def pack_series(series: Series) -> StoredSeries:
    tested, backtest = series.old_backtest or (None, None)
    timeline = series.timeline
    return copied(
        timeline,
        StoredSeries,
        calendar=timeline.calendars.usual,
        season=timeline.given_season,
        calendars=timeline.calendars if timeline.calendars.distinct[1:] else None,
        aside=timeline.aside or None,
        recurrence=_pack_recurrence(series.recurrence),
        tested=tested,
        backtest=backtest,
        folds=[copied(f, StoredFolds, recurrence=_pack_recurrence(f.recurrence)) for f in series.backtest.folds],
        horizons=series.backtest.horizons,
        columns=None,
        by_time=_by_time(timeline),
    )


def unpack_series(stored: StoredSeries) -> Series:
    folds = tuple(copied(f, Folds, recurrence=_unpack_recurrence(f.recurrence, stored.names)) for f in stored.folds)
    horizons = np.ones(stored.stops.shape, np.int64) if stored.horizons is None else stored.horizons
    old = None if stored.tested is None or stored.backtest is None else (stored.tested, stored.backtest)
    calendars = stored.calendars or Calendars((stored.calendar,), np.zeros(len(stored.stops), np.intp))
    aside = stored.aside or SeriesRows.kept(np.zeros((len(stored.names), 0)), np.zeros(0, np.intp))
    timeline = copied(
        stored, Timeline, calendars=calendars, given_season=stored.season, aside=aside, columns=_by_series(stored)
    )
    return Series(timeline, _unpack_recurrence(stored.recurrence, stored.names), Backtest(folds, horizons), old)


def _pack_recurrence(recurrence: Recurrence) -> StoredAutomatic | StoredLagged:
    from service.model.storage.codec import encode  # A model within a model.

    match recurrence:
        case AutomaticEquation(Inputs(encoder, holidays), equations):
            additions = copied(equations, StoredAdditions)
            return copied(
                equations, StoredAutomatic, encoder=pack_encoder(encoder), additions=additions, holidays=holidays
            )
        case LaggedRegression(regression, made, _, levels, sigma, errors):
            places = {
                part: at for at, part in enumerate(dict.fromkeys(part for whole in made for part in whole.walk()))
            }
            wholes = [places[whole] for whole in made]
            return StoredLagged(pack_steps(places), wholes, levels, sigma, encode(regression), errors=errors)
    raise TypeError(type(recurrence))


def _unpack_recurrence(stored: StoredAutomatic | StoredLagged, names: tuple[str, ...]) -> Recurrence:
    if isinstance(stored, StoredLagged):
        made = tuple(map(unpack_steps(stored.steps).__getitem__, stored.made))
        return LaggedRegression(_regression(stored), made, names, stored.levels, stored.sigma, stored.errors)
    parts = asdict(stored) | {"root": stored.root != 0}
    inputs, additions = Inputs(unpack_encoder(parts.pop("encoder")), parts.pop("holidays")), parts.pop("additions")
    return AutomaticEquation(
        inputs, Equations(**parts, **asdict(additions)) if additions else Equations.of_lags(**parts)
    )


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
