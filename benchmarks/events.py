"""Measure what recording adds to identify, and queries and retention with many events."""

import tempfile
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    LFW_HELD_OUT,
    create_parser,
    measure_interleaved_ms,
    measure_wall_ms,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.images import list_first_photos
from benchmarks.services import ServiceClient, label_photos, run_faceroll
from benchmarks.synthetic import DEFAULT_COLLECTION_PK
from faceroll.storage import tables
from faceroll.storage.database import Database

PERSON_COUNT = 150
HISTORY = timedelta(days=29)


def insert_events(database: Database, event_count: int) -> None:
    """Spread the events evenly over HISTORY and three sources. One in ten has no match."""
    start_time = datetime.now(UTC) - HISTORY

    def build_row(index: int) -> dict[str, object]:
        event_time = start_time + HISTORY * index / event_count
        return {
            "id": str(uuid.uuid4()),
            "collection_key": DEFAULT_COLLECTION_PK,
            "created_at": event_time,
            "end_time": event_time,
            "source": f"door-{index % 3}",
            "decision": "match" if index % 10 else "unknown",
            "person_key": 1 + index % (PERSON_COUNT - 1) if index % 10 else None,
        }

    for indexes in batched(range(event_count), 100_000, strict=False):
        with database.write() as connection:
            connection.execute(tables.events.insert(), list(map(build_row, indexes)))


def print_recording_cost(client: ServiceClient, photos: list[Path]) -> None:
    def identify_photo(fields: dict[str, str], photo: Path) -> None:
        client.post_image("/v1/identify", photo.read_bytes(), **fields).raise_for_status()

    functions = [partial(identify_photo, fields) for fields in ({}, {"source": "door"})]
    plain_ms, recorded_ms = measure_interleaved_ms(functions, photos)
    print_row("Identify without a source", plain_ms)
    print_row("Identify with a source", recorded_ms)


def print_query_times(client: ServiceClient) -> None:
    day = str(datetime.now(UTC).date() - timedelta(days=10))
    queries = {
        "A page of events": ("/v1/events", {}),
        "A page of one source's strangers": (
            "/v1/events",
            {"source": "door-1", "decision": "unknown"},
        ),
        "A page of one person's": (
            "/v1/events",
            {"person_id": client.get_json("/v1/people")["items"][0]["id"]},
        ),
        "A day's attendance": ("/v1/attendance", {"date": day}),
    }
    for label, (path, params) in queries.items():
        print_row(
            label,
            round(
                median(measure_wall_ms(partial(client.get_json, path, **params)) for _ in range(9)),
                1,
            ),
        )


def print_enrollment_times(client: ServiceClient, label: str, photos: list[Path]) -> None:
    durations_ms = []
    for photo in photos:
        durations_ms.append(
            measure_wall_ms(partial(client.enroll_image, photo.stem, photo.read_bytes()))
        )
        time.sleep(0.05)
    print_row(f"{label}, median", round(median(durations_ms), 1))
    print_row(f"{label}, slowest", round(max(durations_ms), 1))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("event_count", type=int, nargs="?", default=1_000_000)
    arguments, resources = parse_arguments(parser)
    photos = list_first_photos(resources.load_dataset(LFW_HELD_OUT))
    print_header("Operation", "ms")
    with (
        tempfile.TemporaryDirectory() as name,
        run_faceroll(resources, data_dir=Path(name)) as client,
    ):
        client.enroll_gallery(label_photos(photos[:PERSON_COUNT]))
        client.wait_until_idle()
        with closing(Database(f"sqlite:///{name}/faceroll.db")) as database:
            insert_events(database, arguments.event_count)
        print_query_times(client)
        print_recording_cost(client, photos[: PERSON_COUNT + 50])
        print_enrollment_times(client, "Enroll", photos[200:260])
        client.send_request("PATCH", "/v1/collections/default", json={"event_retention_days": 1})
        print_enrollment_times(client, "Enroll while most events expire", photos[260:320])


if __name__ == "__main__":
    main()
