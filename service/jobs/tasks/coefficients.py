"""Reads a version's coefficients in a work process: a large model has enough to hold up predictions."""

from pathlib import Path

from service.jobs.context import TaskContext
from service.model.report import Coefficient
from service.serving.batch.request import OutputFormat


def read_coefficients(context: TaskContext, name: str, version: int, start: int, count: int) -> list[Coefficient]:
    return context.store.models.get(f"{name}@{version}").coefficients[start : start + count]


def write_coefficients(context: TaskContext, name: str, version: int, path: Path, output: OutputFormat) -> None:
    import pyarrow as pa

    from service.serving.batch.output import inert, table_writer

    entries = context.store.models.get(f"{name}@{version}").coefficients
    columns = {}
    for field in Coefficient.model_fields:
        values = [getattr(entry, field) for entry in entries]
        if field == "term" or any(isinstance(value, str) for value in values):
            text = pa.array(values, pa.string())
            columns[field] = inert(text) if output == "csv" and field != "estimate" else text
        elif field != "label":
            columns[field] = pa.array(values, pa.float64())
    with table_writer(path, output) as write:
        write(list(columns), list(columns.values()))
