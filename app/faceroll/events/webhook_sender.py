"""One signed POST, as Standard Webhooks specifies it."""

import asyncio
import base64
import errno
import hmac
import json
import secrets
import socket
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import httpx2

from faceroll.client.retry import parse_retry_after
from faceroll.domain import Webhook
from faceroll.network_addresses import select_allowed_addresses

SECRET_PREFIX = "whsec_"
SECRET_BYTE_COUNT = 32
ATTEMPT_TIMEOUT_S = 10
CONNECT_TIMEOUT_S = 3  # for each address of the host
ERRNO_MESSAGES: dict[int | None, str] = {
    errno.ECONNREFUSED: "The connection was refused: nothing listens on the URL's port.",
    errno.EHOSTUNREACH: "The host is unreachable.",
    errno.ENETUNREACH: "The host's network is unreachable.",
}


@dataclass(frozen=True)
class Message:
    id: str
    type: str
    timestamp: datetime
    data: dict[str, Any]

    def encode_body(self) -> bytes:
        timestamp = self.timestamp.isoformat().replace("+00:00", "Z")
        return json.dumps({"type": self.type, "timestamp": timestamp, "data": self.data}).encode()


@dataclass(frozen=True)
class AttemptResult:
    error: str | None  # never quotes the URL or the response, so it can be stored and logged
    status: int | None = None
    retry_after_s: float = 0


def generate_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(SECRET_BYTE_COUNT)).decode()


async def send_message(webhook: Webhook, message: Message) -> AttemptResult:
    url, body = httpx2.URL(webhook.url), message.encode_body()
    try:
        async with asyncio.timeout(ATTEMPT_TIMEOUT_S):
            addresses = select_allowed_addresses(await _resolve_host(url))
            if not addresses:
                return AttemptResult("The host has only link-local addresses, which are refused.")
            headers = _build_headers(url, webhook.secret, message.id, body)
            response = await _post_to_first_reachable(url, addresses, headers, body)
    except (OSError, httpx2.TransportError) as error:
        return AttemptResult(_describe_error(error))
    return AttemptResult(
        _describe_status(response), response.status_code, parse_retry_after(response)
    )


def _build_headers(url: httpx2.URL, secret: str, message_id: str, body: bytes) -> dict[str, str]:
    timestamp, key = str(int(time.time())), base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Host": url.netloc.decode(),
        "User-Agent": "faceroll",
        "Content-Type": "application/json",
        "Connection": "close",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    if url.userinfo:
        credentials = base64.b64encode(f"{url.username}:{url.password}".encode())
        headers["Authorization"] = f"Basic {credentials.decode()}"
    return headers


async def _resolve_host(url: httpx2.URL) -> list[str]:
    loop = asyncio.get_running_loop()
    records = await loop.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    return [str(socket_address[0]) for *_, socket_address in records]


async def _post_to_first_reachable(
    url: httpx2.URL, addresses: list[str], headers: dict[str, str], body: bytes
) -> httpx2.Response:
    """Connect by address, since a second lookup of the name could return an unchecked one.

    A bare transport uses no proxy, follows no redirect and logs no URL. The body is not read.
    """
    extensions = {"sni_hostname": url.raw_host.decode(), "timeout": {"connect": CONNECT_TIMEOUT_S}}
    errors = []
    verify = url.scheme == "https" and _get_ssl_context()
    async with httpx2.AsyncHTTPTransport(verify=verify) as transport:
        for address in addresses:
            target = url.copy_with(host=address, userinfo=b"")
            request = httpx2.Request(
                "POST", target, headers=headers, content=body, extensions=extensions
            )
            try:
                response = await transport.handle_async_request(request)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                errors.append(error)
            else:
                await response.aclose()
                return response
    # A TLS error comes from the address that has the receiver, so it explains the most.
    raise max(errors, key=lambda e: any(isinstance(c, ssl.SSLError) for c in iter_causes(e)))


@cache
def _get_ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _describe_status(response: httpx2.Response) -> str | None:
    if response.is_success:
        return None
    status = response.status_code
    summary = f"The receiver answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
    if 300 <= status < 400:
        return f"{summary.strip()}. Redirects are not followed: use the final URL."
    return f"{summary.strip()}."


def _describe_error(error: BaseException) -> str:
    if isinstance(error, httpx2.ConnectTimeout):
        return f"The host did not accept the connection within {CONNECT_TIMEOUT_S} s."
    if isinstance(error, TimeoutError):
        return f"The receiver did not answer within {ATTEMPT_TIMEOUT_S} s."
    for cause in iter_causes(error):
        if isinstance(cause, socket.gaierror):
            return "The URL's host name could not be resolved."
        if isinstance(cause, ssl.SSLCertVerificationError):
            return "The receiver's TLS certificate is untrusted, expired or for another host."
        if isinstance(cause, ssl.SSLError) and isinstance(error, httpx2.ConnectError):
            return "The TLS handshake failed. The receiver may expect http://."
        if isinstance(cause, OSError) and cause.errno in ERRNO_MESSAGES:
            return ERRNO_MESSAGES[cause.errno]
    if isinstance(error, httpx2.ConnectError):
        return "The connection failed."
    return "The receiver closed the connection without a valid HTTP response."


def iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
