"""Things put straight into a store, for tests that need no real table or model."""

from service.model.report import Coefficient, Metrics, ModelMetrics, Report
from service.store.versions import NewVersion
from service.tabular.schema import TableInfo


def add_dataset(site, name="d"):
    source = site.folder / "source"
    source.write_bytes(b"table")
    with site.store.loose_files.adding(source, "owner") as file_id:
        return site.store.datasets.add(file_id, name, TableInfo(rows=1, columns=[]), None)


def new_version(name="m", encoded=b"model", alias="live", term="x", estimate=1.5):
    coefficients = [Coefficient(term, None, estimate)]
    metrics = ModelMetrics(train=Metrics(rows=3, rss=0.25))
    report = Report(solver="qr", target="y", features=[term], coefficients=coefficients, metrics=metrics)
    return NewVersion(name=name, origin="fit", report=report, encoded=encoded, alias=alias)
