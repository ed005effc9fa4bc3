"""HTTP transport: resolves the server's URL and key, maps errors, and retries safe requests."""

import json
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from time import sleep
from typing import Any

import httpx2

from faceroll import data_directory
from faceroll.client import errors
from faceroll.client.request import PagedRequest, Request, StreamRequest
from faceroll.client.retry import create_retrier, parse_retry_after
from faceroll.client.stream import StreamState

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
BINARY_MEDIA_TYPES = ("image/jpeg", "application/zip", "text/csv; charset=utf-8")
CONNECT_TIMEOUT_S = 5
MAX_UNREACHABLE_ATTEMPTS = 2
# The server returns these before it processes the request, so any request can be retried.
UNPROCESSED_ERRORS = (errors.Overloaded, errors.Starting, errors.Upgrading)


class BaseConnection[HttpClient: (httpx2.Client, httpx2.AsyncClient)]:
    """The configuration and the error mapping of `Connection` and `AsyncConnection`."""

    _http_class: type[HttpClient]

    def __init__(
        self, url: httpx2.URL, api_key: str, collection: str | None, timeout_s: float
    ) -> None:
        self.url = url.copy_with(userinfo=b"")  # appears in error messages
        self._http: HttpClient = self._http_class(**_build_client_options(url, api_key, timeout_s))
        if collection is not None:
            self._http.params = httpx2.QueryParams(collection=collection)

    @contextmanager
    def _map_transport_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx2.RequestError as cause:
            reason = str(cause) or type(cause).__name__  # an async timeout has no message
            raise errors.Unreachable(f"No response from {self.url}: {reason}") from cause

    def _decode_response(self, response: httpx2.Response) -> Any:
        """Return the response's JSON or bytes, or raise its error."""
        content_type = response.headers.get("content-type", "")
        if response.is_success and content_type == "application/json":
            return response.json() if response.content else None
        if response.status_code == 204:
            return None
        if response.is_success and content_type in BINARY_MEDIA_TYPES:
            return response.content
        error = (
            errors.error_for(response.json())
            if content_type == "application/problem+json"
            else errors.Unreachable(
                f"{self.url} returned HTTP {response.status_code} with Content-Type "
                f"{content_type!r}, which is not a faceroll response."
            )
        )
        error.retry_after_s = parse_retry_after(response)
        raise error


class Connection(BaseConnection[httpx2.Client]):
    _http_class = httpx2.Client

    def close(self) -> None:
        self._http.close()

    def send_request(self, method: str, path: str, **options: Any) -> Any:
        """Call any route. `options` are the keyword fields of `Request`."""
        return self.send(Request(method, path, **options))

    def send[Result](self, request: Request[Result]) -> Result:
        retrier = create_retrier(partial(is_retryable, request))
        return retrier(self._send_once, request.build_http_options())

    def iter_items[Item](self, pages: PagedRequest[Item]) -> Iterator[Item]:
        request: Request[Any] | None = pages.build_first_request()
        while request:
            page = self.send(request)
            yield from page["items"]
            request = pages.build_next_request(page)

    def iter_stream[Item](self, request: StreamRequest[Item]) -> Generator[Item]:
        state = StreamState(request)
        while True:
            try:
                with (
                    self._map_transport_errors(),
                    self._http.stream(**state.build_http_options()) as response,
                ):
                    if not response.is_success:
                        response.read()
                        self._decode_response(response)
                    for message in httpx2.EventSource(response):
                        state.last_event_id = message.id
                        if message.data:
                            yield json.loads(message.data)
            except errors.FacerollError as error:
                sleep(state.compute_reconnect_delay(error))
            else:
                sleep(state.compute_reconnect_delay(None))

    def _send_once(self, options: dict[str, Any]) -> Any:
        with self._map_transport_errors():
            return self._decode_response(self._http.request(**options))


def create_http_client(url: httpx2.URL, api_key: str, timeout_s: float) -> httpx2.Client:
    return httpx2.Client(**_build_client_options(url, api_key, timeout_s))


def _build_client_options(url: httpx2.URL, api_key: str, timeout_s: float) -> dict[str, Any]:
    return {
        "base_url": url,
        "headers": {b"X-API-Key": api_key.encode()},
        "timeout": httpx2.Timeout(timeout_s, connect=CONNECT_TIMEOUT_S),
        # HTTP_PROXY would send images meant for a local server to another host.
        "trust_env": url.host not in LOOPBACK_HOSTS,
        # Loading CA certificates is slow, and http never reaches TLS: redirects are not followed.
        "verify": url.scheme == "https",
    }


def resolve_url_and_key(url: str | None, api_key: str | None) -> tuple[httpx2.URL, str]:
    """Fill in missing arguments from the environment, then from the local data directory."""
    local_url = _read_state_file("url") or DEFAULT_URL
    server_url = parse_url(url or os.environ.get("FACEROLL_URL") or local_url)
    api_key = api_key or os.environ.get("FACEROLL_KEY")
    # The local admin key must never be sent to a remote host.
    if not api_key and (server_url.host in LOOPBACK_HOSTS or server_url == parse_url(local_url)):
        api_key = os.environ.get("FACEROLL_ADMIN_KEY") or _read_state_file("admin-key")
    api_key = (api_key or "").strip()
    if not api_key.isprintable():
        raise errors.FacerollError("The API key contains a control character.")
    return server_url, api_key


def parse_url(url: str) -> httpx2.URL:
    url = url.strip().rstrip("/")
    with suppress(httpx2.InvalidURL):
        parsed_url = httpx2.URL(url if "://" in url else f"http://{url}")
        if parsed_url.scheme in ("http", "https") and parsed_url.host:
            return parsed_url
    # The value is omitted because it may contain a password.
    raise errors.FacerollError("The URL must have the form http://HOST:PORT or https://HOST.")


def _read_state_file(name: data_directory.StateFileName) -> str | None:
    directory = Path(os.environ.get("FACEROLL_DATA_DIR") or data_directory.get_default_directory())
    with suppress(OSError):  # the directory may belong to another user
        return data_directory.read_state_file(directory, name)
    return None


def is_retryable(request: Request[Any], error: BaseException, attempt_count: int) -> bool:
    idempotent = request.idempotent or request.method == "GET"
    if isinstance(error, errors.Unreachable):
        never_sent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        return (never_sent or idempotent) and attempt_count < MAX_UNREACHABLE_ATTEMPTS
    return isinstance(error, UNPROCESSED_ERRORS) or (
        idempotent and isinstance(error, errors.DatabaseUnavailable)
    )
