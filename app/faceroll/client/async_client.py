"""`AsyncClient`: the asyncio client. `operations.py` declares its API methods."""

from typing import Self

from faceroll.client.async_connection import AsyncConnection
from faceroll.client.binding import bind_operations
from faceroll.client.connection import resolve_url_and_key
from faceroll.client.operations import Operations


@bind_operations(is_async=True)
class AsyncClient(Operations):
    """`Client` for asyncio, with the same parameters. The tasks of one event loop may share it."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        collection: str | None = None,
        timeout: float = 120,
    ) -> None:
        self.collection = collection
        self.connection = AsyncConnection(*resolve_url_and_key(url, key), collection, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self.connection.aclose()
