"""Slow, silent and oversized requests against a server process under resource limits."""

import asyncio
import base64
import json
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2
import psutil
import pytest

from faceroll.api.body_budget import Upload
from faceroll.api.json_limits import JsonLimiter
from faceroll.errors import ServiceError
from tests import service
from tests.photos import read_orl_image
from tests.pictures import encode_image, open_orl_image
from tests.service import ADMIN_KEY, ApiClient, parse_problem, run_server_process

pytestmark = pytest.mark.skipif(not shutil.which("prlimit"), reason="needs Linux's prlimit")

MEGABYTE = 2**20
HEADER_TIMEOUT_S = 5
PHOTO = read_orl_image(1, 1)
LARGE_PHOTO = encode_image(open_orl_image(1, 1).resize((920, 1120)), "BMP")  # 3 MB
NESTED_JSON = b"[" + b"[]," * (10 * MEGABYTE) + b"[]]"
SERVER_SCRIPT = (
    "import runpy, faceroll.api.http_protocol as protocol;"
    f"protocol.HEADER_TIMEOUT_S = {HEADER_TIMEOUT_S};"
    "runpy.run_module('faceroll', run_name='__main__')"
)


@pytest.fixture(scope="module")
def capped_server(tmp_path_factory):
    """A server with 2 GB of memory and 1,024 file descriptors."""
    limits = ["prlimit", "--nofile=1024", f"--data={2048 * MEGABYTE}"]
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setattr(service, "COMMAND", [*limits, sys.executable, "-c", SERVER_SCRIPT])
        directory = tmp_path_factory.mktemp("capped") / "data"
        api = stack.enter_context(run_server_process(directory, workers=2))
        patch.undo()
        api.enroll_many([1])
        yield api


@pytest.fixture
def api(capped_server):
    """The server, whose /healthz must answer throughout the test."""
    is_finished = threading.Event()

    def poll_health():
        with httpx2.Client(base_url=capped_server.url, timeout=30) as http:
            while not is_finished.wait(0.05):
                http.get("/healthz", headers={"Connection": "close"}).raise_for_status()

    with ThreadPoolExecutor(1) as pool:
        polling = pool.submit(poll_health)
        yield capped_server
        is_finished.set()
        polling.result()
    assert "request failed" not in capped_server.log.read_text()


@pytest.fixture
def connect(api):
    with ExitStack() as stack:
        address = api.http.base_url.host, api.http.base_url.port
        yield lambda: stack.enter_context(socket.create_connection(address, timeout=60))


