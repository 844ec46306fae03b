"""Jobs say what they are doing, and once ended, whether their version was promoted and what it warns of."""

import orjson
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("stage", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("promoted", sa.Boolean(), nullable=True))
    op.add_column("jobs", sa.Column("warnings", sa.Text(), nullable=True))
    _fill_job_outcomes(op.get_bind())


def _fill_job_outcomes(connection: sa.Connection) -> None:
    connection.execute(sa.text("UPDATE jobs SET promoted = FALSE WHERE status IN ('failed', 'cancelled')"))
    moved_an_alias = set(connection.scalars(sa.text("SELECT job FROM alias_changes WHERE job IS NOT NULL")))
    succeeded = sa.text("SELECT id, kind, base, request FROM jobs WHERE status = 'succeeded'")
    read_report = sa.text("SELECT report FROM versions WHERE job = :id")
    fill = sa.text("UPDATE jobs SET promoted = :promoted, warnings = :warnings WHERE id = :id")
    for job in connection.execute(succeeded).all():
        # A deleted model takes its history along, but most requests alone tell the outcome.
        certain = (
            orjson.loads(job.request).get("promote", True) is True if job.kind == "fit" else not job.base.isdigit()
        )
        report = connection.scalar(read_report, {"id": job.id})
        warnings = orjson.dumps(orjson.loads(report)["warnings"]).decode() if report else None
        connection.execute(fill, {"id": job.id, "promoted": certain or job.id in moved_an_alias, "warnings": warnings})
