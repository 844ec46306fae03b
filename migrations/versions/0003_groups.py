"""A grouped version's groups, and their coefficients and metrics, are rows that SQL can read."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_FIGURES = ("estimate", "std_error", "statistic", "p_value", "lower", "upper")
_METRICS = (
    *("rss", "rmse", "mae", "r2", "adjusted_r2", "sigma", "df_residual", "f_p_value", "aic", "bic"),
    *("deviance", "null_deviance", "dispersion", "accuracy", "log_loss", "auc", "coverage", "naive_rmse"),
)


def upgrade() -> None:
    _create(
        "model_groups",
        sa.Column("group_key", sa.Text(), nullable=False),
        sa.Column("error_code", sa.Text()),
        sa.Column("error_detail", sa.Text()),
    )
    _create(
        "group_coefficients",
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("term", sa.Text(), nullable=False),
        sa.Column("label", sa.Text()),
        *(sa.Column(name, sa.Double()) for name in _FIGURES),
    )
    _create(
        "group_metrics",
        sa.Column("split", sa.Text(), primary_key=True),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.Double()) for name in _METRICS),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Trying to compress a large model's numbers takes several times as long as writing them.
        op.execute("ALTER TABLE model_parts ALTER COLUMN data SET STORAGE EXTERNAL")


def _create(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("version", sa.Integer(), primary_key=True),
        sa.Column("group_number", sa.Integer(), primary_key=True),
        *columns,
        sqlite_with_rowid=False,
    )
