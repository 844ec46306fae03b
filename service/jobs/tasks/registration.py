"""Registration of Parquet files in place."""

from pathlib import Path

from service.jobs.workbench import Workbench
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo


def read_in_place(bench: Workbench, path: str, destination: Path, options: ReadOptions) -> TableInfo:
    from service.tabular.external.prefixes import AllowedPrefixes
    from service.tabular.external.registration import register_table

    allowed = AllowedPrefixes(bench.settings.register_prefixes)
    return register_table(path, destination, options, allowed, bench.settings)
