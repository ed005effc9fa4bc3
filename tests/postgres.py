"""A real PostgreSQL server that the tests start themselves."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg


def find_postgres_directory():
    """The directory with initdb: on the path, as conda-forge has it, or where Debian keeps it."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, directory):
        self.directory = directory
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self.user:
            shutil.chown(directory, self.user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.run("initdb", "-D", "data", "-U", "faceroll", "-A", "trust", "-E", "UTF8", "--no-sync")

    def run(self, program, *arguments):
        command = [find_postgres_directory() / program, *arguments]
        subprocess.run(
            command, cwd=self.directory, user=self.user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories=''"
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """As a crash would."""
        self.run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def create_database(self):
        name, server = f"t{uuid.uuid4().hex}", f"postgresql://faceroll@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def run_postgres():
    with tempfile.TemporaryDirectory() as directory:
        server = Postgres(directory)
        server.start()
        try:
            yield server
        finally:
            server.stop()
