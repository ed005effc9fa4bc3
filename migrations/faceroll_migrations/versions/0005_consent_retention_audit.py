"""Add external ids, consent, retention, source file names, the audit log and tombstones."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Time = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column(
        "collections",
        sa.Column("require_consent", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.add_column("collections", sa.Column("person_retention_days", sa.Double))
    op.add_column("people", sa.Column("external_id", sa.Text))
    op.add_column("people", sa.Column("origin_id", sa.String(36)))
    op.add_column("people", sa.Column("consent", sa.JSON(none_as_null=True)))
    op.add_column("people", sa.Column("expires_at", Time))
    op.add_column("people", sa.Column("last_active_at", Time))
    op.create_index("people_external_id", "people", ["collection_key", "external_id"], unique=True)
    op.create_index("people_expiry", "people", ["collection_key", "expires_at"])
    op.create_index("people_activity", "people", ["collection_key", "last_active_at"])
    op.add_column("samples", sa.Column("source_name", sa.Text))
    op.create_table(
        "audit",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("collection_key", sa.BigInteger),
        sa.Column("action", sa.String(32), nullable=False),
        sa.Column("key_id", sa.String(36)),
        sa.Column("key_label", sa.Text, nullable=False),
        sa.Column("person_id", sa.String(36)),
        sa.Column("target_id", sa.String(36)),
        sqlite_autoincrement=True,
    )
    op.create_index("audit_person", "audit", ["person_id"])
    op.create_table(
        "tombstones",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("collection_key", sa.BigInteger),
        sa.Column("person_id", sa.String(36), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("tombstones_person", "tombstones", ["person_id"])
