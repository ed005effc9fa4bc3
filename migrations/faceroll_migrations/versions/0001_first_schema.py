"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "collections",
        sa.Column("key", Key, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("folded_name", sa.Text(), nullable=False),
        sa.Column("false_match_rate", sa.Double(), nullable=False),
        sa.Column("profile", sa.String(length=16), nullable=False),
        sa.Column("fingerprint", sa.String(length=160), nullable=False),
        sa.Column("method", sa.String(length=16), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("learned_sequence", sa.BigInteger(), nullable=False),
        sa.Column("model_version", sa.BigInteger(), nullable=False),
        sa.Column("manifold_version", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("folded_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "erasures",
        sa.Column("key", Key, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("collection_key", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "changes",
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("sample_key", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["collection_key"], ["collections.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("collection_key", "sequence"),
    )
    op.create_table(
        "checkpoints",
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("part", sa.String(length=16), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.String(length=160), nullable=False),
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["collection_key"], ["collections.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("collection_key", "part"),
    )
    op.create_table(
        "jobs",
        sa.Column("key", Key, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("method", sa.String(length=16), nullable=False),
        sa.Column("state", sa.String(length=16), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("report", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["collection_key"], ["collections.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("jobs_state", "jobs", ["state"])
    op.create_table(
        "keys",
        sa.Column("key", Key, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("collection_key", Key, nullable=True),
        sa.Column("hash", sa.String(length=64), nullable=False),
        sa.Column("role", sa.String(length=16), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("generated", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["collection_key"], ["collections.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("hash"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "people",
        sa.Column("key", Key, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("folded_name", sa.Text(), nullable=False),
        sa.Column("metadata", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["collection_key"], ["collections.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("collection_key", "folded_name", name="people_name"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "samples",
        sa.Column("key", Key, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("person_key", Key, nullable=False),
        sa.Column("source_hash", sa.String(length=64), nullable=False),
        sa.Column("box", sa.JSON(), nullable=False),
        sa.Column("quality", sa.JSON(), nullable=False),
        sa.Column("manifold", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("manifold_residual", sa.Double(), nullable=True),
        sa.Column("manifold_version", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["collection_key"], ["collections.key"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["person_key"], ["people.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("samples_manifold", "samples", ["collection_key", "manifold_version"])
    op.create_index("samples_person", "samples", ["person_key"])
    op.create_index("samples_source", "samples", ["collection_key", "source_hash"])
    op.create_table(
        "chips",
        sa.Column("sample_key", Key, autoincrement=False, nullable=False),
        sa.Column("aligned_by", sa.String(length=16), nullable=False),
        sa.Column("landmarks", sa.JSON(), nullable=False),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sample_key"], ["samples.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sample_key"),
    )
    op.create_table(
        "vectors",
        sa.Column("sample_key", Key, nullable=False),
        sa.Column("fingerprint", sa.String(length=160), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sample_key"], ["samples.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sample_key", "fingerprint"),
    )
    op.create_table(
        "dismissals",
        sa.Column("key", Key, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("collection_key", Key, nullable=False, index=True),
        sa.Column("kind", sa.String(length=16), nullable=False),
        sa.Column("sample_key", Key, nullable=True, index=True),
        sa.Column("person_key", Key, nullable=True, index=True),
        sa.Column("other_key", Key, nullable=True, index=True),
        sa.ForeignKeyConstraint(["collection_key"], ["collections.key"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["sample_key"], ["samples.key"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["person_key"], ["people.key"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["other_key"], ["people.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
