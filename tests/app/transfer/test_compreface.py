import json
import threading
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from faceroll.client import retry
from faceroll.transfer.compreface import CompreFaceClient
from tests.photos import read_orl_image
from tests.pictures import create_faceless_image

FACES = {
    "a1": ("Ada", read_orl_image(1, 1)),
    "a2": ("Ada", read_orl_image(1, 2)),
    "dropped-once": ("Bo", read_orl_image(2, 1)),
    "dropped-always": ("Bo", read_orl_image(2, 2)),
    "not-stored": ("Cy", b""),
    "faceless": ("Cy", create_faceless_image()),
    "late": ("Di", read_orl_image(4, 1)),
}


class FakeCompreFaceHandler(BaseHTTPRequestHandler):
    """Ignores the requested page size, and omits one face from the first listing pass."""

    def do_GET(self):
        url = urlsplit(self.path.removeprefix("/api/v1/"))
        self.server.request_counts[self.path] += 1
        is_first_request = self.server.request_counts[self.path] == 1
        key = self.headers["x-api-key"]
        if key == "outage-key" and any("/img" in path for path in self.server.request_counts):
            self.send_body({}, 502)
        elif key == "rate-limited-key":
            self.send_body({"subjects": ["Ada"]}, 429 if is_first_request else 200)
        elif url.path == "consistence/status":
            self.send_body({"saveImagesToDB": True})
        elif key not in ("valid-key", "outage-key"):
            self.send_body({"message": "no such key", "code": 10}, 404)
        elif url.path == "recognition/subjects":
            self.send_body({"subjects": ["Ada", "Bo", "Cy", "Di", "No photos"]})
        elif url.path == "recognition/faces":
            start = 3 * int(parse_qs(url.query)["page"][0])
            ids = [
                "a1" if is_first_request and image_id == "late" else image_id
                for image_id in list(FACES)[start : start + 3]
            ]
            faces = [{"image_id": image_id, "subject": FACES[image_id][0]} for image_id in ids]
            self.send_body({"faces": faces, "total_pages": 3, "total_elements": len(FACES)})
        else:
            image_id = url.path.split("/")[2]
            truncate = image_id == "dropped-always" or (
                image_id == "dropped-once" and is_first_request
            )
            self.send_body(FACES[image_id][1], truncate=truncate)

    def send_body(self, body, status=200, truncate=False):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", "3")
        self.end_headers()
        self.wfile.write(body[:100] if truncate else body)


@pytest.fixture
def import_arguments():
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeCompreFaceHandler) as server:
        server.request_counts = Counter()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield ["import", "--from-compreface", f"http://127.0.0.1:{server.server_port}/"]
        server.shutdown()


def test_import_copies_gallery_and_is_idempotent(live_collection, import_arguments):
    for added_count in (4, 0):
        result = live_collection.run_cli(
            *import_arguments, "--compreface-key", "valid-key", "--json"
        )
        report = json.loads(result.stdout)
        assert (report["added"], report["duplicate"], result.returncode) == (
            added_count,
            4 - added_count,
            0,
        )
    reasons = {item["source"]: item["notes"][0] for item in report["photos"] if item["notes"]}
    assert reasons.pop("Bo, image dropped-always").startswith("download from CompreFace failed")
    assert reasons == {
        "Cy, image not-stored": "CompreFace stored no image",
        "Cy, image faceless": "no face found",
    }
    sample_counts = {
        item["name"]: item["sample_count"] for item in live_collection.get("/v1/people")["items"]
    }
    assert sample_counts == {"Ada": 2, "Bo": 1, "Cy": 0, "Di": 1, "No photos": 0}


def test_invalid_api_key_is_reported(live_collection, import_arguments):
    result = live_collection.run_cli(*import_arguments, "--compreface-key", "wrong")
    assert (result.returncode, "key" in result.stderr) == (1, True)


def test_source_outage_fails_import(live_collection, import_arguments):
    result = live_collection.run_cli(*import_arguments, "--compreface-key", "outage-key")
    assert (result.returncode, "returned HTTP 502" in result.stderr) == (1, True)


def test_rate_limited_request_is_retried_after_retry_after(import_arguments, monkeypatch):
    delays = []
    monkeypatch.setattr(retry, "sleep", delays.append)
    with closing(CompreFaceClient(import_arguments[-1], "rate-limited-key")) as source:
        assert source.list_subjects() == ["Ada"]
    assert delays == [pytest.approx(3.1, abs=0.11)]
