"""Things put straight into a store, for tests that need no real table or model."""

from contextlib import closing

import numpy as np

from service.model.report import Coefficient, Metrics, ModelMetrics, Report
from service.store.versions import NewVersion
from service.tabular.schema import TableInfo
from service.tabular.stored import TableWriter


def add_dataset(site, name="d"):
    with site.store.loose_files.adding(table_file(site), "owner") as file_id:
        return site.store.datasets.add(file_id, name, TableInfo(rows=1, columns=[]), None)


def table_file(site):
    with closing(TableWriter(path := site.folder / "source", {"x": "number"})) as writer:
        writer.write([np.ones(1)])
        writer.finish({}, {})
    return path


def new_version(name="m", encoded=b"model", alias="live", term="x", estimate=1.5, **fields):
    coefficients = [Coefficient(term, None, estimate)]
    metrics = ModelMetrics(train=Metrics(rows=3, rss=0.25))
    report = Report(solver="qr", target="y", features=[term], coefficients=coefficients, metrics=metrics)
    origin = "update" if fields.get("parent") else "fit"
    return NewVersion(name=name, origin=origin, report=report, encoded=encoded, alias=alias, **fields)


def flip(site, place, model, version):
    """Flips one bit in the middle of a version's `table.column`."""
    (table, column), row = place.split("."), "WHERE model = :model AND version = :version"
    [(stored,)] = site.sql(f"SELECT {column} FROM {table} {row}", model=model, version=version)
    data = bytearray(stored)
    data[len(data) // 2] ^= 1
    site.sql(f"UPDATE {table} SET {column} = :data {row}", data=bytes(data), model=model, version=version)
