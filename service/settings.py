"""Every setting, read from `FITLINE_*` variables. docs/settings.md lists them."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.limits import Limits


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

    job_concurrency: int = Field(default=2, gt=0, description="Most jobs that one worker runs at once.")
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

    pool_processes: int = Field(
        default=4, gt=0, description="Most processes that read, score and draw for one API process."
    )
    niceness: int = Field(
        default=10, ge=0, le=19, description="How far fits and pool processes yield the CPU to predictions."
    )
    cache_bytes: int = Field(default=1 << 30, gt=0, description="Memory for loaded models in each API process.")

    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="`debug` adds the text of unexpected errors, which may quote data."
    )
    access_log: bool = Field(default=True, description="Whether each request is logged, at level `info`.")
