"""Add the sources of confirmed samples, and the templates of rejected faces."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def define_foreign_key(name: str, table: str, **options: Any) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{table}.key", ondelete="CASCADE")
    return sa.Column(name, PrimaryKey, reference, nullable=False, **options)


def upgrade() -> None:
    op.create_table(
        "sample_sources",
        define_foreign_key("sample_key", "samples", primary_key=True, autoincrement=False),
        define_foreign_key("collection_key", "collections", index=True),
        sa.Column("source", sa.Text, nullable=False),
    )
    op.create_table(
        "rejections",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        define_foreign_key("collection_key", "collections", index=True),
        define_foreign_key("person_key", "people", index=True),
        sa.Column("event_hash", sa.String(64), nullable=False),
        sa.Column("fingerprint", sa.String(160), nullable=False),
        sa.Column("embedding", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
