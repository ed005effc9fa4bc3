import random
import sqlite3
import threading
from contextlib import closing, suppress

import pytest

from faceroll.storage.database import Database
from faceroll.storage.page_scrubber import DatabaseBusyError, PageScrubber


@pytest.fixture
def database(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path / 'test.db'}")) as database:
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("CREATE TABLE t (name TEXT UNIQUE, data BLOB)")
        yield database


def insert_rows(database, rng, row_count):
    """Some rows need overflow pages, and their data starts like a b-tree page."""
    rows = [
        (rng.randbytes(12).hex(), b"\x0d" * rng.choice([0, 40, 300, 300, 9000]))
        for _ in range(row_count)
    ]
    with database.write() as connection:
        connection.exec_driver_sql("INSERT INTO t VALUES (?, ?)", rows)
    return dict(rows)


def delete_rows(database, names):
    with database.write() as connection:
        connection.exec_driver_sql("DELETE FROM t WHERE name = ?", [(name,) for name in names])


def find_in_files(database, names):
    stored_bytes = b"".join(path.read_bytes() for path in database.file.parent.iterdir())
    return [name for name in names if name.encode() in stored_bytes]


def assert_contents(database, expected_rows):
    with database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        assert dict(connection.exec_driver_sql("SELECT * FROM t").all()) == expected_rows


def test_scrubbing_removes_the_copies_that_secure_delete_leaves(database):
    rng = random.Random(0)
    rows = insert_rows(database, rng, 3000)
    deleted_names = rng.sample(sorted(rows), 1000)
    delete_rows(database, deleted_names)
    with database.read() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
    remaining_names = find_in_files(database, deleted_names)
    assert remaining_names, "the test needs stale copies"

    PageScrubber(database).scrub()
    # A pooled connection that still cached the old pages would write the copies back.
    rows |= insert_rows(database, rng, 100)
    assert find_in_files(database, remaining_names) == []
    assert_contents(database, {name: rows[name] for name in rows.keys() - set(deleted_names)})


def test_scrubbing_beside_another_writer_changes_no_row(database):
    rng, rows = random.Random(1), {}

    def write_rows():
        # Its own write lock, as in another process.
        with closing(Database(str(database.engine.url))) as other:
            for _ in range(40):
                rows.update(insert_rows(other, rng, 60))
                names = rng.sample(sorted(rows), 30)
                delete_rows(other, names)
                for name in names:
                    del rows[name]

    writer = threading.Thread(target=write_rows)
    writer.start()
    while writer.is_alive():
        with suppress(DatabaseBusyError):
            PageScrubber(database).scrub()
    assert len(rows) == 1200
    assert_contents(database, rows)


def test_a_reader_of_an_old_snapshot_delays_scrubbing(database):
    rows = insert_rows(database, random.Random(2), 10)
    with closing(sqlite3.connect(database.file)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM t").fetchall()
        delete_rows(database, rows)
        with pytest.raises(DatabaseBusyError):
            PageScrubber(database).scrub()
    PageScrubber(database).scrub()
    assert find_in_files(database, rows) == []
