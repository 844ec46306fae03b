"""A time series' estimator as it is stored."""

from dataclasses import fields
from typing import Literal

from msgspec import Struct

from service.model.series.automatic import AutomaticEquation
from service.model.series.estimator import Series
from service.model.series.recurrence import Recurrence
from service.model.series.regression import LaggedRegression
from service.model.series.timeline import Timeline
from service.model.storage.arrays import StoredArray, pack, unpack
from service.model.storage.encoder import (
    Index,
    StoredEncoder,
    StoredStep,
    pack_encoder,
    pack_steps,
    unpack_encoder,
    unpack_steps,
)
from service.numerics.timeseries.calendar import Calendar, DayOfMonth
from service.numerics.timeseries.equation import Equations


class StoredCalendar(Struct):
    unit: Literal["number", "millisecond", "month"]
    step: int
    origin: int
    open_steps: tuple[int, ...]
    offset: int
    day: DayOfMonth


class StoredAutomatic(Struct, tag="automatic"):
    encoder: StoredEncoder
    lags: StoredArray
    frequencies: StoredArray
    intercept: StoredArray
    ar: StoredArray
    seasonal: StoredArray
    inputs: StoredArray
    root: StoredArray
    floor: StoredArray
    sigma: StoredArray
    df: StoredArray
    rows: StoredArray


class StoredLagged(Struct, tag="lagged"):
    encoder: StoredEncoder
    steps: list[StoredStep]
    made: list[Index]
    levels: tuple[tuple[str, ...], ...]
    coefficients: StoredArray
    sigma: StoredArray


class StoredSeries(Struct, tag="series"):
    calendar: StoredCalendar
    season: int
    names: tuple[str, ...]
    columns: StoredArray
    stops: StoredArray
    recurrence: StoredAutomatic | StoredLagged
    tested: StoredArray
    backtest: StoredArray


def pack_series(series: Series) -> StoredSeries:
    timeline, r = series.timeline, series.recurrence
    stored: StoredAutomatic | StoredLagged
    if isinstance(r, AutomaticEquation):
        stored = StoredAutomatic(
            pack_encoder(r.encoder), **{name: pack(part) for name, part in vars(r.equations).items()}
        )
    else:
        assert isinstance(r, LaggedRegression)
        places = {part: at for at, part in enumerate(dict.fromkeys(part for whole in r.made for part in whole.walk()))}
        made = [places[whole] for whole in r.made]
        stored = StoredLagged(
            pack_encoder(r.encoder), pack_steps(places), made, r.levels, pack(r.coefficients), pack(r.sigma)
        )
    return StoredSeries(
        StoredCalendar(**vars(timeline.calendar)),
        timeline.season,
        timeline.names,
        pack(timeline.columns),
        pack(timeline.stops),
        stored,
        pack(series.tested),
        pack(series.backtest),
    )


def unpack_series(stored: StoredSeries) -> Series:
    r, encoder = stored.recurrence, unpack_encoder(stored.recurrence.encoder)
    recurrence: Recurrence
    if isinstance(r, StoredAutomatic):
        parts = {field.name: unpack(getattr(r, field.name)) for field in fields(Equations)}
        recurrence = AutomaticEquation(encoder, Equations(**parts | {"root": parts["root"] != 0}))
    else:
        made = tuple(map(unpack_steps(r.steps).__getitem__, r.made))
        recurrence = LaggedRegression(encoder, made, stored.names, r.levels, unpack(r.coefficients), unpack(r.sigma))
    calendar = Calendar(**{field.name: getattr(stored.calendar, field.name) for field in fields(Calendar)})
    timeline = Timeline(calendar, stored.season, stored.names, unpack(stored.columns), unpack(stored.stops))
    return Series(timeline, recurrence, unpack(stored.tested), unpack(stored.backtest))
