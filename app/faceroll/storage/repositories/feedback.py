"""The source of each confirmed sample, and the templates of rejected faces."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from faceroll.storage.repositories.base import Repository
from faceroll.storage.repositories.embeddings import STORED_DTYPE
from faceroll.storage.tables import rejections, sample_sources
from faceroll_core.arrays import FloatArray
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings

MAX_REJECTIONS_PER_PERSON = 20

_SELECT_SOURCES = sa.select(sample_sources.c.sample_key, sample_sources.c.source).where(
    sample_sources.c.collection_key == sa.bindparam("collection_pk")
)
_SELECT_REJECTIONS = sa.select(*rejections.c["key", "person_key", "embedding"]).where(
    rejections.c.collection_key == sa.bindparam("collection_pk"),
    rejections.c.fingerprint == sa.bindparam("fingerprint"),
)


class Rejection(NamedTuple):
    """It has one template for each extractor that has embedded its face."""

    person_pk: int
    event_hash: str


def hash_event_id(event_id: str) -> str:
    """Return a rejection's event_hash, which is also the source_hash of the event's sample."""
    return hashlib.sha256(event_id.encode()).hexdigest()


class FeedbackRepository(Repository):
    def add_source(self, collection_pk: int, sample_pk: int, source: str) -> None:
        values = {"collection_key": collection_pk, "sample_key": sample_pk, "source": source}
        self._execute(sa.insert(sample_sources), values)

    def get_sources(self, collection_pk: int) -> dict[int, str]:
        """Return the source of each confirmed sample, by sample pk."""
        rows = self._execute(_SELECT_SOURCES, {"collection_pk": collection_pk})
        return {row.sample_key: row.source for row in rows}

    def find_sources(self, sample_pks: Iterable[int]) -> dict[int, str]:
        """Return the source of each of `sample_pks` that is a confirmed sample."""
        query = sa.select(*sample_sources.c["sample_key", "source"])
        rows = self._execute(query.where(sample_sources.c.sample_key.in_(list(sample_pks))))
        return {row.sample_key: row.source for row in rows}

    def add_rejection(
        self, collection_pk: int, rejection: Rejection, fingerprint: str, embedding: FloatArray
    ) -> None:
        """Add a template, and delete the person's oldest beyond MAX_REJECTIONS_PER_PERSON."""
        values = {
            "collection_key": collection_pk,
            "person_key": rejection.person_pk,
            "event_hash": rejection.event_hash,
            "fingerprint": fingerprint,
            "embedding": embedding.astype(STORED_DTYPE).tobytes(),
        }
        self._execute(sa.insert(rejections), values)
        is_of_person = rejections.c.person_key == rejection.person_pk
        oldest_hashes = (
            sa.select(rejections.c.event_hash)
            .where(is_of_person)
            .group_by(rejections.c.event_hash)
            .order_by(sa.func.min(rejections.c.key).desc())
            .offset(MAX_REJECTIONS_PER_PERSON)
        )
        self._execute(
            sa.delete(rejections).where(is_of_person, rejections.c.event_hash.in_(oldest_hashes))
        )

    def list_missing_rejections(self, collection_pk: int, fingerprint: str) -> set[Rejection]:
        """Return the rejections that have no template with `fingerprint`."""
        query = sa.select(*rejections.c["person_key", "event_hash"])
        query = query.filter_by(collection_key=collection_pk)
        rows = self._execute(query.except_(query.filter_by(fingerprint=fingerprint)))
        return {Rejection(*row) for row in rows}

    def load_rejections(self, collection_pk: int, fingerprint: str) -> LabeledEmbeddings | None:
        parameters = {"collection_pk": collection_pk, "fingerprint": fingerprint}
        if not (rows := self._execute(_SELECT_REJECTIONS, parameters).all()):
            return None
        ids, labels, data = zip(*rows, strict=True)
        matrix = np.frombuffer(b"".join(data), STORED_DTYPE).reshape(len(rows), -1)
        return LabeledEmbeddings(np.array(ids), np.array(labels), matrix)

    def move_rejections(self, source_person_pk: int, target_person_pk: int) -> None:
        statement = sa.update(rejections).filter_by(person_key=source_person_pk)
        self._execute(statement.values(person_key=target_person_pk))

    def delete_rejection(self, person_pk: int, event_hash: str) -> bool:
        """Return whether it existed."""
        statement = sa.delete(rejections).filter_by(person_key=person_pk, event_hash=event_hash)
        return bool(self._execute(statement).rowcount)
