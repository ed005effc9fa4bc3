"""Add the embedders that processes have started with."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "embedders",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("fingerprint", sa.String(160), nullable=False),
        sa.Column("spec", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
