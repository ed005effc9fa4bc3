import io
import math
import subprocess
import sys
import time
from email.utils import formatdate
from typing import get_args, get_type_hints

import pytest

from faceroll import Client, data_directory
from faceroll.client import connection, errors, results, retry
from faceroll.errors import ErrorCode
from tests.app.client.failing_server import SUCCESS_BODY, run_failing_server
from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image
from tests.service import ADMIN_KEY


@pytest.fixture
def client(live_collection):
    with Client(live_collection.url, ADMIN_KEY, collection=live_collection.collection) as client:
        yield client


def test_enroll_and_identify_accept_paths_bytes_and_files(client, tmp_path):
    (path := tmp_path / "Zoë 1.pgm").write_bytes(read_orl_image(1, 1))
    enrollment = client.enroll(
        "Zoë", path, str(path), read_orl_image(1, 2), io.BytesIO(read_orl_image(1, 3)), metadata="7"
    )
    assert [sample["duplicate"] for sample in enrollment["samples"]] == [False, True, False, False]
    identification = client.identify(path, top_k=1)
    assert identification["faces"][0]["person"] == {**enrollment["person"], "metadata": "7"}
    verification = client.verify(read_orl_image(1, 1), person="ZOË")
    assert verification["decision"] == "match"
    assert (
        client.verify(read_orl_image(1, 1), reference=read_orl_image(30, 1))["decision"]
        == "unknown"
    )
    for response, result_type in [
        (enrollment, results.Enrollment),
        (enrollment["samples"][0], results.EnrolledSample),
        (identification, results.Identification),
        (identification["faces"][0], results.Face),
        (verification, results.Verification),
        (client.model(), results.ModelStatus),
        (client.job(client.retrain()["id"]), results.Job),
        (client.create_key("identify"), results.IssuedKey),
    ]:
        assert response.keys() == get_type_hints(result_type).keys(), result_type


def test_people_and_samples_are_managed(client):
    source = client.enroll("p1", read_orl_image(1, 1), read_orl_image(1, 2))
    target = client.enroll("p2", read_orl_image(2, 1))
    first_id, second_id = (sample["id"] for sample in source["samples"])
    assert client.chip(first_id).startswith(b"\xff\xd8")
    client.move_sample(first_id, to=target["person"]["id"])
    client.delete_sample(second_id)
    assert [person["sample_count"] for person in client.people()] == [0, 2]
    for unsafe_id in ("..", "../collections/default", "a?b#c"):
        with pytest.raises(errors.NotFound):
            client.delete_person(unsafe_id)
    client.delete_person(source["person"]["id"])
    assert client.person(target["person"]["id"])["name"] == "p2"


def test_each_error_code_has_its_own_exception(client):
    for code in get_args(ErrorCode):
        error = errors.error_for({"code": code, "status": 0, "detail": ""})
        assert type(error) is getattr(errors, code.title().replace("_", ""))
    assert type(errors.error_for({"code": "new", "status": 0, "detail": ""})) is errors.ApiError
    with pytest.raises(errors.NoFace):
        client.enroll("x", create_faceless_image())
    with pytest.raises(errors.SeveralFaces) as raised:
        client.enroll("x", create_group_image((1, 1, 1.5), (2, 1, 1.5)))
    assert len(raised.value.problem["boxes"]) == 2


@pytest.fixture
def retry_delays(monkeypatch):
    """Records the delays between attempts instead of sleeping."""
    delays = []
    monkeypatch.setattr(retry, "sleep", delays.append)
    return delays


@pytest.mark.parametrize(
    ("failure", "new"), [("overloaded", True), ("dropped", False), ("database_unavailable", False)]
)
def test_safe_request_is_retried_with_its_body(retry_delays, failure, new):
    with run_failing_server(failure) as (url, request_bodies), Client(url, "key") as client:
        assert client.enroll("Ada", io.BytesIO(b"the photo"), new=new) == SUCCESS_BODY
    assert [b"the photo" in body for body in request_bodies] == [True, True]


@pytest.mark.parametrize(
    ("failure", "new", "expected_error", "expected_attempt_count"),
    [
        ("dropped", True, errors.Unreachable, 1),
        ("dropped", False, errors.Unreachable, 2),
        ("database_unavailable", True, errors.DatabaseUnavailable, 1),
        ("models_missing", False, errors.ModelsMissing, 1),
    ],
)
def test_non_retryable_failure_raises(
    retry_delays, failure, new, expected_error, expected_attempt_count
):
    with (
        run_failing_server(failure, math.inf) as (url, request_bodies),
        Client(url, "key") as client,
        pytest.raises(expected_error),
    ):
        client.enroll("Ada", io.BytesIO(b"the photo"), new=new)
    assert [b"the photo" in body for body in request_bodies] == [True] * expected_attempt_count


@pytest.mark.parametrize(
    ("retry_after", "min_delay_s"), [(None, 0.2), ("invalid", 0.2), ("1", 1), ("3", 3)]
)
def test_retries_respect_retry_after_and_total_delay(retry_delays, retry_after, min_delay_s):
    with (
        run_failing_server("overloaded", math.inf, retry_after) as (url, _),
        Client(url, "key") as client,
        pytest.raises(errors.Overloaded),
    ):
        client.identify(b"the photo")
    assert min(retry_delays) >= min_delay_s
    assert 5.5 < sum(retry_delays) <= 8
    assert len(set(retry_delays)) == len(retry_delays)  # jitter


@pytest.mark.parametrize("use_http_date", [False, True])
def test_retry_after_beyond_total_delay_raises_immediately(retry_delays, use_http_date):
    retry_after = formatdate(time.time() + 600, usegmt=True) if use_http_date else "600"
    with (
        run_failing_server("overloaded", 1, retry_after) as (url, _),
        Client(url, "key") as client,
        pytest.raises(errors.Overloaded) as raised,
    ):
        client.identify(b"the photo")
    assert retry_delays == []
    assert raised.value.retry_after_s == pytest.approx(600, abs=30)


def test_local_admin_key_is_not_sent_to_remote_host(monkeypatch, tmp_path):
    for name in ("URL", "KEY", "ADMIN_KEY"):
        monkeypatch.delenv(f"FACEROLL_{name}", raising=False)
    monkeypatch.setenv("FACEROLL_DATA_DIR", str(tmp_path))
    data_directory.write_state_file(tmp_path, "admin-key", "secret")
    data_directory.write_state_file(tmp_path, "url", "http://127.0.0.1:81")
    assert connection.resolve_url_and_key(None, None) == ("http://127.0.0.1:81", "secret")
    assert connection.resolve_url_and_key("https://faces.invalid/", None) == (
        "https://faces.invalid",
        "",
    )


def test_import_loads_no_numeric_library():
    script = (
        "import sys; from faceroll import Client; import faceroll.cli.main; print(*sys.modules)"
    )
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "httpx2" in module_names
    assert not {"numpy", "cv2", "numba", "PIL", "scipy", "sqlalchemy", "pydantic"} & set(
        module_names
    )
