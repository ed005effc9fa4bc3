"""Measure webhook latency, and check delivery while the leader of two replicas is killed."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import create_parser, print_header, print_row
from tests.photos import read_orl_image
from tests.postgres import run_postgres
from tests.service import ApiClient, run_server_process, wait_until
from tests.webhook_crashes import is_leader, run_webhook_crash_test
from tests.webhook_receiver import run_receiver


def measure_latency(label: str, api: ApiClient, event_count: int) -> None:
    """Print the time from each identify response to its message, beside a stalled receiver."""
    image, response_times = read_orl_image(1, 1), {}
    api.enroll(1)
    with run_receiver() as receiver, run_receiver(lambda _: (time.sleep(60) or 500, {})) as stalled:
        receiver.register(api)
        stalled.register(api)
        api.identify_faces(image, source="warm-up")
        receiver.wait_for_source("warm-up")
        for source in map(str, range(event_count)):
            api.identify_faces(image, source=source)
            response_times[source] = time.monotonic()
            time.sleep(0.1)
        receiver.wait_for_source(source)
    latencies_ms = [
        1e3 * (attempt.time - response_times[attempt.body["data"]["source"]])
        for attempt in receiver.accepted[1:]
    ]
    percentiles = np.percentile(latencies_ms, (50, 95, 100))
    print_row(label, len(latencies_ms), *(f"{value:.0f}" for value in percentiles))


def main() -> None:
    parser = create_parser(__doc__, requires_data=False)
    parser.add_argument("--events", type=int, default=200, help="per latency row; 0 for none (200)")
    parser.add_argument("--kills", type=int, default=50, help="0 for none (50)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, run_postgres() as postgres:
        directory = Path(name)
        if arguments.events:
            print_header("Setup", "Events", "Median (ms)", "95th percentile (ms)", "Maximum (ms)")
            with run_server_process(directory / "sqlite") as api:
                measure_latency("SQLite", api, arguments.events)
            url = postgres.create_database()
            with (
                run_server_process(directory / "first", database_url=url) as first,
                run_server_process(directory / "second", database_url=url) as second,
            ):
                leader = wait_until(lambda: next(filter(is_leader, (first, second)), None))
                follower = second if leader is first else first
                measure_latency("PostgreSQL, identify on the follower", follower, arguments.events)
        if arguments.kills:
            url = postgres.create_database()
            counts = run_webhook_crash_test(arguments.kills, directory, url, profile="classic")
            print(f"\n{arguments.kills} kills, every event delivered under one id: {counts}")


if __name__ == "__main__":
    main()
