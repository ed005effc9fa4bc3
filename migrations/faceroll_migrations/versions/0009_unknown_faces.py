"""Add the clusters of unknown faces."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    collection = sa.ForeignKey("collections.key", ondelete="CASCADE")
    face = sa.ForeignKey("event_faces.event_key", ondelete="CASCADE")
    op.create_table(
        "unknown_faces",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("collection_key", PrimaryKey, collection, nullable=False),
        sa.Column("event_key", PrimaryKey, face, nullable=False, unique=True),
        sa.Column("cluster_id", sa.String(36)),
        sa.Column("is_pending", sa.Boolean, nullable=False),
        sa.Index("unknown_faces_cluster", "collection_key", "cluster_id", "event_key"),
        sa.Index("unknown_faces_pending", "is_pending", "collection_key", "key"),
        sqlite_autoincrement=True,
    )
