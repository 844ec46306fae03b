"""Every setting, read from `FITLINE_*` variables. docs/settings.md lists them."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.limits import Limits

_PATH_PREFIX = re.compile(r"(/(?!\.+(/|\Z))[A-Za-z0-9._~-]+)*")
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+")


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="FITLINE_", env_ignore_empty=True)

    data_dir: Path = Field(
        default=Path("fitline-data"), description="Folder for datasets, temporary files and the SQLite file."
    )
    database_url: SecretStr | None = Field(
        default=None, description="A `postgresql://` or `sqlite:///` URL; unset, SQLite in the data folder."
    )
    api_key: SecretStr | None = Field(default=None, description="An admin key, beside those in the database.")
    dataset_url: str | None = Field(
        default=None, description="`s3://BUCKET/PREFIX` to keep datasets in; unset, the data folder."
    )
    register_prefixes: str | None = Field(
        default=None,
        description="Folders and `s3://` prefixes, with commas between, whose Parquet files may be registered.",
    )
    dask_scheduler: str | None = Field(
        default=None, description="A Dask scheduler for the passes of jobs, such as `tcp://dask:8786`."
    )
    dask_wait_seconds: float = Field(
        default=30, ge=1, description="How long a job waits for the Dask scheduler, or for a first worker."
    )

    path_prefix: str | None = Field(
        default=None, description="The path at which a proxy publishes the service, such as `/fitline`."
    )
    cors_origins: str | None = Field(
        default=None, description="Origins, with commas between, whose pages may call the API; `*` for any."
    )
    header_seconds: float = Field(default=15, gt=0, description="How long a request's headers may take to arrive.")
    stall_seconds: float = Field(
        default=60, gt=0, description="How long a client may send none of its body, or read none of its answer."
    )
    max_queued_requests: int = Field(
        default=100, gt=0, description="Most requests that may wait in each queue of an API process."
    )

    job_concurrency: int = Field(
        default=2, gt=0, description="Jobs that one worker runs at once; above 1, a small one may run beside them."
    )
    max_queued_jobs: int = Field(default=1_000, gt=0, description="Most jobs that may wait in the queue.")
    max_job_attempts: int = Field(
        default=3, gt=0, description="How often a job's process may die before the job fails."
    )
    lease_seconds: float = Field(
        default=10, ge=1, description="How long a worker may be silent before its job runs again elsewhere."
    )
    drain_seconds: float = Field(
        default=20, ge=0, description="How long running requests and jobs get to finish after SIGTERM."
    )
    job_retention_days: float = Field(default=30, ge=1, description="How long ended jobs stay listed.")
    performance_retention_days: float = Field(
        default=400, ge=1, le=36_500, description="How long the records behind `/performance` are kept."
    )
    update_retention_days: float | None = Field(
        default=None,
        gt=0,
        le=36_500,
        description="How long a version made by an update is kept while no alias names it; unset, until it is deleted.",
    )

    pool_processes: int = Field(
        default=4,
        gt=0,
        description="Processes that read, score and draw for one API process; above 1, short work gets one more.",
    )
    niceness: int = Field(
        default=10, ge=0, le=19, description="How far fits and pool processes yield the CPU to predictions."
    )

    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="`debug` adds the text of unexpected errors, which may quote data."
    )
    access_log: bool = Field(default=True, description="Whether each request is logged, at level `info`.")

    @field_validator("path_prefix")
    @classmethod
    def _check_path_prefix(cls, text: str | None) -> str | None:
        prefix = f"/{(text or '').strip('/')}".rstrip("/")
        if not _PATH_PREFIX.fullmatch(prefix):
            raise ValueError("give a path such as /fitline, of letters, digits and `._~-`")
        return prefix or None

    @field_validator("cors_origins")
    @classmethod
    def _check_cors_origins(cls, text: str | None) -> str | None:
        origins = [origin.rstrip("/") for origin in (text or "").lower().replace(",", " ").split()]
        if not all(map(_ORIGIN.fullmatch, origins)):
            raise ValueError("give origins such as https://app.example.com, with commas between and no path")
        return ",".join(origins) or None

    @property
    def allowed_origins(self) -> list[str]:
        return self.cors_origins.split(",") if self.cors_origins else []
