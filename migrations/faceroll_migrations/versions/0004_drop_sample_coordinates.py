"""Drop the samples' GILTSA coordinates, which are computed from the manifold checkpoint."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.drop_index("samples_manifold", "samples")
    op.drop_column("samples", "manifold")
    op.drop_column("samples", "manifold_version")
