"""Versions get checksums, and can share parts and groups' rows. Each stored version starts a line of its own."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa
from alembic import op
from xxhash import xxh3_64_digest as checksum

revision = "0005"
down_revision = "0004"

_OPEN = 2**31 - 1
_PART_BYTES = 64 << 10
_BLOCK = 200
_OF_VERSION = "WHERE model = :model AND version = :version"
_COEFFICIENTS = "term, label, estimate, std_error, statistic, p_value, lower, upper"
_METRICS = (
    "split, rows, rss, rmse, mae, r2, adjusted_r2, sigma, df_residual, f_p_value, aic, bic, deviance, null_deviance,"
    ' dispersion, accuracy, log_loss, auc, coverage, naive_rmse, "precision", recall, brier'
)
_VIEWS = {
    "model_groups": "group_key, error_code, error_detail",
    "group_coefficients": f"position, {_COEFFICIENTS}",
    "group_metrics": _METRICS,
}


def upgrade() -> None:
    _rename("model_parts", "released_parts")
    if _is_postgres():
        op.execute("ALTER TABLE released_parts DROP CONSTRAINT model_parts_pkey")
    _create_tables()
    with _any_text():
        for key in _run("SELECT model, version FROM versions").mappings().all():
            _seal(dict(key))
    op.drop_table("released_parts")
    op.execute(
        f"INSERT INTO stored_groups SELECT model, version, group_number, {_OPEN}, version, 0, NULL,"
        f" {_VIEWS['model_groups']} FROM model_groups"
    )
    op.add_column("performance", sa.Column("rows_excluded", sa.BigInteger(), nullable=False, server_default="0"))
    for name in ("precision", "recall", "brier"):
        op.add_column("group_metrics", sa.Column(name, sa.Double()))
    with _keeping_readers():
        for view, columns in _VIEWS.items():
            _rename(view, "released_groups" if view == "model_groups" else f"stored_{view}")
            op.execute(f"CREATE VIEW {view} AS {_rows_by_version(view, columns)}")
    op.drop_table("released_groups")


def _rows_by_version(view: str, columns: str) -> str:
    # Without the `+ 0`, SQLite searches the joined table by that range rather than by its key, for each group.
    groups = (
        f"SELECT l.model, l.version, g.group_number, {columns} FROM layouts l JOIN stored_groups g"
        " ON g.model = l.model AND g.line = l.line AND g.version + 0 <= l.version AND g.last_version >= l.version"
    )
    own = f"JOIN stored_{view} s ON s.model = g.model AND s.version = g.version AND s.group_number = g.group_number"
    shown = " WHERE s.split = 'train' OR l.has_test" if view == "group_metrics" else ""
    return groups if view == "model_groups" else f"{groups} {own}{shown}"


def _create_tables() -> None:
    op.create_table(
        "layouts",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("version", sa.Integer(), primary_key=True),
        sa.Column("line", sa.Integer(), nullable=False),
        sa.Column("has_test", sa.Boolean(), nullable=False),
        sa.Column("checksums", sa.LargeBinary(), nullable=False),
        sa.Column("extents", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"], ondelete="CASCADE"),
    )
    op.create_index("layouts_by_line", "layouts", ["model", "line", "version"])
    op.create_table(
        "model_parts",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("version", sa.Integer(), primary_key=True),
        sa.Column("part", sa.Integer(), primary_key=True),
        sa.Column("line", sa.Integer(), nullable=False),
        sa.Column("last_version", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_index("model_parts_by_line", "model_parts", ["model", "line", "last_version", "version"])
    if _is_postgres():
        op.execute("ALTER TABLE model_parts ALTER COLUMN data SET STORAGE EXTERNAL")
    op.create_table(
        "stored_groups",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("line", sa.Integer(), primary_key=True),
        sa.Column("group_number", sa.Integer(), primary_key=True),
        sa.Column("last_version", sa.Integer(), primary_key=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.Column("test_digest", sa.BigInteger()),
        sa.Column("group_key", sa.Text(), nullable=False),
        sa.Column("error_code", sa.Text()),
        sa.Column("error_detail", sa.Text()),
        sqlite_with_rowid=False,
    )
    ended = sa.text(f"last_version < {_OPEN}")
    op.create_index(
        "stored_groups_by_end",
        "stored_groups",
        ["model", "line", "last_version"],
        sqlite_where=ended,
        postgresql_where=ended,
    )
    if _is_postgres():
        op.create_index("stored_groups_by_number", "stored_groups", ["model", "group_number", "line", "last_version"])


def _seal(key: dict[str, Any]) -> None:
    """Moves a version's model to smaller parts, and gives all that is stored of it checksums."""
    encoded = b"".join(_run(f"SELECT data FROM released_parts {_OF_VERSION} ORDER BY part", key).scalars())
    _run(f"DELETE FROM released_parts {_OF_VERSION}", key)  # SQLite uses the space again at once.
    parts = [encoded[start : start + _PART_BYTES] for start in range(0, len(encoded), _PART_BYTES)]
    if rows := [key | {"part": part, "data": data} for part, data in enumerate(parts)]:
        _run(f"INSERT INTO model_parts VALUES (:model, :version, :part, :version, {_OPEN}, :data)", rows)
    extents = b"".join(
        struct.pack("<4I8s", key["version"], part, 0, len(data), checksum(data)) for part, data in enumerate(parts)
    )
    _run(
        "INSERT INTO layouts VALUES (:model, :version, :version, TRUE, :checksums, :extents)",
        key | {"checksums": _checksums(key), "extents": extents + checksum(extents)},
    )
    if state := _run(f"SELECT state FROM verdicts {_OF_VERSION}", key).scalar():
        _run(f"UPDATE verdicts SET state = :state {_OF_VERSION}", key | {"state": state + checksum(state)})


