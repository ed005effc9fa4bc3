"""Which URLs a webhook may have. Nothing here does I/O."""

import httpx2

from faceroll.errors import ServiceError
from faceroll.network_addresses import MAX_PORT, reject_link_local


def normalize_url(text: str) -> str:
    """Return the URL to store. Errors omit `text`, which may contain a password."""
    try:
        url = httpx2.URL(text.strip()).copy_with(fragment=None)
        is_valid = url.scheme in ("http", "https") and bool(url.host)
        is_valid &= url.port is None or 0 < url.port <= MAX_PORT
        url.raw_host.decode().encode("idna")  # raises on an empty or overlong label
    except httpx2.InvalidURL, ValueError:
        is_valid = False
    if not is_valid:
        detail = "url must have the form http://HOST[:PORT]/PATH or https://HOST[:PORT]/PATH."
        raise ServiceError("invalid_request", detail)
    reject_link_local(url.host)
    return str(url)


def redact_url(text: str) -> str:
    """Mask the user information and the query, either of which may be a credential."""
    url = httpx2.URL(text)
    userinfo, query = "***@" if url.userinfo else "", "?***" if url.query else ""
    path = url.raw_path.decode().partition("?")[0]
    return f"{url.scheme}://{userinfo}{url.netloc.decode()}{path}{query}"
