"""Fits in process, on tables held in memory."""

from dataclasses import dataclass

import numpy as np

from service.limits import Limits
from service.model.predictor import Predictor
from service.model.storage import codec
from service.model.storage.consistency import check_consistent
from service.rows.passes import LocalPasses
from service.serving.decoding import from_columns
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Table
from service.training import fit as fitting
from service.training.request import FitRequest


@dataclass
class MemoryPartition:
    arrays: dict
    first_row: int
    rows: int

    def read(self, names):
        return [self.arrays[name][self.first_row : self.first_row + self.rows] for name in names]


def table(columns, partition_rows=65_536):
    """Text is a category; None and NaN are missing."""
    arrays, described = {}, []
    for name, values in columns.items():
        if any(isinstance(value, str) for value in values[:100]):
            levels = sorted({str(value) for value in values if value is not None})
            codes = {level: code for code, level in enumerate(levels)}
            array = np.array([codes.get(value, -1) for value in values])
            column = Column(name=name, type="category", missing=int((array < 0).sum()), levels=levels)
        elif np.asarray(values).dtype.kind == "M":
            array = (values - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            column = Column(name=name, type="datetime", missing=int(np.isnan(array).sum()))
        else:
            array = np.array(values, complex if np.iscomplexobj(values) else float)
            kind = "complex" if np.iscomplexobj(array) else "number"
            column = Column(name=name, type=kind, missing=int(np.isnan(array).sum()))
        array.flags.writeable = False
        arrays[name] = array
        described.append(column)
    rows = len(array)
    partitions = [
        MemoryPartition(arrays, start, min(partition_rows, rows - start)) for start in range(0, rows, partition_rows)
    ]
    return Table(TableInfo(rows=rows, columns=described), partitions)


def fit(data, limits=None, live_model=None, **request):
    """The model as it comes back from storage. The target is `y` unless the request names one."""
    data = data if isinstance(data, Table) else table(data)
    request = FitRequest.model_validate(
        {"name": "m", "dataset": "d"} | ({} if "formula" in request else {"target": "y"}) | request
    )
    model = codec.decode(codec.encode(fitting.fit(request, data, LocalPasses(), limits or Limits(), live_model)))
    check_consistent(model, (limits or Limits()).max_terms)
    return model


def estimates(model, field="estimate"):
    return {coefficient.term: getattr(coefficient, field) for coefficient in model.report.coefficients}


def figures(model, *left_out):
    """The training metrics that are numbers."""
    return model.report.metrics.train.model_dump(exclude_none=True, exclude={"r2_kind", *left_out})


def predict(model, columns, **options):
    predictor = Predictor(model)
    schema = predictor.inputs(options.get("interval"))
    cells = [
        [str(cell) if isinstance(cell, complex) else cell for cell in np.asarray(columns[name]).tolist()]
        if name in columns
        else None
        for name in schema.names
    ]
    return predictor.predict(from_columns(schema, cells, len(next(iter(columns.values())))), **options)


def codes(model):
    return [notice.code for notice in model.report.warnings]
