"""Starts faceroll servers, and calls their HTTP API and command line."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2
from fastapi.testclient import TestClient

from faceroll.api.app import create_app
from faceroll.container import ServiceContainer
from faceroll.settings import Settings
from tests.models import get_profile_settings
from tests.photos import read_orl_image

ADMIN_KEY = "key-for-tests"
ADMIN_HEADERS = {"Authorization": f"Bearer {ADMIN_KEY}"}


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition was still false at the timeout"
        time.sleep(0.05)
    return result


class ApiClient:
    """A client for one collection. People are ORL's, named p1 to p40."""

    def __init__(self, http, collection="default", key=ADMIN_KEY):
        self.http, self.collection, self.key = http, collection, key

    def __call__(self, method, path, params=None, headers=None, **options):
        params = {"collection": self.collection, **(params or {})}
        headers = {"Authorization": f"Bearer {self.key}", **(headers or {})}
        return self.http.request(method, path, params=params, headers=headers, **options)

    def get(self, path, **params):
        return self("GET", path, params).raise_for_status().json()

    def post_images(self, path, *images, **fields):
        return self("POST", path, data=fields, files=[("image", image) for image in images])

    def enroll(self, person, shots=(1, 2, 3), name=None, **fields):
        photos = [read_orl_image(person, shot) for shot in shots]
        response = self.post_images("/v1/enroll", *photos, person=name or f"p{person}", **fields)
        assert response.status_code == 201, response.text
        return response.json()

    def enroll_many(self, people, shots=(1, 2, 3, 4, 5)):
        enrollments = {person: self.enroll(person, shots) for person in people}
        self.wait_until_idle()
        return enrollments

    def identify_faces(self, image, **fields):
        return self.post_images("/v1/identify", image, **fields).raise_for_status().json()["faces"]

    def identify_name(self, image):
        faces = self.identify_faces(image)
        return faces[0]["person"]["name"] if faces and faces[0]["person"] else None

    def wait_until_idle(self):
        wait_until(lambda: not self.get("/v1/model")["pending"])
        return self.get("/v1/model")

    def retrain(self, **body):
        return self.wait_for_job(
            self("POST", "/v1/admin/retrain", json=body).raise_for_status().json()
        )

    def wait_for_job(self, job):
        path = f"/v1/admin/jobs/{job['id']}"
        wait_until(lambda: self.get(path)["state"] in ("done", "failed"))
        return self.get(path)


def build_settings(directory, **settings):
    return {"data_dir": directory, "admin_key": ADMIN_KEY, **get_profile_settings(), **settings}


@contextmanager
def run_app_in_process(directory, **settings):
    """Run the application in this process. `api.container` exposes its services."""
    container = ServiceContainer(Settings(**build_settings(directory, **settings)))
    with TestClient(create_app(container)) as http:
        api = ApiClient(http)
        api.container = container
        yield api


def build_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FACEROLL_")}
    given = {f"FACEROLL_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
    return {**inherited, **given}


COMMAND = [sys.executable, "-m", "faceroll"]


def run_cli(*arguments, **settings):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, env=build_environment(**settings), capture_output=True, text=True
    )


@contextmanager
def run_server_process(directory, **settings):
    """Run `faceroll serve` as a subprocess: `api.process`, which logs to `api.log`."""
    directory.mkdir(parents=True, exist_ok=True)
    log = directory.parent / f"{directory.name}-{time.monotonic_ns()}.log"
    variables = build_environment(**build_settings(directory, **{"port": 0, **settings}))
    with log.open("w") as output:
        process = subprocess.Popen([*COMMAND, "serve"], env=variables, stdout=output, stderr=output)

    def read_url():
        assert process.poll() is None, log.read_text()
        lines = log.read_text().splitlines(keepends=True)
        return next((json.loads(x)["url"] for x in lines if '"url"' in x and x[-1] == "\n"), None)

    try:
        with httpx2.Client(base_url=wait_until(read_url), timeout=120) as http:
            http.get("/healthz").raise_for_status()
            api = ApiClient(http)
            api.process, api.log, api.url = process, log, str(http.base_url)
            yield api
    finally:
        process.kill()
        process.wait()


def parse_problem(response):
    """Return the status and code of a well-formed problem document."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    body = response.json()
    assert body["status"] == response.status_code
    assert body["detail"]
    return response.status_code, body["code"]
