"""What the store hands out. The API answers with these as they are."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from service.errors import Notice
from service.model.report import Report
from service.monitoring.figures import Figures
from service.tabular.schema import TableInfo

JobKind = Literal["fit", "update"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Origin = Literal["fit", "update", "import"]
Source = Literal["actuals", "observations"]

PENDING = ("queued", "running")


class DatasetSummary(BaseModel):
    id: str
    name: str = Field(examples=["prices"])
    rows: int
    created_at: datetime


class Dataset(TableInfo, DatasetSummary):
    """An uploaded table. It never changes."""


class VersionSummary(BaseModel):
    name: str = Field(examples=["stock"])
    version: int
    aliases: list[str] = Field(description="The aliases that point to this version.", examples=[["live"]])
    origin: Origin
    solver: str
    target: str
    dataset: str | None = Field(description="The id of the dataset that it was fitted on.")
    parent: int | None = Field(description="The version that an update went on from.")
    job: str | None = Field(description="The id of the job that made it.")
    created_at: datetime


class ModelVersion(Report, VersionSummary):
    """One version of a model. Only its aliases ever change."""

    request: dict[str, Any] | None = Field(description="The fields that the fit or update was asked with.")


class ModelSummary(BaseModel):
    name: str = Field(examples=["stock"])
    latest_version: int
    versions: int = Field(description="How many versions it has.")
    aliases: dict[str, int] = Field(examples=[{"live": 3}])
    updated_at: datetime = Field(description="When its latest version was made.")


class DeletedVersions(BaseModel):
    deleted: int = Field(description="How many versions were deleted.")
    remaining: int = Field(description="How many the model still has.")


class Alias(BaseModel):
    model: str
    alias: str
    version: int


class AliasChange(BaseModel):
    alias: str
    version: int | None = Field(description="Null where the alias was removed.")
    previous: int | None
    job: str | None = Field(description="The job that moved it; null for a direct call.")
    changed_at: datetime


class PerformanceRecord(Figures):
    """How a version did on one table of new rows."""

    id: int
    at: datetime = Field(description="When the rows were scored.")
    model: str = Field(examples=["stock"])
    version: int = Field(description="The version that predicted them.")
    source: Source
    rows_dropped: int = Field(description="Rows not scored: a value is missing, or the version has no answer for them.")
    rows_excluded: int = Field(description="Rows that the model's `where` left out. They are not among those dropped.")
    stale: bool = Field(description="The version's verdict after these rows.")


class JobError(BaseModel):
    kind: str = Field(exclude=True)
    code: str
    detail: str


class Job(BaseModel):
    """A fit or an update that runs in the background."""

    id: str
    kind: JobKind
    status: JobStatus
    progress: float = Field(
        ge=0,
        le=1,
        description="The share of `stage` that is done; 0 where that is not known, 1 once the job has succeeded.",
    )
    stage: str | None = Field(description="What a running job is doing.", examples=["fold 2 of 5"])
    model: str = Field(examples=["stock"])
    version: int | None = Field(description="The version that it made.")
    promoted: bool | None = Field(description="Whether that version took the alias; null until the job has ended.")
    warnings: list[Notice] = Field(description="That version's warnings.")
    dataset: str | None = Field(description="The id of the dataset that a fit reads.")
    error: JobError | None
    attempts: int = Field(description="How often it has been started.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
