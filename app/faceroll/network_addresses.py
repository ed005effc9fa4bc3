"""Which addresses a webhook or a camera may have. Nothing here does I/O."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network
from urllib.parse import unquote

from faceroll.errors import ServiceError

MAX_PORT = 65_535
# IPv4-mapped, IPv4-compatible, IPv4-translated and NAT64: the last 32 bits are an IPv4 address.
IPV4_EMBEDDING_NETWORKS = tuple(
    map(
        IPv6Network, ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")
    )
)


def is_link_local(host: str) -> bool:
    """Return whether `host` spells a link-local address, where cloud metadata services listen."""
    host = host.partition("%")[0].rstrip(".")
    with suppress(OSError, ValueError):  # inet_aton reads decimal, octal, hex and short forms
        return IPv4Address(socket.inet_aton(host)).is_link_local
    with suppress(ValueError):
        address = IPv6Address(host)
        if any(address in network for network in IPV4_EMBEDDING_NETWORKS):
            return IPv4Address(address.packed[-4:]).is_link_local
        return (address.sixtofour or address).is_link_local
    return False


def select_allowed_addresses(resolved_addresses: Iterable[str]) -> list[str]:
    """Drop link-local addresses. An mDNS name often has one beside its LAN address."""
    return [a for a in dict.fromkeys(resolved_addresses) if not is_link_local(a)]


def reject_link_local(url_host: str) -> None:
    if is_link_local(unquote(url_host)):
        detail = "url must not have a link-local address (169.254.0.0/16 or fe80::/10)."
        raise ServiceError("invalid_request", detail)
