"""Reading, moving and deleting enrolled samples."""

from collections.abc import Sequence

from faceroll.domain import CollectionReference, Page, Sample
from faceroll.names import normalize_name
from faceroll.runtime.gallery_cache import GalleryCache
from faceroll.services.coordinates import add_coordinates
from faceroll.services.pagination import build_page, decode_integer_cursor
from faceroll.storage.repositories.samples import make_sample_not_found_error
from faceroll.storage.session import Storage


class SampleService:
    def __init__(self, storage: Storage, galleries: GalleryCache) -> None:
        self._storage = storage
        self._galleries = galleries

    def get_sample(self, reference: CollectionReference, sample_id: str) -> Sample:
        with self._storage.read() as session:
            collection = session.collections.get(reference)
            sample = session.samples.get_by_id(collection.pk, sample_id)
            return add_coordinates(session, self._galleries, collection, [sample])[0]

    def get_chip_jpeg(self, reference: CollectionReference, sample_id: str) -> bytes:
        with self._storage.read() as session:
            sample = session.samples.get_by_id(session.collections.get(reference).pk, sample_id)
            if chip := session.samples.find_chips([sample.pk]).get(sample.pk):
                return chip.jpeg
        raise make_sample_not_found_error()

    def list_by_offset(
        self, reference: CollectionReference, person_name: str | None, offset: int, limit: int
    ) -> tuple[list[Sample], int]:
        """Return a slice of the samples and their total count."""
        person_name = person_name and normalize_name(person_name)
        with self._storage.read() as session:
            collection_pk = session.collections.get(reference).pk
            if person_name and (person := session.people.find_by_name(collection_pk, person_name)):
                person_name = person.name  # the stored spelling
            return session.samples.list_by_offset(collection_pk, person_name, offset, limit)

    def list_with_coordinates(
        self, reference: CollectionReference, limit: int, cursor: str | None
    ) -> Page[Sample]:
        after_pk = decode_integer_cursor(cursor)
        with self._storage.read() as session:
            collection = session.collections.get(reference)
            snapshot = self._galleries.find_snapshot(session, collection)
            if snapshot is None or snapshot.manifold is None:
                return Page([], 0, None)
            total = session.samples.count(collection.pk) - len(snapshot.damaged_pks)
            samples = session.samples.list_after(collection.pk, after_pk, limit + 1)
            page = build_page(samples, limit, total, lambda sample: sample.pk)
            samples = add_coordinates(session, self._galleries, collection, page.items)
        return Page([sample for sample in samples if sample.manifold], total, page.next)

    def move_sample(self, reference: CollectionReference, sample_id: str, person_id: str) -> Sample:
        with self._storage.edit_collection(reference) as (session, collection):
            sample = session.samples.get_by_id(collection.pk, sample_id)
            session.samples.move(sample.pk, session.people.get_by_id(collection.pk, person_id).pk)
            session.changes.append(collection.pk, [sample.pk])
            session.audit.add(
                "sample.moved", reference.actor, collection.pk, [sample.person.id], person_id
            )
        return self.get_sample(reference, sample_id)

    def delete_sample(self, reference: CollectionReference, sample_id: str) -> Sample:
        if deleted_samples := self.delete_samples(reference, [sample_id]):
            return deleted_samples[0]
        raise make_sample_not_found_error()

    def delete_samples(
        self, reference: CollectionReference, sample_ids: Sequence[str]
    ) -> list[Sample]:
        """Return the samples that existed."""
        with self._storage.edit_collection(reference) as (session, collection):
            collection_pk = collection.pk
            samples = [
                sample
                for sample_id in dict.fromkeys(sample_ids)
                if (sample := session.samples.find_by_id(collection_pk, sample_id))
            ]
            session.erase_samples(collection_pk, samples, reference.actor)
            return samples
