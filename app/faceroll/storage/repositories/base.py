from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from faceroll.domain import Origin
from faceroll.names import has_control_characters

QUERY_BATCH_SIZE = 5000  # parameters of one IN clause

Row = sa.Row[Any]


class Repository:
    def __init__(self, connection: sa.Connection) -> None:
        self._execute = connection.execute

    def _find_row(self, statement: sa.Select[Any], **parameters: Any) -> Row | None:
        """Return the first row. Text with control characters matches nothing.

        No stored identifier has any, and the drivers raise on NUL and lone surrogates.
        """
        if any(isinstance(v, str) and has_control_characters(v) for v in parameters.values()):
            return None
        return self._execute(statement, parameters).first()

    def _get_origin_columns(self, table: sa.Table, origin: Origin | None) -> dict[str, Any]:
        """Return an imported record's id and time, unless any collection already uses the id."""
        if origin is None or self._find_row(sa.select(table.c.key).filter_by(id=origin.id)):
            return {}
        return {"id": origin.id, "created_at": origin.created_at}


def to_utc(time: datetime) -> datetime:
    """SQLite returns naive datetimes; every stored time is UTC."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
