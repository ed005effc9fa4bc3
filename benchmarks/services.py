"""Starts faceroll and its peers, and calls them over HTTP."""

import argparse
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import httpx2
import psutil

from benchmarks.harness import Dataset, Resources
from benchmarks.images import list_first_photos
from benchmarks.peer import ENGINES
from faceroll_core.imaging.face import Box
from faceroll_core.model_registry import DEFAULT_PROFILE, EMBEDDER_FILES, PROFILES

REPOSITORY_DIRECTORY = Path(__file__).parents[1]
FACEROLL_COMMAND = (sys.executable, "-m", "faceroll")
CLIENT_COUNT = 4
REQUEST_TIMEOUT_S = 120
WAIT_TIMEOUT_S = 1800  # long enough to train on 1,000,000 samples
REJECTED_PHOTO_STATUSES = (409, 422)
SERVICE_HELP = (
    f"{', '.join([*PROFILES, *EMBEDDER_FILES, *ENGINES])}, or the URL of a running service"
)

Json = dict[str, Any]
Enrollment = tuple[str, Path]  # the name to enroll under, and the photo


@dataclass(frozen=True)
class ServiceClient:
    """One collection of faceroll or of a peer."""

    http: httpx2.Client
    api_key: str
    collection: str = "default"
    process_id: int | None = None
    startup_s: float | None = None  # from the start of the process until /readyz succeeds

    @property
    def url(self) -> str:
        return str(self.http.base_url)

    def send_request(
        self, method: str, path: str, params: Json | None = None, **options: Any
    ) -> httpx2.Response:
        """Return the response, whatever its status."""
        return self.http.request(
            method,
            path,
            params={"collection": self.collection, **(params or {})},
            headers={"Authorization": f"Bearer {self.api_key}"},
            **options,
        )

    def get_json(self, path: str, **params: Any) -> Json:
        return self.send_request("GET", path, params).raise_for_status().json()

    def post_json(self, path: str, **body: Any) -> Json:
        return self.send_request("POST", path, json=body).raise_for_status().json()

    def post_image(self, path: str, image: bytes, **fields: str) -> httpx2.Response:
        return self.send_request("POST", path, data=fields, files={"image": image})

    def create_collection(self, name: str) -> Self:
        self.post_json("/v1/collections", name=name)
        return replace(self, collection=name)

    def delete_person(self, person_id: str) -> None:
        self.send_request("DELETE", f"/v1/people/{person_id}").raise_for_status()

    def enroll_image(self, name: str, image: bytes) -> httpx2.Response:
        """Enroll the center face. Raise for any error status but REJECTED_PHOTO_STATUSES."""
        response = self.post_image("/v1/enroll", image, person=name, face="center")
        if response.status_code in REJECTED_PHOTO_STATUSES:
            return response
        return response.raise_for_status()

    def enroll_gallery(self, gallery: Iterable[Enrollment]) -> list[httpx2.Response]:
        """Enroll one photo per request from CLIENT_COUNT threads, then wait for training."""
        responses = map_concurrently(
            lambda enrollment: self.enroll_image(enrollment[0], enrollment[1].read_bytes()), gallery
        )
        self.wait_until_idle()
        return responses

    def identify_image(self, image: bytes) -> Json:
        return self.post_image("/v1/identify", image).raise_for_status().json()

    def identify_center_face(self, image: bytes) -> Json | None:
        """Return the result for the face nearest the center, or None if there is no face."""
        body = self.identify_image(image)
        size = body["image"]["width"], body["image"]["height"]
        return min(
            body["faces"],
            key=lambda face: Box(**face["box"]).get_center_distance(*size),
            default=None,
        )

    def identify_name(self, image: bytes) -> str | None:
        """Return the name that the center face matches, or None."""
        face = self.identify_center_face(image)
        if face is None or face["decision"] != "match":
            return None
        return face["person"]["name"]

    def wait_until_idle(self, interval_s: float = 0.05) -> None:
        wait_until(lambda: not self.get_json("/v1/model")["pending"], interval_s)

    def retrain_model(self) -> None:
        job_path = f"/v1/admin/jobs/{self.post_json('/v1/admin/retrain')['id']}"
        wait_until(lambda: self.get_json(job_path)["state"] in ("done", "failed"))
        if (job := self.get_json(job_path))["state"] == "failed":
            raise RuntimeError(f"The retrain job failed: {job}")

    def run_command(self, *arguments: object, check: bool = True) -> str:
        """Run the `faceroll` command against this service, and return its standard output."""
        return subprocess.run(
            [*FACEROLL_COMMAND, *map(str, arguments)],
            env=build_environment(url=self.url, key=self.api_key),
            check=check,
            capture_output=True,
            text=True,
        ).stdout

    def get_resident_megabytes(self) -> float:
        return psutil.Process(self.process_id).memory_info().rss / 2**20


