"""Add the state of the MQTT publisher."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def define_collection_key() -> sa.Column[int]:
    reference = sa.ForeignKey("collections.key", ondelete="CASCADE")
    return sa.Column("collection_key", PrimaryKey, reference, primary_key=True, autoincrement=False)


def upgrade() -> None:
    op.create_table(
        "mqtt_state",
        sa.Column("server_id", sa.String(16), primary_key=True),
        sa.Column("connected", sa.Boolean, nullable=False),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "mqtt_cursors",
        define_collection_key(),
        sa.Column("outbox_key", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "mqtt_sources",
        define_collection_key(),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("last_time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_event_key", sa.BigInteger, nullable=False),
        sa.Column("last_match_key", sa.BigInteger),
    )
    op.create_table("mqtt_topics", sa.Column("topic", sa.Text, primary_key=True))
