"""Turns a function that describes a request into a method of `Client` and of `AsyncClient`.

The `__get__` overloads give type checkers each client's signature. At run time, `bind_operations`
replaces the descriptors with plain functions, so that `inspect`, `help` and autospec work.
"""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, get_args, get_origin, overload

from faceroll.client.request import PagedRequest, Request, StreamRequest

if TYPE_CHECKING:
    from faceroll.client.async_client import AsyncClient
    from faceroll.client.client import Client


class Operation[**Parameters, SyncResult, AsyncResult]:
    def __init__(self, build_request: Callable[..., Any]) -> None:
        self.build_request = build_request

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: Client, owner: Any, /) -> Callable[Parameters, SyncResult]: ...
        @overload
        def __get__(
            self, client: AsyncClient, owner: Any, /
        ) -> Callable[Parameters, AsyncResult]: ...
        @overload
        def __get__(
            self, client: None, owner: type[Client], /
        ) -> Callable[Concatenate[Client, Parameters], SyncResult]: ...
        @overload
        def __get__(
            self, client: None, owner: type[AsyncClient], /
        ) -> Callable[Concatenate[AsyncClient, Parameters], AsyncResult]: ...
        def __get__(self, client: Any, owner: Any, /) -> Any: ...

    def create_method(self, *, is_async: bool) -> Callable[..., Any]:
        build_request = self.build_request

        def send(client: Any, /, *args: Any, **kwargs: Any) -> Any:
            return client.connection.send(build_request(client, *args, **kwargs))

        async def send_async(client: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await send(client, *args, **kwargs)

        def iter_items(client: Any, /, *args: Any, **kwargs: Any) -> Any:
            return client.connection.iter_items(build_request(client, *args, **kwargs))

        def iter_stream(client: Any, /, *args: Any, **kwargs: Any) -> Any:
            return client.connection.iter_stream(build_request(client, *args, **kwargs))

        signature = inspect.signature(build_request)
        request_type = get_origin(signature.return_annotation)
        [result_type] = get_args(signature.return_annotation)
        method: Any = send_async if is_async else send
        if request_type is PagedRequest:
            iterator_type: Any = AsyncIterator if is_async else Iterator
            method, result_type = iter_items, iterator_type[result_type]
        elif request_type is StreamRequest:
            generator_type: Any = AsyncGenerator if is_async else Generator
            method, result_type = iter_stream, generator_type[result_type]
        method = wraps(build_request)(method)
        method.__signature__ = signature.replace(return_annotation=result_type)
        method.__annotations__ = {**build_request.__annotations__, "return": result_type}
        return method


def operation[**Parameters, Result](
    build_request: Callable[Concatenate[Any, Parameters], Request[Result]],
) -> Operation[Parameters, Result, Coroutine[Any, Any, Result]]:
    """Declare a method that sends one request. It is a coroutine function in `AsyncClient`."""
    return Operation(build_request)


def paged_operation[**Parameters, Item](
    build_request: Callable[Concatenate[Any, Parameters], PagedRequest[Item]],
) -> Operation[Parameters, Iterator[Item], AsyncIterator[Item]]:
    """Declare a method that returns an iterator, or an async iterator in `AsyncClient`."""
    return Operation(build_request)


def stream_operation[**Parameters, Item](
    build_request: Callable[Concatenate[Any, Parameters], StreamRequest[Item]],
) -> Operation[Parameters, Generator[Item], AsyncGenerator[Item]]:
    """Declare a method that returns an endless generator, which is async in `AsyncClient`."""
    return Operation(build_request)


def bind_operations[Class: type](*, is_async: bool) -> Callable[[Class], Class]:
    """Return a class decorator that defines a method for each inherited `Operation`."""

    def define_methods(client_class: Class) -> Class:
        for name, member in inspect.getmembers(client_class):
            if isinstance(member, Operation):
                method = member.create_method(is_async=is_async)
                method.__qualname__ = f"{client_class.__name__}.{name}"
                method.__module__ = client_class.__module__
                setattr(client_class, name, method)
        return client_class

    return define_methods
