"""Add webhooks and their retries."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Time = sa.DateTime(timezone=True)


def define_foreign_key(name: str, table: str, *, primary_key: bool = False) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{table}.key", ondelete="CASCADE")
    return sa.Column(name, PrimaryKey, reference, nullable=False, primary_key=primary_key)


def upgrade() -> None:
    op.create_table(
        "webhooks",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("id", sa.String(36), nullable=False, unique=True),
        define_foreign_key("collection_key", "collections"),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("secret", sa.Text, nullable=False),
        sa.Column("event_types", sa.JSON, nullable=False),
        sa.Column("max_age_seconds", sa.Integer, nullable=False),
        sa.Column("enabled", sa.Boolean, nullable=False),
        sa.Column("cursor_key", sa.BigInteger, nullable=False),
        sa.Column("paused_until", Time),
        sa.Column("last_success_time", Time),
        sa.Column("last_error", sa.Text),
        sa.Column("last_error_time", Time),
        sa.Column("expired_count", sa.BigInteger, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "webhook_retries",
        define_foreign_key("webhook_key", "webhooks", primary_key=True),
        define_foreign_key("outbox_key", "outbox", primary_key=True),
        sa.Column("attempt_count", sa.Integer, nullable=False),
        sa.Column("due_time", Time, nullable=False),
    )
    op.create_index("webhook_retries_due", "webhook_retries", ["webhook_key", "due_time"])
    op.create_index("webhook_retries_outbox", "webhook_retries", ["outbox_key"])
