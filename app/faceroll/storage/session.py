"""The entry point of the package: repositories that share one connection."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from faceroll.audit_actions import AuditAction
from faceroll.domain import Actor, Collection, CollectionReference, Person, Sample
from faceroll.settings import Settings
from faceroll.storage.database import Database
from faceroll.storage.migration import migrate_database
from faceroll.storage.repositories.api_keys import ApiKeyRepository
from faceroll.storage.repositories.audit import AuditRepository
from faceroll.storage.repositories.cameras import CameraRepository
from faceroll.storage.repositories.collections import CollectionRepository
from faceroll.storage.repositories.embedders import EmbedderRepository
from faceroll.storage.repositories.embeddings import EmbeddingRepository
from faceroll.storage.repositories.events import EventRepository
from faceroll.storage.repositories.feedback import FeedbackRepository
from faceroll.storage.repositories.jobs import ErasureRepository, JobRepository
from faceroll.storage.repositories.liveness import (
    LivenessRepository,
    select_examples_of_person,
    select_incomparable_examples,
)
from faceroll.storage.repositories.model_state import ChangeLogRepository, CheckpointRepository
from faceroll.storage.repositories.mqtt import MqttRepository
from faceroll.storage.repositories.outbox import OutboxRepository
from faceroll.storage.repositories.people import PersonRepository
from faceroll.storage.repositories.samples import DismissalRepository, SampleRepository
from faceroll.storage.repositories.unknowns import UnknownRepository
from faceroll.storage.repositories.webhooks import WebhookRepository


class Session:
    def __init__(self, connection: sa.Connection) -> None:
        self.api_keys = ApiKeyRepository(connection)
        self.audit = AuditRepository(connection)
        self.cameras = CameraRepository(connection)
        self.changes = ChangeLogRepository(connection)
        self.checkpoints = CheckpointRepository(connection)
        self.collections = CollectionRepository(connection)
        self.dismissals = DismissalRepository(connection)
        self.embedders = EmbedderRepository(connection)
        self.embeddings = EmbeddingRepository(connection)
        self.erasures = ErasureRepository(connection)
        self.events = EventRepository(connection)
        self.outbox = OutboxRepository(connection)
        self.feedback = FeedbackRepository(connection)
        self.jobs = JobRepository(connection)
        self.liveness = LivenessRepository(connection)
        self.mqtt = MqttRepository(connection)
        self.people = PersonRepository(connection)
        self.samples = SampleRepository(connection)
        self.unknowns = UnknownRepository(connection)
        self.webhooks = WebhookRepository(connection)

    def erase_samples(self, collection_pk: int, samples: Sequence[Sample], actor: Actor) -> None:
        """Delete samples of one collection, and queue their erasure."""
        if not samples:
            return
        # Without templates, a person's examples could not be found when they are deleted later.
        self._erase_liveness_examples(collection_pk, self._iter_emptied_person_pks(samples))
        for sample in samples:
            self.samples.delete(sample.pk)
        self.changes.append(collection_pk, [sample.pk for sample in samples])
        self.erasures.add(collection_pk)
        person_ids = [sample.person.id for sample in samples]
        self.audit.add("sample.deleted", actor, collection_pk, person_ids)

    def erase_people(
        self,
        people: Sequence[Person],
        action: AuditAction,
        actor: Actor,
        target_id: str | None = None,
    ) -> list[Sample]:
        """Delete people of one collection, queue their erasure, and return their samples."""
        if not people:
            return []
        collection_pk, person_pks = people[0].collection_pk, [person.pk for person in people]
        self._erase_liveness_examples(collection_pk, person_pks)
        samples = self.samples.list_by_people(person_pks)
        self.people.delete(people)
        self.changes.append(collection_pk, [sample.pk for sample in samples])
        self.erasures.add(collection_pk)
        self.audit.add(action, actor, collection_pk, [person.id for person in people], target_id)
        return samples

    def _erase_liveness_examples(self, collection_pk: int, person_pks: Iterable[int]) -> None:
        """Delete the examples that show these people, or that cannot be compared with them."""
        if not (stored := self.liveness.list_examples(collection_pk)):
            return
        for person_pk in person_pks:
            templates = self.embeddings.list_by_person(person_pk)
            erased = select_examples_of_person(stored, templates)
            erased += select_incomparable_examples(stored, templates)
            self.liveness.delete_examples(item.pk for item in erased)

    def _iter_emptied_person_pks(self, samples: Sequence[Sample]) -> Iterator[int]:
        """Yield the people who have no sample other than `samples`."""
        sample_pks = {sample.pk for sample in samples}
        for person_pk in {sample.person.pk for sample in samples}:
            if all(sample.pk in sample_pks for sample in self.samples.list_by_person(person_pk)):
                yield person_pk


class Storage:
    """Opens and migrates the configured database."""

    def __init__(self, settings: Settings) -> None:
        settings.prepare_data_directory()
        self.database = Database(settings.get_database_url())
        migrate_database(self.database)
        self.last_write_time = time.monotonic()  # of this process

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Open a session in which each query sees the latest committed state."""
        with self.database.read() as connection:
            yield Session(connection)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a session that is one transaction."""
        with self.database.write() as connection:
            yield Session(connection)
        self.last_write_time = time.monotonic()

    @contextmanager
    def edit_collection(
        self, reference: CollectionReference
    ) -> Iterator[tuple[Session, Collection]]:
        """Open a transaction that holds the collection's lock."""
        with self.write() as session:
            yield session, session.collections.get(reference, for_update=True)
