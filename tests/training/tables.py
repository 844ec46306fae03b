"""Fits in process, on tables held in memory."""

from dataclasses import dataclass

import numpy as np

from service.limits import Limits
from service.model import codec
from service.model.consistency import check_consistent
from service.serving.cells import read_cell
from service.serving.predictor import Predictor
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Table
from service.training import fit as fitting
from service.training.passes import LocalPasses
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


def fit(data, limits=None, rival=None, **request):
    """The model as it comes back from storage. The target is `y` unless the request names one."""
    data = data if isinstance(data, Table) else table(data)
    request = FitRequest.model_validate({"name": "m", "dataset": "d", "target": "y"} | request)
    model = codec.decode(codec.encode(fitting.fit(request, data, LocalPasses(), limits or Limits(), rival)))
    check_consistent(model)
    return model


def estimates(model, field="estimate"):
    return {coefficient.term: getattr(coefficient, field) for coefficient in model.report.coefficients}


def figures(model, *left_out):
    """The training metrics that are numbers."""
    return model.report.metrics.train.model_dump(exclude_none=True, exclude={"r2_kind", *left_out})


def predict(model, columns, **options):
    predictor = Predictor(model)
    values = [
        [
            read_cell(feature, str(cell) if isinstance(cell, complex) else cell, "Row")
            for cell in np.asarray(columns[feature.name], object)
        ]
        for feature in predictor.features
    ]
    return predictor.predict(np.array(values, predictor.dtype).T, **options)


def codes(model):
    return [notice.code for notice in model.report.warnings]
