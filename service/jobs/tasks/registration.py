"""Registration of Parquet files in place."""

from pathlib import Path

from service.jobs.context import TaskContext
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo


def read_in_place(context: TaskContext, path: str, destination: Path, options: ReadOptions) -> TableInfo:
    from service.tabular.external.prefixes import AllowedPrefixes
    from service.tabular.external.registration import register_table

    allowed = AllowedPrefixes(context.settings.register_prefixes)
    return register_table(path, destination, options, allowed, context.settings)
