"""Templates, each tagged with the fingerprint of the extractor that computed it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

import numpy as np
import sqlalchemy as sa

from faceroll.domain import Template
from faceroll.storage.repositories.base import QUERY_BATCH_SIZE, Repository
from faceroll.storage.repositories.samples import build_after_filter
from faceroll.storage.tables import samples, vectors
from faceroll_core.arrays import FloatArray
from faceroll_core.embedding.extractor import Extractor
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings

STORED_DTYPE = np.dtype("<f4")
MAX_SQUARED_NORM = 1.1  # embeddings have at most unit length

_INSERT = sa.insert(vectors)
_SELECT_BY_PKS = (
    sa.select(samples.c.key, samples.c.person_key, vectors.c.data)
    .join(vectors, vectors.c.sample_key == samples.c.key)
    .where(
        vectors.c.fingerprint == sa.bindparam("fingerprint"),
        sa.func.length(vectors.c.data) == sa.bindparam("byte_count"),
        samples.c.key.in_(sa.bindparam("pks", expanding=True)),
    )
    .order_by(samples.c.key)
)


class EmbeddingRepository(Repository):
    def add(self, sample_pk: int, fingerprint: str, embedding: FloatArray) -> None:
        data = embedding.astype(STORED_DTYPE).tobytes()
        self._execute(_INSERT, {"sample_key": sample_pk, "fingerprint": fingerprint, "data": data})

    def replace(self, sample_pk: int, fingerprint: str, embedding: FloatArray) -> None:
        self._execute(sa.delete(vectors).filter_by(sample_key=sample_pk, fingerprint=fingerprint))
        self.add(sample_pk, fingerprint, embedding)

    def iter_batches(self, extractor: Extractor, pks: Sequence[int]) -> Iterator[LabeledEmbeddings]:
        """Yield the templates of these samples. Deleted samples and corrupt rows are omitted."""
        parameters = {
            "fingerprint": extractor.fingerprint,
            "byte_count": extractor.dimensions * STORED_DTYPE.itemsize,
        }
        for batch_pks in batched(pks, QUERY_BATCH_SIZE, strict=False):
            if rows := self._execute(_SELECT_BY_PKS, {**parameters, "pks": batch_pks}).all():
                ids, labels, data = zip(*rows, strict=True)
                matrix = np.frombuffer(b"".join(data), STORED_DTYPE).reshape(len(rows), -1)
                batch = LabeledEmbeddings(np.array(ids), np.array(labels), matrix)
                squared_norms = np.einsum("nd,nd->n", matrix, matrix)
                is_valid = (squared_norms > 0) & (squared_norms < MAX_SQUARED_NORM)
                yield batch if is_valid.all() else batch[is_valid]

    def load(self, extractor: Extractor, pks: Sequence[int]) -> LabeledEmbeddings:
        return LabeledEmbeddings.concatenate(list(self.iter_batches(extractor, pks)))

    def list_by_person(self, person_pk: int) -> list[Template]:
        query = sa.select(samples.c.id, vectors.c.fingerprint, vectors.c.data).join(vectors)
        return [
            Template(
                id_,
                fingerprint,
                np.frombuffer(data, STORED_DTYPE, len(data) // STORED_DTYPE.itemsize).tolist(),
            )
            for id_, fingerprint, data in self._execute(
                query.where(samples.c.person_key == person_pk)
            )
        ]

    def list_missing(
        self, collection_pk: int, fingerprint: str, after_pk: int, limit: int
    ) -> list[int]:
        """Return the pks of the next samples that have no template from this extractor."""
        has_template = sa.exists().where(
            vectors.c.sample_key == samples.c.key, vectors.c.fingerprint == fingerprint
        )
        query = sa.select(samples.c.key).where(
            build_after_filter(collection_pk, after_pk), ~has_template
        )
        return list(self._execute(query.order_by(samples.c.key).limit(limit)).scalars())

    def delete_other_fingerprints(self, collection_pk: int, fingerprints: Iterable[str]) -> None:
        sample_pks = sa.select(samples.c.key).filter_by(collection_key=collection_pk)
        self._execute(
            sa.delete(vectors).where(
                vectors.c.sample_key.in_(sample_pks),
                vectors.c.fingerprint.not_in(list(fingerprints)),
            )
        )
