"""Add events, their faces, the outbox, and the settings that control them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Time = sa.DateTime(timezone=True)


def define_foreign_key(name: str, table: str, **options: Any) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{table}.key", ondelete="CASCADE")
    return sa.Column(name, PrimaryKey, reference, **{"nullable": False, **options})


def upgrade() -> None:
    for name, default in (("event_retention_days", "30"), ("unknown_retention_days", "0")):
        op.add_column(
            "collections", sa.Column(name, sa.Double, nullable=False, server_default=default)
        )
    op.add_column("keys", sa.Column("source", sa.Text))
    op.add_column(
        "people", sa.Column("muted", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "events",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("id", sa.String(36), nullable=False, unique=True),
        define_foreign_key("collection_key", "collections"),
        define_foreign_key("person_key", "people", nullable=True),
        define_foreign_key("candidate_key", "people", nullable=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("end_time", Time, nullable=False),
        sa.Column("decision", sa.String(16), nullable=False),
        sa.Column("score", sa.Double),
        sqlite_autoincrement=True,
    )
    op.create_index("events_time", "events", ["collection_key", "created_at"])
    op.create_index("events_end_time", "events", ["collection_key", "end_time"])
    op.create_index("events_person", "events", ["person_key", "created_at", "end_time"])
    op.create_index("events_source", "events", ["collection_key", "source", "created_at"])
    op.create_index("events_decision", "events", ["collection_key", "decision", "created_at"])
    op.create_index("events_candidate", "events", ["candidate_key"])
    op.create_table(
        "event_faces",
        define_foreign_key("event_key", "events", primary_key=True, autoincrement=False),
        sa.Column("box", sa.JSON, nullable=False),
        sa.Column("quality", sa.JSON, nullable=False),
        sa.Column("aligned_by", sa.String(16), nullable=False),
        sa.Column("landmarks", sa.JSON, nullable=False),
        sa.Column("fingerprint", sa.String(160), nullable=False),
        sa.Column("embedding", sa.LargeBinary, nullable=False),
        sa.Column("jpeg", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "outbox",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("id", sa.String(36), nullable=False),
        define_foreign_key("collection_key", "collections"),
        define_foreign_key("event_key", "events"),
        sa.Column("type", sa.String(32), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("outbox_collection", "outbox", ["collection_key", "key"])
    op.create_index("outbox_event", "outbox", ["event_key"])
