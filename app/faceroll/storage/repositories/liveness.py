"""The examples from which each source's liveness calibration is fitted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched, compress
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from faceroll.domain import Template
from faceroll.storage.repositories.base import QUERY_BATCH_SIZE, Repository, Row, to_utc
from faceroll.storage.repositories.embeddings import STORED_DTYPE
from faceroll.storage.tables import liveness_examples as examples
from faceroll_core.liveness.examples import Identity, LivenessExample, match_person

MAX_EXAMPLES_PER_KIND = 100  # of one source

_VERSION_COLUMNS: list[Any] = [sa.func.count(), sa.func.max(examples.c.key)]
_SELECT_VERSION = sa.select(*_VERSION_COLUMNS).where(
    examples.c.collection_key == sa.bindparam("collection_pk"),
    examples.c.source == sa.bindparam("source"),
)


class ExamplesVersion(NamedTuple):
    """Changes with every insertion and deletion, since keys are never reused."""

    example_count: int
    last_pk: int | None


@dataclass(frozen=True)
class StoredExample:
    pk: int
    source: str
    created_at: datetime
    example: LivenessExample


class LivenessRepository(Repository):
    def add_examples(
        self, collection_pk: int, source: str, new_examples: Iterable[LivenessExample]
    ) -> None:
        """Add them, and delete each kind's oldest beyond MAX_EXAMPLES_PER_KIND."""
        scope = {"collection_key": collection_pk, "source": source}
        for example in new_examples:
            values = {
                "is_live": example.is_live,
                "features": example.features.astype(STORED_DTYPE).tobytes(),
                "fingerprint": example.identity.fingerprint,
                "embedding": example.identity.embedding.astype(STORED_DTYPE).tobytes(),
                "same_person_cosine": example.identity.same_person_cosine,
            }
            self._execute(sa.insert(examples), scope | values)
        for is_live in (False, True):
            query = sa.select(examples.c.key).filter_by(**scope, is_live=is_live)
            oldest_pks = query.order_by(examples.c.key.desc()).offset(MAX_EXAMPLES_PER_KIND)
            self._execute(sa.delete(examples).where(examples.c.key.in_(oldest_pks)))

    def get_version(self, collection_pk: int, source: str) -> ExamplesVersion:
        row = self._find_row(_SELECT_VERSION, collection_pk=collection_pk, source=source)
        return ExamplesVersion(*(row or (0, None)))

    def list_sources(self, collection_pk: int) -> list[str]:
        query = sa.select(examples.c.source).filter_by(collection_key=collection_pk)
        return list(self._execute(query.distinct()).scalars())

    def list_fingerprints(self, collection_pk: int) -> set[str]:
        query = sa.select(examples.c.fingerprint).filter_by(collection_key=collection_pk)
        return set(self._execute(query.distinct()).scalars())

    def list_examples(self, collection_pk: int, source: str | None = None) -> list[StoredExample]:
        """Return them oldest first, of all sources if `source` is None."""
        query = sa.select(examples).filter_by(collection_key=collection_pk)
        if source is not None:
            query = query.filter_by(source=source)
        return [_to_example(row) for row in self._execute(query.order_by(examples.c.key))]

    def copy_source(self, collection_pk: int, source: str, new_source: str) -> None:
        columns = [column for column in examples.c if column.name not in ("key", "source")]
        query = sa.select(*columns, sa.literal(new_source)).order_by(examples.c.key)
        query = query.filter_by(collection_key=collection_pk, source=source)
        self._execute(sa.insert(examples).from_select([*columns, examples.c.source], query))

    def delete_examples(self, pks: Iterable[int]) -> None:
        for batch_pks in batched(pks, QUERY_BATCH_SIZE, strict=False):
            self._execute(sa.delete(examples).where(examples.c.key.in_(batch_pks)))

    def delete_source(self, collection_pk: int, source: str) -> None:
        self._execute(sa.delete(examples).filter_by(collection_key=collection_pk, source=source))


def select_examples_of_person(
    stored: Sequence[StoredExample], templates: Sequence[Template]
) -> list[StoredExample]:
    """Match by face, since a person may be enrolled after the calibration."""
    is_match = match_person(
        [item.example.identity for item in stored],
        [(template.fingerprint, np.array(template.values)) for template in templates],
    )
    return list(compress(stored, is_match))


def select_incomparable_examples(
    stored: Sequence[StoredExample], templates: Sequence[Template]
) -> list[StoredExample]:
    """Return those of an earlier extractor, which may or may not show the person of `templates`."""
    fingerprints = {template.fingerprint for template in templates}
    return [
        item
        for item in stored
        if templates and item.example.identity.fingerprint not in fingerprints
    ]


def _to_example(row: Row) -> StoredExample:
    identity = Identity(
        row.fingerprint, np.frombuffer(row.embedding, STORED_DTYPE), row.same_person_cosine
    )
    example = LivenessExample(row.is_live, np.frombuffer(row.features, STORED_DTYPE), identity)
    return StoredExample(row.key, row.source, to_utc(row.created_at), example)
