"""Run the crash test at length: SIGKILL during enrollments, deletions and retrains."""

import tempfile
from pathlib import Path

from benchmarks.harness import create_parser
from tests.crashes import run_crash_test
from tests.postgres import run_postgres


def main() -> None:
    parser = create_parser(__doc__, requires_data=False)
    parser.add_argument("kill_count", type=int, nargs="?", default=200, help="per database (200)")
    kill_count = parser.parse_args().kill_count
    with tempfile.TemporaryDirectory() as directory, run_postgres() as postgres:
        for name, url in (("SQLite", None), ("PostgreSQL", postgres.create_database())):
            write_counts = run_crash_test(kill_count, 1, Path(directory, name), url)
            print(
                f"{name}: {kill_count} kills, no lost or partial write among {write_counts}",
                flush=True,
            )


if __name__ == "__main__":
    main()
