import uuid

import pytest

from tests.postgres import find_postgres_directory, run_postgres
from tests.service import ADMIN_KEY, ApiClient, run_app_in_process, run_cli, run_server_process


@pytest.fixture(scope="session")
def postgres():
    if not find_postgres_directory():
        pytest.skip("needs PostgreSQL's server programs")
    with run_postgres() as server:
        yield server


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def create_database(request):
    """A factory of empty databases' URLs. None means SQLite in the data directory."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").create_database


@pytest.fixture
def storage_options(tmp_path, create_database):
    """A private data directory and database, as arguments for starting a server."""
    return {"directory": tmp_path / "data", "database_url": create_database()}


@pytest.fixture(scope="session")
def server(tmp_path_factory, create_database):
    with run_app_in_process(tmp_path_factory.mktemp("data"), database_url=create_database()) as api:
        yield api


def create_scratch_collection(server):
    name = uuid.uuid4().hex
    server("POST", "/v1/collections", json={"name": name}).raise_for_status()
    yield ApiClient(server.http, name)
    server("DELETE", f"/v1/collections/{name}")


@pytest.fixture
def api(server):
    """An empty collection."""
    yield from create_scratch_collection(server)


@pytest.fixture(scope="session")
def populated_collection(server):
    """People 1 to 12 with five photos each. Tests must not modify it."""
    for api in create_scratch_collection(server):
        api.enrollments = api.enroll_many(range(1, 13))
        yield api


@pytest.fixture(scope="session")
def live_server(tmp_path_factory):
    """A server subprocess."""
    directory = tmp_path_factory.mktemp("live") / "data"
    with run_server_process(directory) as api:
        api.directory = directory
        yield api


@pytest.fixture
def live_collection(live_server):
    """An empty collection of live_server. Its `run_cli` runs a command against it."""
    for api in create_scratch_collection(live_server):
        api.url = live_server.url

        def run(*arguments, collection=api.collection, **settings):
            variables = {"data_dir": live_server.directory, "admin_key": ADMIN_KEY, **settings}
            return run_cli(*arguments, "--collection", collection, **variables)

        api.run_cli = run
        yield api