def start_upload(connection, path, key, part_sizes):
    """Send a multipart body's parts, without its end."""
    head = (
        f"POST {path} HTTP/1.1\r\nHost: x\r\nX-API-Key: {key}\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    part_head = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    connection.sendall(head.encode())
    for size in part_sizes:
        part = part_head.ljust(size - 2, b"\0") + b"\r\n"
        connection.sendall(b"%x\r\n%b\r\n" % (len(part), part))


def read_until_closed(connection):
    chunks = []
    with suppress(ConnectionResetError):
        while chunk := connection.recv(2**16):
            chunks.append(chunk)
    return b"".join(chunks)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(
    "header", ["Accept: */*", "Transfer-Encoding: chunked", "Connection: close"]
)
def test_an_h2c_upgrade_keeps_the_body(api, header):
    url = api.url.rstrip("/") + "/v1/identify"
    command = ["curl", "-sS", "--http2", "-H", f"X-API-Key: {ADMIN_KEY}", "-H", header]
    for photo in (PHOTO, LARGE_PHOTO):  # curl sends Expect: 100-continue for the large one
        result = subprocess.run([*command, "-Fimage=@-", url], input=photo, capture_output=True)
        assert b'"name":"p1"' in result.stdout, result.stdout + result.stderr


def test_a_body_after_an_upgrade_is_not_read_as_a_request(connect):
    body, connection = b"GET /readyz HTTP/1.1\r\nHost: x\r\n\r\n", connect()
    connection.sendall(
        b"GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
        b"Content-Length: %d\r\n\r\n%b"
        b"GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n" % (len(body), body)
    )
    response = read_until_closed(connection)
    assert response.count(b"HTTP/1.1 ") == response.count(b'{"status":"ok"}') == 2


@pytest.mark.parametrize(
    "path", ["/v1/identify", "/v1/import", "/api/v1/recognition/recognize", "/v1/collections"]
)
def test_a_json_body_of_millions_of_values_is_rejected(api, path):
    headers = {"Content-Type": "application/json"}
    assert api("POST", path, content=iter([NESTED_JSON]), headers=headers).status_code == 413


def test_oversized_text_is_rejected_in_every_encoding(api):
    image = base64.b64encode(PHOTO).decode()
    fields = {"person": "Ada", "metadata": NESTED_JSON.decode()}
    for options, cause in [
        ({"data": fields, "files": {"image": PHOTO}}, "metadata is a text field"),
        ({"json": {**fields, "image": image}}, "metadata is a text field"),
        ({"json": {"person": "Ada", "image": "😀" + "A" * 30 * MEGABYTE}}, "non-ASCII"),
    ]:
        response = api("POST", "/v1/enroll", **options)
        assert parse_problem(response) == (413, "too_large")
        assert cause in response.json()["detail"]
    assert api("POST", "/v1/enroll", data=fields).status_code == 415
    assert api("POST", "/v1/vision/face/list", data=fields).status_code == 413
    assert api("POST", "/v1/vision/face/register", data=fields).status_code == 400


@pytest.mark.parametrize("chunk_size", [1, 2, 3, 1000])
def test_json_limits_do_not_depend_on_chunk_boundaries(chunk_size):
    def check(value, max_values):
        limiter, body = JsonLimiter(max_values), json.dumps(value).encode()
        for start in range(0, len(body), chunk_size):
            limiter.check_chunk(body[start : start + chunk_size])

    check(['"[[[[[[,,,,\\', "{{{{{{é"], 4)
    with pytest.raises(ServiceError):
        check(['"\\', [], [], []], 4)


def test_slow_uploads_without_a_key_do_not_block_deepstack_clients(api, connect):
    connections = []
    for _ in range(12):  # a connection that waited for its turn would reach the header timeout
        connections.append(connect())
        start_upload(connections[-1], "/v1/vision/face", "", [50 * MEGABYTE])
    response = api.http.post(
        "/v1/vision/face/recognize",
        data={"api_key": ADMIN_KEY},
        files={"image": LARGE_PHOTO + bytes(10 * MEGABYTE)},
    )
    assert response.status_code == 200, response.text
    assert connections[0].recv(12) == b"HTTP/1.1 503"


def test_one_keys_slow_uploads_do_not_block_another_key(api, connect):
    key = api("POST", "/v1/admin/keys", json={"role": "identify"}).json()["key"]
    for megabytes in (49, 49, 25):  # the last two hold 444 MB of the budget of 450
        start_upload(connect(), "/v1/identify", key, [megabytes * MEGABYTE] * 6)
    assert api.identify_name(LARGE_PHOTO + bytes(20 * MEGABYTE)) == "p1"


@pytest.mark.parametrize("is_uploading", [False, True])
def test_silent_sockets_do_not_block_new_connections(api, connect, is_uploading):
    process = psutil.Process()
    hard_limit = process.rlimit(psutil.RLIMIT_NOFILE)[1]
    if 0 <= hard_limit < 2048:
        pytest.skip("needs 2,048 file descriptors")
    process.rlimit(psutil.RLIMIT_NOFILE, (hard_limit, hard_limit))
    for _ in range(1050):
        connection = connect()
        if is_uploading:
            start_upload(connection, "/v1/vision/face", "", [100])
    with httpx2.Client(base_url=api.url, timeout=30) as http:
        assert ApiClient(http).identify_name(PHOTO) == "p1"


def test_incomplete_and_oversized_headers_close_the_connection(connect):
    silent, incomplete, rejected, oversized = (connect() for _ in range(4))
    incomplete.sendall(b"GET /healthz HTTP/1.1\r\n")
    start_upload(rejected, "/v1/identify", "wrong-key", [])
    assert rejected.recv(12) == b"HTTP/1.1 401"
    rejected.sendall(b"1\r\nx\r\n")
    oversized.sendall(b"GET /healthz HTTP/1.1\r\nCookie: " + b"a" * 2**16)
    assert b"headers may be at most" in read_until_closed(oversized)
    assert read_until_closed(silent) == read_until_closed(incomplete) == b""
    assert b"unauthorized" in read_until_closed(rejected)


def test_an_upload_below_the_minimum_rate_times_out():
    async def receive_one_byte():
        await asyncio.sleep(0.01)
        return {"type": "http.request", "body": b"x", "more_body": True}

    async def receive_body():
        upload = Upload(None, receive_one_byte, timeout_s=0.2)
        for _ in range(100):
            await upload.receive_message()

    with pytest.raises(ServiceError) as raised:
        asyncio.run(receive_body())
    assert "bytes per second" in raised.value.detail
