"""Add the liveness setting of collections, keys and cameras, and each event's result."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for table, default in (("collections", "off"), ("keys", "off"), ("cameras", "reject_spoof")):
        op.add_column(
            table, sa.Column("liveness", sa.String(16), nullable=False, server_default=default)
        )
    op.add_column("events", sa.Column("liveness_result", sa.String(16)))
    op.add_column("events", sa.Column("liveness_score", sa.Double))
