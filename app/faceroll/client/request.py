"""Descriptions of API requests. Creating one does no I/O, so that both clients can send it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import IO, Any

Photo = str | PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


@dataclass(frozen=True)
class Upload:
    """A file part of a multipart form."""

    field_name: str
    photo: Photo
    file_name: str | None = "upload"


@dataclass(frozen=True)
class Request[Result]:
    """A request whose response body decodes to `Result`.

    If the server may have processed it, it is retried only if it is a GET or `idempotent`.
    """

    method: str
    path: str
    _: KW_ONLY
    idempotent: bool = False
    params: Mapping[str, Any] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    json: Any = None
    data: Mapping[str, Any] | None = None
    uploads: Sequence[Upload] = ()
    timeout_s: float | None = None  # None for the client's

    def build_http_options(self) -> dict[str, Any]:
        """Return httpx2's arguments. `uploads` are read into memory, for retries to resend."""
        options: dict[str, Any] = {
            "method": self.method,
            "url": self.path,
            "params": self.params,
            "headers": self.headers,
            "data": self.data,
            "files": [
                (upload.field_name, (upload.file_name, _read_photo(upload.photo)))
                for upload in self.uploads
            ],
        }
        if self.timeout_s:
            options["timeout"] = self.timeout_s
        if self.json is not None:  # NaN is sent too, so that the server's error names the field
            options["content"] = encode_json(self.json)
            options["headers"] = {"Content-Type": "application/json", **self.headers}
        return options


@dataclass(frozen=True)
class PagedRequest[Item]:
    """The GET requests for a paginated list of `Item`, `limit` items per request."""

    path: str
    params: Mapping[str, Any] = field(default_factory=dict)
    limit: int = 1000

    def build_first_request(self) -> Request[Any]:
        return Request("GET", self.path, params={**self.params, "limit": self.limit})

    def build_next_request(self, page: Mapping[str, Any]) -> Request[Any] | None:
        """Return the request for the page after `page`, or None if `page` is the last."""
        if page["next"] is None:
            return None
        return replace(self, params={**self.params, "cursor": page["next"]}).build_first_request()


@dataclass(frozen=True)
class StreamRequest[Item]:
    """The GET request for server-sent events whose `data` decodes to `Item`."""

    path: str
    params: Mapping[str, Any]


def encode_json(value: Any) -> str:
    """Encode dates and times too. A time without a zone is local, as in Python."""

    def encode_date(item: object) -> str:
        if not isinstance(item, date):
            raise TypeError(f"a value of type {type(item).__name__} is not JSON serializable")
        return format_time(item)

    return json.dumps(value, default=encode_date)


def format_time(value: str | date) -> str:
    return str(value.astimezone().isoformat() if isinstance(value, datetime) else value)


def get_file_name(photo: Photo) -> str | None:
    path = photo if isinstance(photo, str | PathLike) else getattr(photo, "name", None)
    if not isinstance(path, str | PathLike):
        return None
    return Path(path).name.encode(errors="replace").decode()


def _read_photo(photo: Photo) -> bytes:
    if isinstance(photo, str | PathLike):
        return Path(photo).read_bytes()
    return bytes(photo) if isinstance(photo, bytes | bytearray | memoryview) else photo.read()
