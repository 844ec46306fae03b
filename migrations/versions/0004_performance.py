"""Records of how versions did on new rows, and each version's verdict."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_FIGURES = ("rmse", "mae", "bias", "coverage", "naive_rmse", "log_loss", "accuracy", "out_of_range")


def upgrade() -> None:
    op.create_table(
        "performance",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("rows_dropped", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.Double()) for name in _FIGURES),
        sa.Column("stale", sa.Boolean(), nullable=False),
    )
    op.create_index("performance_by_model", "performance", ["model", "seq"])
    op.create_index("performance_by_age", "performance", ["at"])
    op.create_table(
        "verdicts",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("version", sa.Integer(), primary_key=True),
        sa.Column("stale", sa.Boolean(), nullable=False),
        sa.Column("state", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"], ondelete="CASCADE"),
    )
