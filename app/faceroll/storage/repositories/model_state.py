"""What an in-memory model is rebuilt from: its checkpoints, and the change log after them."""

import hashlib
import io
from collections.abc import Sequence
from typing import Literal

import numpy as np
import sqlalchemy as sa

from faceroll.storage.repositories.base import Repository
from faceroll.storage.tables import changes, checkpoints, collections
from faceroll_core.arrays import ArrayDict

CheckpointPart = Literal["scatter", "model", "manifold"]
# A part in another format is rebuilt from the samples.
CHECKPOINT_FORMATS: dict[CheckpointPart, int] = {"scatter": 1, "model": 2, "manifold": 1}

_ADVANCE_SEQUENCE = (
    sa.update(collections)
    .filter_by(key=sa.bindparam("collection_pk"))
    .values(sequence=collections.c.sequence + sa.bindparam("entry_count"))
    .returning(collections.c.sequence)
)
_INSERT_CHANGE = sa.insert(changes)
_SELECT_CHANGES = sa.select(changes.c.sample_key).where(
    changes.c.collection_key == sa.bindparam("collection_pk"),
    changes.c.sequence > sa.bindparam("after"),
    changes.c.sequence <= sa.bindparam("until"),
)


class ChangeLogRepository(Repository):
    def append(self, collection_pk: int, sample_pks: Sequence[int]) -> None:
        if not sample_pks:
            return
        parameters = {"collection_pk": collection_pk, "entry_count": len(sample_pks)}
        last_sequence = self._execute(_ADVANCE_SEQUENCE, parameters).scalar_one()
        rows = [
            {"collection_key": collection_pk, "sequence": sequence, "sample_key": pk}
            for sequence, pk in enumerate(sample_pks, last_sequence - len(sample_pks) + 1)
        ]
        self._execute(_INSERT_CHANGE, rows)

    def invalidate_snapshots(self, collection_pk: int) -> None:
        """Advance the sequence for a change that concerns no sample. No sample has pk 0."""
        self.append(collection_pk, [0])

    def list_changed_samples(self, collection_pk: int, after: int, until: int) -> list[int] | None:
        """Return the pks changed in (after, until], or None if part of that range was trimmed."""
        parameters = {"collection_pk": collection_pk, "after": after, "until": until}
        pks = self._execute(_SELECT_CHANGES, parameters).scalars().all()
        return sorted(set(pks)) if len(pks) == until - after else None

    def trim(self, collection_pk: int, until: int) -> None:
        statement = sa.delete(changes).filter_by(collection_key=collection_pk)
        self._execute(statement.where(changes.c.sequence <= until))


class CheckpointRepository(Repository):
    """Checkpoints are plain arrays, in parts that are rewritten independently."""

    def save(
        self, collection_pk: int, fingerprint: str, part: CheckpointPart, state: ArrayDict
    ) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **state)
        payload = buffer.getvalue()
        self._execute(sa.delete(checkpoints).filter_by(collection_key=collection_pk, part=part))
        values = {
            "collection_key": collection_pk,
            "part": part,
            "format": CHECKPOINT_FORMATS[part],
            "fingerprint": fingerprint,
            "digest": hashlib.sha256(payload).hexdigest(),
            "payload": payload,
        }
        self._execute(sa.insert(checkpoints), values)

    def load(self, collection_pk: int, fingerprint: str, part: CheckpointPart) -> ArrayDict | None:
        """Return None if the part is absent, corrupt or from another extractor."""
        row = self._find_row(
            sa.select(checkpoints).filter_by(
                collection_key=collection_pk,
                part=part,
                format=CHECKPOINT_FORMATS[part],
                fingerprint=fingerprint,
            )
        )
        if row is None or hashlib.sha256(row.payload).hexdigest() != row.digest:
            return None
        with np.load(io.BytesIO(row.payload), allow_pickle=False) as arrays:
            return dict(arrays)

    def delete_all(self, collection_pk: int) -> None:
        self._execute(sa.delete(checkpoints).filter_by(collection_key=collection_pk))
