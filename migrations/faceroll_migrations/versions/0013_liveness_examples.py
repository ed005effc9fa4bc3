"""Add the examples from which a source's liveness calibration is fitted."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "liveness_examples",
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column(
            "collection_key",
            PrimaryKey,
            sa.ForeignKey("collections.key", ondelete="CASCADE"),
            nullable=False,
        ),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("is_live", sa.Boolean, nullable=False),
        sa.Column("features", sa.LargeBinary, nullable=False),
        sa.Column("fingerprint", sa.String(160), nullable=False),
        sa.Column("embedding", sa.LargeBinary, nullable=False),
        sa.Column("same_person_cosine", sa.Double, nullable=False),
        sa.Index("liveness_examples_source", "collection_key", "source", "key"),
        sqlite_autoincrement=True,
    )
