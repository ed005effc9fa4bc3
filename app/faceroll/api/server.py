"""Runs the application under uvicorn."""

import gc
import logging
import socket
import sys
from contextlib import suppress
from functools import partial
from typing import Any

import uvicorn

from faceroll.api.app import create_app
from faceroll.api.http_protocol import ConnectionLimiter, HttpProtocol, configure_connection_limit
from faceroll.container import ServiceContainer
from faceroll.data_directory import write_state_file
from faceroll.logs import configure_logging
from faceroll.settings import Settings

SHUTDOWN_TIMEOUT_S = 30
# Longer than a proxy's, which would otherwise reuse a connection just as it closes.
KEEP_ALIVE_TIMEOUT_S = 75
LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}

log = logging.getLogger(__name__)


class ListenError(Exception):
    """The configured address cannot be bound."""


def run_server(settings: Settings) -> None:
    configure_logging(settings.log_level)
    container = ServiceContainer(settings)
    listener = _create_listener(settings)
    host = LOOPBACK_BY_WILDCARD.get(settings.host, settings.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    with suppress(OSError):  # a full disk must not stop the service
        write_state_file(settings.data_dir, "url", url)
    log.info("serving", extra={"url": url, "host": settings.host, "data_dir": settings.data_dir})
    if sys.stdout.isatty():
        # Browsers do not send the fragment, so the key reaches no proxy log.
        fragment = "" if settings.admin_key else f"#key={container.admin_key}"
        print(f"\n  Console   {url}/{fragment}\n  API docs  {url}/docs\n", flush=True)
    protocol: Any = partial(HttpProtocol, limiter=ConnectionLimiter(configure_connection_limit()))
    config = uvicorn.Config(
        create_app(container),
        http=protocol,
        timeout_keep_alive=KEEP_ALIVE_TIMEOUT_S,
        log_config=None,
        access_log=False,  # it logs query strings, which contain names
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
    )
    gc.freeze()  # a full collection would otherwise scan every imported module's objects
    uvicorn.Server(config).run([listener])


def _create_listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        message = f"cannot listen on {settings.host}:{settings.port}: {error.strerror}"
        raise ListenError(message) from error
