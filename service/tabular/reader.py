"""An uploaded file in, a stored table out."""

from pathlib import Path

import numpy as np
import polars as pl

from service.errors import Invalid
from service.limits import Limits
from service.tabular.options import ReadOptions
from service.tabular.schema import Column, TableInfo
from service.tabular.stored import TableWriter


def read_table(source: Path, destination: Path, options: ReadOptions, limits: Limits) -> TableInfo:
    try:
        if source.read_bytes()[:1] == b"[":
            frame = pl.read_json(source, infer_schema_length=None)
        else:
            frame = pl.read_csv(source, infer_schema_length=None, null_values=["NA"], try_parse_dates=True)
    except pl.exceptions.PolarsError as error:
        raise Invalid("unreadable_table", "The body is not a table.") from error
    columns, arrays = [], []
    for series in frame:
        column = Column(name=series.name or "column_1", type="number", missing=series.null_count())
        if series.dtype == pl.String:
            column.type, column.levels = "category", sorted(series.drop_nulls().unique())
            codes = series.cast(pl.Enum(column.levels)).to_physical().cast(pl.Int32).fill_null(-1)
            arrays.append(codes.to_numpy())
        elif series.dtype.is_temporal():
            column.type = "datetime"
            arrays.append(series.dt.epoch("us").to_numpy() / 86_400e6)
        else:
            column.type = "boolean" if series.dtype == pl.Boolean else "number"
            arrays.append(np.asarray(series.cast(pl.Float64).to_numpy()))
        columns.append(column)
    writer = TableWriter(destination, {column.name: column.type for column in columns})
    writer.write(arrays)
    writer.finish({})
    return TableInfo(rows=frame.height, columns=columns)
