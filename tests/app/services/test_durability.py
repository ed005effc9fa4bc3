import os
import signal
import socket
import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.crashes import run_crash_test
from tests.photos import read_orl_image
from tests.service import ADMIN_KEY, parse_problem, run_app_in_process, run_server_process

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def test_nothing_acknowledged_is_lost_to_kills(storage_options):
    assert run_crash_test(6, seed=0, **storage_options)["enrollments"] >= 5


def test_sigterm_lets_a_request_finish(tmp_path):
    photo = read_orl_image(1, 1)
    head = (
        f"POST /v1/enroll?person=Ada HTTP/1.1\r\nHost: x\r\nX-API-Key: {ADMIN_KEY}\r\n"
        f"Expect: 100-continue\r\nContent-Type: image/jpeg\r\nContent-Length: {len(photo)}\r\n\r\n"
    )
    with (
        run_server_process(tmp_path / "data") as api,
        socket.create_connection(("127.0.0.1", api.http.base_url.port)) as client,
        client.makefile("rb") as responses,
    ):
        client.sendall(head.encode())
        assert b"100" in responses.readline() + responses.readline()
        api.process.send_signal(signal.SIGTERM)
        client.sendall(photo)
        assert b"201" in responses.readline()
        assert api.process.wait(60) in (0, -signal.SIGTERM)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_is_named_loses_nothing_and_recovers(tmp_path):
    with run_server_process(tmp_path / "data") as api:
        api.enroll_many([1])
        process = psutil.Process(api.process.pid)
        default = process.rlimit(psutil.RLIMIT_FSIZE)
        wal_size = (tmp_path / "data/faceroll.db-wal").stat().st_size
        process.rlimit(psutil.RLIMIT_FSIZE, (wal_size, default[1]))
        responses = [
            api.post_images("/v1/enroll", read_orl_image(p, 1), person=f"p{p}")
            for p in range(2, 12)
        ]
        assert parse_problem(responses[-1]) == (507, "storage_full")
        assert api.identify_name(read_orl_image(1, 1)) == "p1"
        process.rlimit(psutil.RLIMIT_FSIZE, default)
        api.enroll(20)
        assert api.wait_until_idle()["people"] == 2 + sum(
            response.is_success for response in responses
        )


def test_a_lost_database_is_named_and_recovers(tmp_path, postgres):
    with run_app_in_process(tmp_path, database_url=postgres.create_database()) as api:
        api.enroll(1)
        postgres.stop()
        try:
            assert parse_problem(api.post_images("/v1/identify", read_orl_image(1, 1))) == (
                503,
                "database_unavailable",
            )
            assert parse_problem(api.http.get("/readyz")) == (503, "database_unavailable")
            assert api.http.get("/healthz").status_code == api("GET", "/metrics").status_code == 200
        finally:
            postgres.start()
        assert api.identify_name(read_orl_image(1, 1)) == "p1"
        api.enroll(2)
        assert api.wait_until_idle()["people"] == 2


def test_a_live_backup_of_sqlite_restores(tmp_path):
    (tmp_path / "restored").mkdir()
    with run_app_in_process(tmp_path / "live") as api:
        api.enroll_many(range(1, 6))
        api.enroll(6)
        with closing(sqlite3.connect(tmp_path / "live/faceroll.db")) as live:
            live.execute("VACUUM INTO ?", [str(tmp_path / "restored/faceroll.db")])
    with run_app_in_process(tmp_path / "restored") as api:
        assert api.wait_until_idle()["samples"] == 28
        assert api.identify_name(read_orl_image(6, 1)) == "p6"


def test_a_dump_of_postgresql_restores(tmp_path, postgres):
    live, restored = postgres.create_database(), postgres.create_database()
    with run_app_in_process(tmp_path, database_url=live) as api:
        api.enroll_many(range(1, 6))
        postgres.run("pg_dump", "-Fc", "-f", "dump", live)
    postgres.run("pg_restore", "-d", restored, "dump")
    with run_app_in_process(tmp_path, database_url=restored) as api:
        api.enroll(6)
        assert [api.identify_name(read_orl_image(person, 1)) for person in (5, 6)] == ["p5", "p6"]
