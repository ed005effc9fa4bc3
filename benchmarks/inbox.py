"""Measure the inbox through a server: precision and recall on LFW, and its cost with many faces."""

import random
import tempfile
import uuid
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import sqlalchemy as sa

from benchmarks.clustering import compute_pairwise_metrics
from benchmarks.harness import (
    LFW_HELD_OUT,
    Dataset,
    create_parser,
    measure_wall_ms,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.services import Json, ServiceClient, run_faceroll, wait_until
from benchmarks.synthetic import DEFAULT_COLLECTION_PK
from faceroll.storage import tables
from faceroll.storage.database import Database
from faceroll.storage.repositories.embeddings import STORED_DTYPE

MAX_PHOTOS_PER_PERSON = 10  # so that one frequent person does not supply most pairs
POLL_INTERVAL_S = 0.05


def select_photos(dataset: Dataset, photo_count: int) -> list[Path]:
    """Return the photos of random people, in a random order."""
    generator = random.Random(0)
    people = generator.sample(list(dataset.values()), len(dataset))
    photos = [photo for photos in people for photo in photos[:MAX_PHOTOS_PER_PERSON]]
    return generator.sample(photos[:photo_count], len(photos[:photo_count]))


def record_photo(client: ServiceClient, photo: Path, source: str) -> int:
    """Return the number of faces."""
    response = client.post_image("/v1/identify", photo.read_bytes(), source=source)
    return len(response.raise_for_status().json()["faces"])


def list_items(client: ServiceClient, path: str) -> list[Json]:
    page = client.get_json(path, limit=1000)
    items: list[Json] = page["items"]
    while page["next"]:
        page = client.get_json(path, limit=1000, cursor=page["next"])
        items += page["items"]
    return items


def print_accuracy(client: ServiceClient, photos: list[Path]) -> None:
    """Photos with several faces are clustered too, but not scored: their faces have no labels."""
    face_counts = [record_photo(client, photo, str(i)) for i, photo in enumerate(photos)]

    def list_labels() -> dict[str, int]:
        clusters = enumerate(list_items(client, "/v1/unknowns"))
        return {event_id: label for label, c in clusters for event_id in c["event_ids"]}

    wait_until(lambda: len(list_labels()) == sum(face_counts), POLL_INTERVAL_S)
    labels = list_labels()
    events = [e for e in list_items(client, "/v1/events") if face_counts[int(e["source"])] == 1]
    identities = np.array([photos[int(event["source"])].parent.name for event in events])
    _, sizes = np.unique(identities, return_counts=True)
    metrics = compute_pairwise_metrics(identities, np.array([labels[e["id"]] for e in events]))
    print_header("Faces", "Scored faces", "People", "Mated pairs", "Precision", "Recall")
    pair_count = (sizes * (sizes - 1) // 2).sum()
    print_row(len(labels), len(events), len(sizes), pair_count, *(f"{m:.4f}" for m in metrics))


def insert_faces(database: Database, face_count: int) -> None:
    """Add clusters of one face each, the worst case, with random embeddings."""
    generator, now = np.random.default_rng(0), datetime.now(UTC)
    with database.write() as connection:
        face = connection.execute(sa.select(tables.event_faces).limit(1)).one()._asdict()
        dimension_count = len(np.frombuffer(face["embedding"], STORED_DTYPE))
        first_pk = connection.execute(sa.select(sa.func.max(tables.events.c.key))).scalar_one() + 1
        pks = range(first_pk, first_pk + face_count)
        common = {"collection_key": DEFAULT_COLLECTION_PK, "created_at": now}
        event = {**common, "end_time": now, "source": "synthetic", "decision": "unknown"}
        connection.execute(tables.events.insert(), [{**event, "key": pk} for pk in pks])
        embeddings = generator.normal(size=(face_count, dimension_count)).astype(STORED_DTYPE)
        connection.execute(
            tables.event_faces.insert(),
            [
                {**face, "event_key": pk, "embedding": embedding.tobytes(), "jpeg": b""}
                for pk, embedding in zip(pks, embeddings, strict=True)
            ],
        )
        connection.execute(
            tables.unknown_faces.insert(),
            [
                {**common, "event_key": pk, "cluster_id": str(uuid.uuid4()), "is_pending": False}
                for pk in pks
            ],
        )


def print_cost(client: ServiceClient, photos: list[Path]) -> None:
    def get_latest_time() -> str:
        return str(client.get_json("/v1/unknowns", limit=1)["items"][0]["last_time"])

    latencies_ms = []
    for photo in photos:
        previous_time = get_latest_time()
        if record_photo(client, photo, uuid.uuid4().hex):
            is_listed = partial(lambda time: get_latest_time() != time, previous_time)
            latencies_ms.append(measure_wall_ms(wait_until, is_listed, POLL_INTERVAL_S))
    page_ms = [measure_wall_ms(client.get_json, "/v1/unknowns") for _ in range(9)]
    print_header("Clusters", "A page (ms)", "Until a new face is listed (ms)")
    total = client.get_json("/v1/unknowns")["total"]
    print_row(total, round(median(page_ms)), round(median(latencies_ms)))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--photo-count", type=int, default=600)
    parser.add_argument("--synthetic-face-count", type=int, default=30_000)
    arguments, resources = parse_arguments(parser)
    photos = select_photos(resources.load_dataset(LFW_HELD_OUT), arguments.photo_count)
    with (
        tempfile.TemporaryDirectory() as name,
        run_faceroll(resources, data_dir=Path(name)) as client,
    ):
        settings = {"unknown_retention_days": 1}
        client.send_request("PATCH", "/v1/collections/default", json=settings).raise_for_status()
        print_accuracy(client, photos)
        with closing(Database(f"sqlite:///{name}/faceroll.db")) as database:
            insert_faces(database, arguments.synthetic_face_count)
        print_cost(client, photos[:15])


if __name__ == "__main__":
    main()
