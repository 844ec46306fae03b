"""What crosses between the API and the process that scores a table. It imports nothing heavy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from service.model.decisions import Decision
from service.model.prediction import Interval
from service.tabular.options import ReadOptions

OutputFormat = Literal["csv", "arrow", "arrow_file", "parquet"]


@dataclass(frozen=True)
class BatchRequest:
    source: Path
    destination: Path
    options: ReadOptions
    output: OutputFormat = "csv"
    interval: Interval | None = None
    level: float = 0.95
    explain: bool = False
    decision: Decision = field(default_factory=Decision)


@dataclass
class BatchSummary:
    rows: int = 0
    failed: int = 0
    extrapolated: int = 0
