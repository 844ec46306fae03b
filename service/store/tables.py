"""The database's tables. A test holds migrations/ equal to them."""

from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.schema import SchemaItem

from service.store.references import MAX_VERSION

REVISION = "0005"
"""The migration that these tables match."""


def storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


class AnyText(TypeDecorator[str]):
    """Text that may hold a NUL, which Postgres refuses, or a lone surrogate, which both databases do."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class UtcTime(TypeDecorator[datetime]):
    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _serial() -> Column[int]:
    return Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _part_of_version() -> tuple[Column[str], Column[int], ForeignKeyConstraint]:
    return (
        Column("model", AnyText, primary_key=True),
        Column("version", Integer, primary_key=True),
        ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"], ondelete="CASCADE"),
    )


metadata = MetaData()

datasets = Table(
    "datasets",
    metadata,
    _serial(),
    Column("id", AnyText, nullable=False, unique=True),
    Column("name", AnyText, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("info", Text, nullable=False),
    Index("datasets_by_name", "name", "seq"),
)

# Files that no dataset or job holds: being added by the process `owner`, or, with no owner, to be removed.
loose_files = Table(
    "loose_files",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text),
    Column("created_at", UtcTime, nullable=False),
)

# A row outlives its versions, so that a name and a number never come to mean another model.
models = Table(
    "models",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("last_version", Integer, nullable=False),
    Column("deletions", Integer, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Index("models_by_revision", "revision"),
)

versions = Table(
    "versions",
    metadata,
    Column("model", AnyText, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("solver", Text, nullable=False),
    Column("target", AnyText, nullable=False),
    Column("dataset", Text),
    Column("parent", Integer),
    Column("job", Text, unique=True),
    Column("created_at", UtcTime, nullable=False),
    Column("request", Text),
    Column("report", Text, nullable=False),
)

# How a version is put together from the rows that it shares. See lines.py, parts.py and checksums.py.
layouts = Table(
    "layouts",
    metadata,
    *_part_of_version(),
    Column("line", Integer, nullable=False),
    # Whether the held-out metrics in its groups' rows are its own, and not just those of the fit that it shares.
    Column("has_test", Boolean, nullable=False),
    # Of its row in `versions`, and then of each block of its `coefficients`.
    Column("checksums", LargeBinary, nullable=False),
    Column("extents", LargeBinary, nullable=False),
    Index("layouts_by_line", "model", "line", "version"),
)

# Here and in the tables of groups, `version` wrote the row, which may outlive it.
model_parts = Table(
    "model_parts",
    metadata,
    Column("model", AnyText, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("line", Integer, nullable=False),
    Column("last_version", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("model_parts_by_line", "model", "line", "last_version", "version"),
)

coefficients = Table(
    "coefficients",
    metadata,
    *_part_of_version(),
    Column("position", Integer, primary_key=True),
    Column("term", AnyText, nullable=False),
    Column("label", AnyText),
    Column("estimate", Double),
    Column("estimate_imaginary", Double),
    Column("std_error", Double),
    Column("statistic", Double),
    Column("p_value", Double),
    Column("lower", Double),
    Column("upper", Double),
)

metrics = Table(
    "metrics",
    metadata,
    *_part_of_version(),
    Column("split", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
)


VIEWS = ("model_groups", "group_coefficients", "group_metrics")
"""What users read: the next three tables, with the rows of each version under its own number."""
HAS_ENDED = text(f"last_version < {MAX_VERSION}")
"""Only such rows are in the index that deletions use, so it costs a fit nothing. A query must say this to use it."""

stored_groups = Table(
    "stored_groups",
    metadata,
    Column("model", AnyText, primary_key=True),
    Column("line", Integer, primary_key=True),
    Column("group_number", Integer, primary_key=True),
    Column("last_version", Integer, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("digest", BigInteger, nullable=False),
    Column("test_digest", BigInteger),
    Column("group_key", Text, nullable=False),
    Column("error_code", AnyText),
    Column("error_detail", AnyText),
    Index("stored_groups_by_end", "model", "line", "last_version", sqlite_where=HAS_ENDED, postgresql_where=HAS_ENDED),
    # Until it has statistics of a model, Postgres joins two views by number before it knows the line.
    Index("stored_groups_by_number", "model", "group_number", "line", "last_version").ddl_if("postgresql"),
    sqlite_with_rowid=False,
)


def _of_groups(name: str, *columns: SchemaItem) -> Table:
    """With no foreign key, since checking one in each row would take a third of the time to store them, or more."""
    model, version, _ = _part_of_version()
    number = Column("group_number", Integer, primary_key=True)
    return Table(name, metadata, model, version, number, *columns, sqlite_with_rowid=False)


stored_group_coefficients = _of_groups(
    "stored_group_coefficients",
    Column("position", Integer, primary_key=True),
    Column("term", AnyText, nullable=False),
    Column("label", AnyText),
    *(Column(name, Double) for name in ("estimate", "std_error", "statistic", "p_value", "lower", "upper")),
)

# A column for each metric: a row for each would take longer to write than the groups take to fit.
stored_group_metrics = _of_groups(
    "stored_group_metrics",
    Column("split", Text, primary_key=True),
    Column("rows", BigInteger, nullable=False),
    *(
        Column(name, Double)
        for name in (
            *("rss", "rmse", "mae", "r2", "adjusted_r2", "sigma", "df_residual", "f_p_value", "aic", "bic"),
            *("deviance", "null_deviance", "dispersion", "accuracy", "log_loss", "auc", "coverage", "naive_rmse"),
            *("precision", "recall", "brier"),
        )
    ),
)

# A record outlives its version, so that pruning a model's updates leaves its history whole.
performance = Table(
    "performance",
    metadata,
    _serial(),
    Column("model", AnyText, nullable=False),
    Column("version", Integer, nullable=False),
    Column("at", UtcTime, nullable=False),
    Column("source", Text, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("rows_dropped", BigInteger, nullable=False),
    *(
        Column(name, Double)
        for name in ("rmse", "mae", "bias", "coverage", "naive_rmse", "log_loss", "accuracy", "out_of_range")
    ),
    Column("stale", Boolean, nullable=False),
    Column("rows_excluded", BigInteger, nullable=False, server_default="0"),
    Index("performance_by_model", "model", "seq"),
    Index("performance_by_age", "at"),
)

verdicts = Table(
    "verdicts",
    metadata,
    *_part_of_version(),
    Column("stale", Boolean, nullable=False),
    Column("state", LargeBinary, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("model", AnyText, primary_key=True),
    Column("alias", AnyText, primary_key=True),
    Column("version", Integer, nullable=False),
    ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"]),
)

alias_changes = Table(
    "alias_changes",
    metadata,
    _serial(),
    Column("model", AnyText, nullable=False),
    Column("alias", AnyText, nullable=False),
    Column("version", Integer),
    Column("previous", Integer),
    Column("job", Text),
    Column("changed_at", UtcTime, nullable=False),
    Index("alias_changes_by_model", "model", "seq"),
)

jobs = Table(
    "jobs",
    metadata,
    _serial(),
    Column("id", AnyText, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("progress", Double, nullable=False),
    Column("model", AnyText, nullable=False),
    Column("version", Integer),
    Column("dataset", Text),
    Column("base", AnyText),
    Column("request_id", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("crashes", Integer, nullable=False),
    Column("lease_until", Double),
    Column("error_kind", Text),
    Column("error_code", Text),
    Column("error_detail", AnyText),
    Column("created_at", UtcTime, nullable=False),
    Column("started_at", UtcTime),
    Column("ended_at", UtcTime),
    Column("request", Text, nullable=False),
    Column("stage", AnyText),
    # Copied from the version when the job ends, so that listing jobs reads no report.
    Column("promoted", Boolean),
    Column("warnings", Text),
    Index("jobs_by_status", "status", "seq"),
    Index("jobs_by_end", "ended_at"),
    Index("jobs_by_model", "model", "status", "seq"),
)

# A histogram of run times, kept here so that every API process reports the jobs of every worker.
job_times = Table(
    "job_times",
    metadata,
    Column("status", Text, primary_key=True),
    Column("bucket", Integer, primary_key=True),
    Column("jobs", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    _serial(),
    Column("id", AnyText, nullable=False, unique=True),
    Column("name", AnyText, nullable=False),
    Column("digest", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("rate_limit", Double),
    Column("created_at", UtcTime, nullable=False),
    Column("revoked_at", UtcTime),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("result", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Index("idempotency_keys_by_age", "created_at"),
)
