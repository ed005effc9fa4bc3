"""Self-hosted face enrollment and identification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faceroll.client.async_client import AsyncClient
    from faceroll.client.client import Client

__all__ = ["AsyncClient", "Client"]

_MODULE_BY_EXPORT = {
    "AsyncClient": "faceroll.client.async_client",
    "Client": "faceroll.client.client",
}


def __getattr__(name: str) -> Any:
    """Import the clients lazily, so that the server and `faceroll --help` do not load httpx2."""
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_EXPORT[name]), name)
