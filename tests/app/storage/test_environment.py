"""Full and read-only disks, special characters in paths, and PostgreSQL encodings."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import psutil
import psycopg
import pytest

from tests import service
from tests.photos import read_orl_image
from tests.service import parse_problem, run_app_in_process, run_cli, run_server_process, wait_until

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def run_in_namespace(monkeypatch):
    """Makes faceroll subprocesses start in a private mount namespace, after a shell script."""
    if (
        not shutil.which("unshare")
        or subprocess.run([*UNSHARE_COMMAND, "mount", "-t", "tmpfs", "none", "/mnt"]).returncode
    ):
        pytest.skip("needs user and mount namespaces")

    def set_script(script):
        command = [*UNSHARE_COMMAND, "sh", "-ec", f'{script}\nexec "$@"', "sh", *service.COMMAND]
        monkeypatch.setattr(service, "COMMAND", command)

    return set_script


def test_a_restart_on_a_full_disk_identifies_and_recovers(tmp_path, run_in_namespace):
    saved, directory = tmp_path / "saved", tmp_path / "data"
    with run_app_in_process(saved, admin_key=None) as api:
        api.key = key = api.container.admin_key
        api.enroll_many([1], shots=[1, 2])
    run_in_namespace(
        f"mount -t tmpfs -o size=16m none {directory}; cd {directory}; cp {saved}/* .\n"
        "cat /dev/zero > filler 2> /dev/null || true"
    )
    with run_server_process(directory, admin_key=None) as api:
        api.key, mounted = key, Path(f"/proc/{api.process.pid}/cwd")
        wait_until(lambda: api.http.get("/readyz").is_success)
        assert api.identify_name(read_orl_image(1, 1)) == "p1"
        response = api.post_images("/v1/enroll", read_orl_image(2, 1), person="p2")
        assert parse_problem(response) == (507, "storage_full")
        assert not list(mounted.glob("tmp*"))

        (mounted / "filler").unlink()
        api.enroll(2)
        assert api.wait_until_idle()["people"] == 2
        # The index is a file again, so other processes can open the database.
        wait_until(
            lambda: any(
                mapping.path.endswith("-shm")
                for mapping in psutil.Process(api.process.pid).memory_maps()
            )
        )


def test_a_read_only_data_directory_gives_one_message(tmp_path, run_in_namespace):
    run_in_namespace(f"mount -t tmpfs -o ro none {tmp_path}")
    result = run_cli("serve", data_dir=tmp_path, profile="classic", port=0)
    assert result.returncode == 1
    assert result.stderr == (
        f"faceroll: cannot write to {tmp_path}: its file system is mounted read-only. "
        "Mount it read-write.\n"
    )


def test_a_data_directory_of_another_user_gives_one_message(tmp_path, monkeypatch):
    if not shutil.which("setpriv") or os.getuid() != 0:
        pytest.skip("needs root, to change a directory's owner, and setpriv")
    os.chown(tmp_path, 12345, 12345)
    command = ["setpriv", "--bounding-set=-dac_override", *service.COMMAND]
    monkeypatch.setattr(service, "COMMAND", command)
    result = run_cli("admin-key", data_dir=tmp_path)
    (message,) = result.stderr.splitlines()
    assert "belongs to uid 12345" in message
    assert f"chown -R 0:0 {tmp_path}" in message


@pytest.mark.parametrize("mount_options", ["ro", "size=4k"])
def test_kernels_run_without_a_writable_cache(tmp_path, run_in_namespace, mount_options):
    run_in_namespace(f"mount -t tmpfs -o {mount_options} none {tmp_path}")
    code = (
        "import numpy as np\n"
        "from faceroll_core.jit import compile_kernel\n"
        "@compile_kernel()\n"
        "def get_first(values): return values[0]\n"
        "print(get_first(np.ones(1)))\n"
    )
    script = tmp_path.with_suffix(".py")
    script.write_text(code)
    variables = {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    command = [*service.COMMAND[:-3], sys.executable, script]
    assert subprocess.check_output(command, env=os.environ | variables, text=True) == "1.0\n"


@pytest.mark.skipif(os.name != "posix", reason="needs ? in file names")
@pytest.mark.parametrize("name", ["a?b=c", "a%20b #1 100%"])
def test_the_database_is_in_a_directory_with_url_characters(tmp_path, name):
    with run_app_in_process(tmp_path / name) as api:
        api.enroll(1, [1])
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with closing(sqlite3.connect(tmp_path / name / "faceroll.db")) as connection:
        assert connection.execute("SELECT name FROM people").fetchall() == [("p1",)]


@pytest.mark.skipif(os.name != "posix", reason="needs ? in file names")
@pytest.mark.parametrize(("name", "misplaced_name"), [("a?b", "a"), ("a%20b", "a b/faceroll.db")])
def test_a_misplaced_database_is_refused_until_it_is_moved(tmp_path, name, misplaced_name):
    directory, misplaced_path = tmp_path / name, tmp_path / misplaced_name
    misplaced_path.parent.mkdir(exist_ok=True)
    released_url = f"sqlite:///{directory}/faceroll.db"  # as 0.1.0 built it
    with run_app_in_process(directory, database_url=released_url) as api:
        api.enroll(1, [1])
    result = run_cli("admin-key", data_dir=directory)
    assert result.returncode == 1
    assert f"at {misplaced_path}," in result.stderr
    assert f"move the file to {directory}/faceroll.db" in result.stderr
    misplaced_path.rename(directory / "faceroll.db")
    with run_app_in_process(directory) as api:
        assert api.identify_name(read_orl_image(1, 1)) == "p1"


def create_encoded_database(postgres, encoding):
    url, name = postgres.create_database(), f"t{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        )
    return f"{url.rpartition('/')[0]}/{name}"


def test_a_sql_ascii_database_stores_any_text(tmp_path, postgres):
    url, name = create_encoded_database(postgres, "SQL_ASCII"), "Łukasz 李" * 10
    with run_app_in_process(tmp_path, database_url=url) as api:
        path = f"/v1/people/{api.enroll(1, [1], name=name)['person']['id']}"
        api("PATCH", path, json={"metadata": {"città": "東京 🙂"}}).raise_for_status()
        assert api.get(path)["metadata"] == {"città": "東京 🙂"}
        assert api.identify_name(read_orl_image(1, 1)) == name
        assert api.get("/v1/people", q="李")["total"] == 1


def test_a_latin1_database_names_its_encoding_as_the_cause(tmp_path, postgres):
    url = create_encoded_database(postgres, "LATIN1")
    with run_app_in_process(tmp_path, database_url=url) as api:
        assert api.enroll(1, [1], name="Núñez")["person"]["name"] == "Núñez"
        response = api.post_images("/v1/enroll", read_orl_image(2, 1), person="李")
        assert "ENCODING 'UTF8'" in response.json()["detail"]


def test_the_backup_command_copies_a_live_database(tmp_path):
    live, backup_file = tmp_path / "live", tmp_path / "restored/faceroll.db"
    backup_file.parent.mkdir()
    assert "no database at" in run_cli("backup", backup_file, data_dir=live).stderr
    with run_app_in_process(live) as api:
        api.enroll(1, [1])
        assert run_cli("backup", backup_file, data_dir=live).returncode == 0
    assert "File exists" in run_cli("backup", backup_file, data_dir=live).stderr
    assert stat.S_IMODE(backup_file.stat().st_mode) == 0o600
    with run_app_in_process(backup_file.parent) as api:
        assert api.identify_name(read_orl_image(1, 1)) == "p1"