def label_photos(photos: Iterable[Path]) -> list[Enrollment]:
    """Pair each photo with the name of its directory."""
    return [(photo.parent.name, photo) for photo in photos]


def enroll_standard_gallery(
    client: ServiceClient, dataset: Dataset, person_count: int = 100
) -> None:
    """Enroll the first photo of each of the first `person_count` people."""
    client.enroll_gallery(label_photos(list_first_photos(dataset)[:person_count]))


def map_concurrently[T, R](function: Callable[[T], R], values: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        return list(pool.map(function, values))


def wait_until(condition: Callable[[], object], interval_s: float = 0.05) -> None:
    deadline = time.monotonic() + WAIT_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after {WAIT_TIMEOUT_S} s.")
        time.sleep(interval_s)


def build_environment(**settings: object) -> dict[str, str]:
    """Return this process's environment, with `settings` as the only FACEROLL_* variables."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("FACEROLL_")
    }
    return inherited | {f"FACEROLL_{name.upper()}": str(value) for name, value in settings.items()}


def add_key_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--key",
        default=os.environ.get("FACEROLL_ADMIN_KEY"),
        help="admin key of a service given by URL (default: FACEROLL_ADMIN_KEY)",
    )


@contextmanager
def open_service(
    resources: Resources, service: str, api_key: str | None = None
) -> Iterator[ServiceClient]:
    """Start the profile, embedder or peer named `service`, or connect to it if it is a URL."""
    if service in PROFILES:
        with run_faceroll(resources, service) as client:
            yield client
    elif service in EMBEDDER_FILES:
        with run_faceroll(resources, embedder=service) as client:
            yield client
    elif service in ENGINES:
        with run_peer(resources, service) as client:
            yield client
    elif service.startswith(("http://", "https://")):
        with httpx2.Client(base_url=service, timeout=REQUEST_TIMEOUT_S) as http:
            yield ServiceClient(http, api_key or "none")
    else:
        raise SystemExit(f"The service must be {SERVICE_HELP}, got {service!r}.")


@contextmanager
def create_temporary_collection(client: ServiceClient) -> Iterator[ServiceClient]:
    temporary = client.create_collection(f"benchmark-{secrets.token_hex(4)}")
    try:
        yield temporary
    finally:
        client.send_request("DELETE", f"/v1/collections/{temporary.collection}")


@contextmanager
def run_faceroll(
    resources: Resources,
    profile_name: str = DEFAULT_PROFILE.name,
    *,
    data_dir: Path | None = None,
    **settings: object,
) -> Iterator[ServiceClient]:
    """Run `faceroll serve` on `data_dir`, or on a temporary directory."""
    if PROFILES[profile_name].model_files:
        settings["models_dir"] = resources.models_directory.resolve()
    port, api_key = _find_free_port(), secrets.token_urlsafe()
    with ExitStack() as stack:
        environment = build_environment(
            data_dir=data_dir or stack.enter_context(tempfile.TemporaryDirectory()),
            profile=profile_name,
            port=port,
            admin_key=api_key,
            **settings,
        )
        yield stack.enter_context(
            _run_server([*FACEROLL_COMMAND, "serve"], port, api_key, environment)
        )


@contextmanager
def run_peer(resources: Resources, engine_name: str) -> Iterator[ServiceClient]:
    port = _find_free_port()
    command = [sys.executable, "-m", "benchmarks.peer", engine_name, f"--port={port}"]
    if ENGINES[engine_name].needs_models_directory:
        command.append(f"--models-dir={resources.models_directory.resolve()}")
    with _run_server(command, port, "none", build_environment()) as client:
        yield client


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _run_server(
    command: list[str], port: int, api_key: str, environment: dict[str, str]
) -> Iterator[ServiceClient]:
    """Start `command`, wait until it is ready on `port`, and terminate it on exit."""
    with (
        tempfile.TemporaryFile("w+") as log,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=REQUEST_TIMEOUT_S) as http,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=REPOSITORY_DIRECTORY, env=environment, stdout=log, stderr=log
        )

        def is_ready() -> bool:
            if process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"{command} exited with {process.returncode}:\n{log.read()}")
            try:
                return http.get("/readyz").is_success
            except httpx2.TransportError:
                return False

        try:
            wait_until(is_ready)
            startup_s = time.perf_counter() - start
            yield ServiceClient(http, api_key, process_id=process.pid, startup_s=startup_s)
        finally:
            process.terminate()
            process.wait()
