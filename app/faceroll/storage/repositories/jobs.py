"""Work that is queued for the leader process: retrain jobs and erasures."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from faceroll.domain import Erasure, Job, JobState
from faceroll.storage.repositories.base import Repository, Row, to_utc
from faceroll.storage.tables import erasures, jobs

_SELECT_UNFINISHED = sa.select(jobs).where(jobs.c.state.in_(["queued", "running"]))


class JobRepository(Repository):
    def add(self, collection_pk: int, method: str) -> Job:
        values = {"collection_key": collection_pk, "method": method}
        return _to_job(self._execute(sa.insert(jobs).returning(jobs), values).one())

    def find_by_id(self, job_id: str) -> Job | None:
        row = self._find_row(sa.select(jobs).filter_by(id=sa.bindparam("id")), id=job_id)
        return _to_job(row) if row else None

    def find_last(self, collection_pk: int) -> Job | None:
        query = sa.select(jobs).filter_by(collection_key=collection_pk)
        row = self._find_row(query.order_by(jobs.c.key.desc()).limit(1))
        return _to_job(row) if row else None

    def find_last_unfinished(self, collection_pk: int) -> Job | None:
        query = _SELECT_UNFINISHED.filter_by(collection_key=collection_pk)
        row = self._find_row(query.order_by(jobs.c.key.desc()).limit(1))
        return _to_job(row) if row else None

    def find_next_unfinished(self) -> Job | None:
        """Return the oldest job. One in the running state was interrupted, and restarts."""
        row = self._find_row(_SELECT_UNFINISHED.order_by(jobs.c.key).limit(1))
        return _to_job(row) if row else None

    def set_state(
        self,
        pk: int,
        state: JobState,
        progress: float = 0.0,
        report: dict[str, Any] | None = None,
        error: str | None = None,
    ) -> None:
        statement = sa.update(jobs).filter_by(key=pk)
        self._execute(statement.values(state=state, progress=progress, report=report, error=error))


class ErasureRepository(Repository):
    def add(self, collection_pk: int | None) -> None:
        self._execute(sa.insert(erasures), {"collection_key": collection_pk})

    def list_all(self) -> list[Erasure]:
        return [Erasure(row.key, row.collection_key) for row in self._execute(sa.select(erasures))]

    def count(self, collection_pk: int) -> int:
        """Count the erasures of this collection, and of collections that were deleted."""
        column = erasures.c.collection_key
        query = sa.select(sa.func.count()).where((column == collection_pk) | column.is_(None))
        return self._execute(query).scalar_one()

    def delete(self, pks: Iterable[int]) -> None:
        statement = sa.delete(erasures).filter_by(key=sa.bindparam("pk"))
        self._execute(statement, [{"pk": pk} for pk in pks])


def _to_job(row: Row) -> Job:
    return Job(
        pk=row.key,
        id=row.id,
        collection_pk=row.collection_key,
        method=row.method,
        state=row.state,
        progress=row.progress,
        report=row.report,
        error=row.error,
        created_at=to_utc(row.created_at),
    )
