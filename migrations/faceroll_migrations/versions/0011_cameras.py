"""Add cameras, and let an outbox row refer to a camera instead of an event."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "cameras",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("id", sa.String(36), nullable=False, unique=True),
        sa.Column(
            "collection_key",
            PrimaryKey,
            sa.ForeignKey("collections.key", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("verify_tls", sa.Boolean, nullable=False),
        sa.Column("enabled", sa.Boolean, nullable=False),
        sa.Column("fps", sa.Double, nullable=False),
        sa.Column("region", sa.JSON(none_as_null=True)),
        sa.Column("min_face_size", sa.Integer, nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("notified_state", sa.String(16)),
        sqlite_autoincrement=True,
    )
    # SQLite rebuilds the outbox. That cascades to the retries, and resets the counter that
    # keeps new keys above every consumer's cursor.
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    if is_sqlite:
        op.execute("CREATE TABLE saved_retries AS SELECT * FROM webhook_retries")
        op.execute("CREATE TABLE saved_seq AS SELECT * FROM sqlite_sequence WHERE name = 'outbox'")
    with op.batch_alter_table("outbox", table_kwargs={"sqlite_autoincrement": True}) as batch:
        batch.alter_column("event_key", nullable=True)
        batch.add_column(sa.Column("camera_key", PrimaryKey))
        batch.add_column(sa.Column("camera_error", sa.Text))
        batch.create_foreign_key(
            "outbox_camera_key_fkey", "cameras", ["camera_key"], ["key"], ondelete="CASCADE"
        )
        batch.create_index("outbox_camera", ["camera_key"])
    if is_sqlite:
        op.execute("INSERT OR IGNORE INTO webhook_retries SELECT * FROM saved_retries")
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'outbox'")
        op.execute("INSERT INTO sqlite_sequence SELECT * FROM saved_seq")
        op.execute("DROP TABLE saved_retries")
        op.execute("DROP TABLE saved_seq")
