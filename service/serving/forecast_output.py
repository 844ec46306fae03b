"""Forecasts, and the rows of a backtest, written as JSON or as a table."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson

from service.model.estimators.series.estimator import series_of
from service.model.fitted import FittedModel
from service.model.groups import Groups
from service.numerics.arrays import Array
from service.serving.batch.request import OutputFormat
from service.serving.cache import Loaded
from service.serving.forecast import Forecasts

_TOTALS = ("prediction", "lower", "upper")
_WRITTEN_ROWS = 1 << 17


def as_json(loaded: Loaded, found: Forecasts) -> bytes:
    model, result = loaded.predictor.model, found.prediction
    body: dict[str, Any] = {"model": loaded.name, "version": loaded.version}
    series, places = np.unique(found.series, return_inverse=True)
    keys = model.groups.key_columns(series)
    if groups := [dict(zip(keys, key, strict=True)) for key in zip(*keys.values(), strict=True)]:
        body["groups"] = list(map(groups.__getitem__, places.tolist()))
    body |= {"times": _times(model, found).tolist(), "predictions": result.values}
    if result.lower is not None:
        body["lower"], body["upper"] = result.lower, result.upper
    if result.totals is not None:
        totals = [dict(zip(_TOTALS, row, strict=True)) for row in result.totals.tolist()]
        body["totals"] = [{"group": group} | total for group, total in zip(groups, totals, strict=False)] or totals
    if parts := _contributions(model, found):
        rows = zip(*(part.tolist() for part in parts.values()), strict=True)
        body["contributions"] = [dict(zip(parts, row, strict=True)) for row in rows]
    if result.baseline is not None:
        body["baseline"] = result.baseline
        body.setdefault("contributions", [{}] * len(places))
    return orjson.dumps(body | {"warnings": result.warnings}, option=orjson.OPT_SERIALIZE_NUMPY)


def write_forecasts(model: FittedModel, found: Forecasts, path: Path, output: OutputFormat) -> None:
    result = found.prediction
    named = {"prediction": result.values, "lower": result.lower, "upper": result.upper, "baseline": result.baseline}
    columns = {"time": _times(model, found)} | {name: part for name, part in named.items() if part is not None}
    columns |= {f"contribution_{name}": part for name, part in _contributions(model, found).items()}
    if result.totals is not None:
        totals = result.totals[np.unique(found.series, return_inverse=True)[1]]
        columns |= dict(zip(("total", "total_lower", "total_upper"), totals.T, strict=True))
    write_keyed(model.groups, found.series, columns, path, output)


def write_keyed(groups: Groups, owners: Array, columns: dict[str, Array], path: Path, output: OutputFormat) -> None:
    """Writes the columns after the keys of each row's group. A key that is named like one gets `group_` before it."""
    import pyarrow as pa

    from service.serving.batch.output import inert, table_writer

    keys: dict[str, pa.Array] = {}
    for name, values in groups.key_columns().items():
        while name in columns or name in keys:
            name = f"group_{name}"
        key = pa.array(values)
        keys[name] = inert(key) if output == "csv" and key.type == pa.string() else key
    with table_writer(path, output) as write:
        for start in range(0, max(len(owners), 1), _WRITTEN_ROWS):
            rows = slice(start, start + _WRITTEN_ROWS)
            own = [key.take(owners[rows]) for key in keys.values()]
            write([*keys, *columns], [*own, *(pa.array(column[rows]) for column in columns.values())])


def _times(model: FittedModel, found: Forecasts) -> Array:
    return series_of(model).timeline.calendars.written(found.times, found.series)


def _contributions(model: FittedModel, found: Forecasts) -> dict[str, Array]:
    """What each input adds, and the holidays if the model has them."""
    if (parts := found.prediction.contributions) is None:
        return {}
    names, holidays = [feature.name for feature in model.schema.inputs], "holidays"
    while holidays in names:
        holidays = f"public_{holidays}"
    recurrence = series_of(model).recurrence
    return dict(zip(names + [holidays] * (recurrence.without_holidays() is not recurrence), parts.T, strict=False))
