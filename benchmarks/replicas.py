"""Check read-after-write consistency of two replicas, with a PostgreSQL crash at the midpoint."""

import tempfile
from pathlib import Path

from benchmarks.harness import create_parser, parse_arguments
from faceroll_core.model_registry import DEFAULT_PROFILE
from tests.postgres import run_postgres
from tests.replicas import alternate_replicas
from tests.service import run_server_process

WRITES_PER_CYCLE = 4


def main() -> None:
    parser = create_parser(__doc__, requires_data=False)
    parser.add_argument("--cycles", type=int, default=250, help="each makes four writes (250)")
    arguments, resources = parse_arguments(parser)
    with run_postgres() as postgres, tempfile.TemporaryDirectory() as directory:
        settings = {
            "profile": DEFAULT_PROFILE.name,
            "models_dir": resources.models_directory,
            "database_url": postgres.create_database(),
        }

        def restart_postgres() -> None:
            postgres.stop()
            postgres.start()

        with (
            run_server_process(Path(directory, "first"), **settings) as first,
            run_server_process(Path(directory, "second"), **settings) as second,
        ):
            first.enroll_many(range(1, 11))
            alternate_replicas(first, second, arguments.cycles, restart_postgres)
            second.wait_until_idle()
    print(f"{WRITES_PER_CYCLE * arguments.cycles:,} writes, no stale read")


if __name__ == "__main__":
    main()