def _checksums(key: dict[str, Any]) -> bytes:
    columns = "origin, solver, target, dataset, parent, job, request, report"
    row = _run(f"SELECT {columns} FROM versions {_OF_VERSION}", key).one()
    found = [checksum("\0".join(map(str, row)).encode())]
    for rows in _run(f"SELECT {_COEFFICIENTS} FROM coefficients {_OF_VERSION} ORDER BY position", key).partitions(
        _BLOCK
    ):
        terms, labels, *figures = zip(*rows, strict=True)
        found.append(checksum(orjson.dumps([terms, labels]) + (np.array(figures, "<f8") + 0.0).tobytes()))
    return b"".join(found)


@contextmanager
def _any_text() -> Iterator[None]:
    """Text that is already damaged must not stop the upgrade of all else."""
    if _is_postgres():
        yield
        return
    driver: Any = op.get_bind().connection.driver_connection
    driver.text_factory = lambda text: text.decode(errors="replace")
    try:
        yield
    finally:
        driver.text_factory = str


def _rename(table: str, name: str) -> None:
    """In the old way, SQLite leaves users' own views with the old name, which comes to mean the same rows again."""
    if not _is_postgres():
        op.execute("PRAGMA legacy_alter_table = ON")
    op.rename_table(table, name)
    if not _is_postgres():
        op.execute("PRAGMA legacy_alter_table = OFF")


@contextmanager
def _keeping_readers() -> Iterator[None]:
    """On Postgres, grants and users' own views follow a table that is renamed. They go to the view in its place."""
    statements: list[str] = []
    for table in _VIEWS if _is_postgres() else ():
        statements += _run(
            "SELECT format('GRANT SELECT ON %I TO %s', relname, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))"
            " FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass(:table) AND privilege_type = 'SELECT'"
            " UNION SELECT format('CREATE OR REPLACE VIEW %s AS %s', c.oid::regclass, pg_get_viewdef(c.oid))"
            " FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class"
            " WHERE d.refobjid = to_regclass(:table) AND c.relkind = 'v'",
            {"table": table},
        ).scalars()
    yield
    for statement in statements:
        op.get_bind().exec_driver_sql(statement.replace("%", "%%"))


def _is_postgres() -> bool:
    return op.get_bind().dialect.name == "postgresql"


def _run(statement: str, parameters: Any = None) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), parameters)
