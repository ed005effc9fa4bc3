"""`Client`: the blocking client. `operations.py` declares its API methods."""

from typing import Self

from faceroll.client.binding import bind_operations
from faceroll.client.connection import Connection, resolve_url_and_key
from faceroll.client.operations import FaceChoice, Operations
from faceroll.client.request import Photo

__all__ = ["Client", "FaceChoice", "Photo"]


@bind_operations(is_async=False)
class Client(Operations):
    """A thread-safe client for one collection of one server.

    `url` and `key` default to FACEROLL_URL and FACEROLL_KEY, then to the local server's URL and
    admin key. `timeout` is in seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        collection: str | None = None,
        timeout: float = 120,
    ) -> None:
        self.collection = collection
        self.connection = Connection(*resolve_url_and_key(url, key), collection, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()
