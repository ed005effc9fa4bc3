"""Add the keys by which people are looked up and searched."""

import sqlalchemy as sa
from alembic import op

from faceroll.names import build_match_key, build_search_key

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.alter_column("people", "folded_name", new_column_name="sort_key")
    for column in ("match_key", "search_key"):
        op.add_column("people", sa.Column(column, sa.Text, nullable=False, server_default=""))
    connection = op.get_bind()
    if rows := [
        {"pk": pk, "match": build_match_key(name), "search": build_search_key(name)}
        for pk, name in connection.execute(sa.text("SELECT key, name FROM people"))
    ]:
        update = "UPDATE people SET match_key = :match, search_key = :search WHERE key = :pk"
        connection.execute(sa.text(update), rows)
    op.create_index("people_match", "people", ["collection_key", "match_key"])
