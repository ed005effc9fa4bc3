"""Large galleries, synthesized from real embeddings and inserted directly into a database."""

import secrets
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.harness import LFW_HELD_OUT, Resources
from benchmarks.images import list_mated_pairs, load_image
from benchmarks.services import ServiceClient, run_faceroll
from faceroll.domain import PersonAttributes
from faceroll.storage import tables
from faceroll.storage.database import Database
from faceroll.storage.repositories.people import build_person_columns
from faceroll_core.arrays import FloatArray, l2_normalize
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.model_registry import DEFAULT_PROFILE

SOURCE_PERSON_COUNT = 300
SAMPLES_PER_PERSON = 5
BATCH_SIZE = 10_000
MAX_SAMPLES_WITH_CHIPS = 100_000  # larger galleries store empty JPEGs, to limit disk use
DEFAULT_COLLECTION_PK = 1


class SyntheticPopulation:
    """Generates embeddings with the between-class and within-class covariance of real ones.

    A class mean is a Gaussian combination of real class means. A sample adds a Gaussian
    combination of real within-class deviations.
    """

    def __init__(self, resources: Resources) -> None:
        pipeline, embeddings = resources.create_pipeline(DEFAULT_PROFILE.name), []
        for pair in list_mated_pairs(resources.load_dataset(LFW_HELD_OUT))[:SOURCE_PERSON_COUNT]:
            for image in map(load_image, pair):
                face = pipeline.detect_faces(image)[0]
                embeddings.append(pipeline.extract_features(image, [face])[0].embedding)
        first, second = np.array(embeddings[::2]), np.array(embeddings[1::2])
        self._means, self._deviations = (first + second) / 2, (first - second) / 2
        # Every synthetic sample stores the chip, box and quality of the last real face.
        self._chip, self._quality = pipeline.encode_face(image, face)
        self._box = face.box
        self._fingerprint = pipeline.profile.extractor.fingerprint

    def generate_batches(self, sample_count: int, seed: int = 0) -> Iterator[LabeledEmbeddings]:
        """Yield `sample_count` samples. `seed` changes the samples, but not the class means."""
        source_count = len(self._means)
        for start in range(0, sample_count, BATCH_SIZE):
            indices = np.arange(start, min(start + BATCH_SIZE, sample_count))
            mean_weights = np.random.default_rng(start).standard_normal(
                (len(indices) // SAMPLES_PER_PERSON, source_count), np.float32
            )
            deviation_weights = np.random.default_rng([start, seed, 1]).standard_normal(
                (len(indices), source_count), np.float32
            )
            embeddings = np.repeat(mean_weights @ self._means, SAMPLES_PER_PERSON, axis=0)
            embeddings += deviation_weights @ self._deviations
            embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
            yield LabeledEmbeddings(indices + 1, indices // SAMPLES_PER_PERSON + 1, embeddings)

    def generate_impostors(self, count: int) -> FloatArray:
        """Return one embedding each of `count` people who are in no gallery."""
        sources = np.vstack([self._means, self._deviations])
        weights = np.random.default_rng([0, 0, 2]).standard_normal(
            (count, len(sources)), np.float32
        )
        return l2_normalize(weights @ sources)

    def insert_samples(self, database: Database, sample_count: int) -> None:
        """Fill the default collection, which must be empty."""
        chip_columns = {
            "jpeg": self._chip.jpeg if sample_count <= MAX_SAMPLES_WITH_CHIPS else b"",
            "landmarks": self._chip.landmarks.tolist(),
            "aligned_by": self._chip.aligned_by,
        }
        sample_columns = {
            "box": self._box._asdict(),
            "quality": asdict(self._quality),
        }
        for batch in self.generate_batches(sample_count):
            sample_pks, person_pks = batch.ids.tolist(), batch.labels.tolist()
            rows_by_table = {
                tables.people: [
                    build_row(pk, **build_person_columns(PersonAttributes(name=f"s{pk}")))
                    for pk in person_pks[::SAMPLES_PER_PERSON]
                ],
                tables.samples: [
                    build_row(
                        pk,
                        person_key=person_pk,
                        source_hash=secrets.token_hex(32),
                        **sample_columns,
                    )
                    for pk, person_pk in zip(sample_pks, person_pks, strict=True)
                ],
                tables.chips: [{"sample_key": pk, **chip_columns} for pk in sample_pks],
                tables.vectors: [
                    {"sample_key": pk, "fingerprint": self._fingerprint, "data": template.tobytes()}
                    for pk, template in zip(sample_pks, batch.embeddings, strict=True)
                ],
            }
            with database.write() as connection:
                for table, rows in rows_by_table.items():
                    connection.execute(table.insert(), rows)
        with database.write() as connection:
            connection.execute(
                tables.collections.update()
                .where(tables.collections.c["key"] == DEFAULT_COLLECTION_PK)
                .values(sequence=sample_count)
            )


def build_row(pk: int, **columns: object) -> dict[str, object]:
    return {
        "key": pk,
        "id": str(uuid.uuid4()),
        "collection_key": DEFAULT_COLLECTION_PK,
        "created_at": datetime.now(UTC),
        **columns,
    }


@contextmanager
def run_populated_faceroll(
    resources: Resources, population: SyntheticPopulation, sample_count: int
) -> Iterator[ServiceClient]:
    """Yield a service that has been restarted after training on `sample_count` samples."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with run_faceroll(resources, data_dir=directory):
            pass  # the first start creates the schema and the default collection
        with closing(Database(f"sqlite:///{directory / 'faceroll.db'}")) as database:
            population.insert_samples(database, sample_count)
        with run_faceroll(resources, data_dir=directory) as client:
            client.wait_until_idle(interval_s=1)
        with run_faceroll(resources, data_dir=directory) as client:
            yield client
