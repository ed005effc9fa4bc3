"""The asyncio counterpart of `Connection`. It is separate so that `Client` loads no asyncio."""

import json
from asyncio import sleep, to_thread
from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial
from typing import Any

import httpx2

from faceroll.client import errors
from faceroll.client.connection import BaseConnection, is_retryable
from faceroll.client.request import PagedRequest, Request, StreamRequest
from faceroll.client.retry import create_async_retrier
from faceroll.client.stream import StreamState


class AsyncConnection(BaseConnection[httpx2.AsyncClient]):
    _http_class = httpx2.AsyncClient

    async def aclose(self) -> None:
        await self._http.aclose()

    async def send_request(self, method: str, path: str, **options: Any) -> Any:
        """Call any route. `options` are the keyword fields of `Request`."""
        return await self.send(Request(method, path, **options))

    async def send[Result](self, request: Request[Result]) -> Result:
        if request.uploads:  # reading a file would block the event loop
            options = await to_thread(request.build_http_options)
        else:
            options = request.build_http_options()
        retrier = create_async_retrier(partial(is_retryable, request), sleep)
        return await retrier(self._send_once, options)

    async def iter_items[Item](self, pages: PagedRequest[Item]) -> AsyncIterator[Item]:
        request: Request[Any] | None = pages.build_first_request()
        while request:
            page = await self.send(request)
            for item in page["items"]:
                yield item
            request = pages.build_next_request(page)

    async def iter_stream[Item](self, request: StreamRequest[Item]) -> AsyncGenerator[Item]:
        state = StreamState(request)
        while True:
            try:
                with self._map_transport_errors():
                    async with self._http.stream(**state.build_http_options()) as response:
                        if not response.is_success:
                            await response.aread()
                            self._decode_response(response)
                        async for message in httpx2.EventSource(response):
                            state.last_event_id = message.id
                            if message.data:
                                yield json.loads(message.data)
            except errors.FacerollError as error:
                await sleep(state.compute_reconnect_delay(error))
            else:
                await sleep(state.compute_reconnect_delay(None))

    async def _send_once(self, options: dict[str, Any]) -> Any:
        with self._map_transport_errors():
            return self._decode_response(await self._http.request(**options))
