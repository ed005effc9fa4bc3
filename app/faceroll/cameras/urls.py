"""Which URLs a camera may have, and how they are shown. Nothing here does I/O."""

import re
from dataclasses import dataclass, replace
from ipaddress import IPv6Address
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from faceroll.errors import ServiceError
from faceroll.names import has_control_characters
from faceroll.network_addresses import MAX_PORT, reject_link_local

DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
MASK = "***"
MAX_RTSP_USERINFO_LENGTH = 127  # FFmpeg would truncate it, and report a wrong password
UNESCAPED_CHARACTERS = "%/?:=&;,+*!$'()[]@"
# The user information ends at the last @, so a pasted password may contain @ and #.
URL_PATTERN = re.compile(
    r"(?P<scheme>[a-z]+)://(?:(?P<userinfo>.*)@)?"
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?"
    r"(?P<path>/[^?]*)?(?:\?(?P<query>.*))?",
    re.IGNORECASE,
)
# Some cameras take their credentials in the path, as /user=admin_password=secret_channel=1.
PATH_CREDENTIAL_PATTERN = re.compile(
    r"((?:use?r|pass|pw|token|auth|key|secret)[a-z]*(?:=|%3D)).*", re.IGNORECASE
)
# Others, such as UniFi Protect, have a random path segment as their only credential.
PATH_TOKEN_PATTERN = re.compile(
    r"(?<=/)(?=[^/]*[0-9].*[0-9]|[^/]*[a-z][A-Z])[A-Za-z0-9-]{16,}(?=/|$)"
)


@dataclass(frozen=True, repr=False)
class CameraUrl:
    """`userinfo`, `path` and `query` are percent-encoded."""

    scheme: str
    userinfo: str
    host: str
    port: int | None
    path: str
    query: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Errors omit `text`, which may contain a password."""
        text = text.strip()
        match = None if has_control_characters(text) else URL_PATTERN.fullmatch(text)
        if not match or match["scheme"].lower() not in DEFAULT_PORTS:
            raise _make_malformed_error()
        if re.search("[/?]", match["userinfo"] or ""):  # the host is ambiguous
            raise ServiceError(
                "invalid_request",
                "url has / or ? before an @. Write / as %2F and ? as %3F in a password, "
                "and @ as %40 in a path or query.",
            )
        port = int(match["port"]) if match["port"] else None
        if port is not None and not 0 < port <= MAX_PORT:
            raise _make_malformed_error()
        try:
            host = (
                str(IPv6Address(match["ipv6"]))
                if match["ipv6"]
                else match["host"].encode("idna").decode().lower()
            )
        except ValueError:
            raise _make_malformed_error() from None
        reject_link_local(host)
        parts = match["userinfo"].split(":", 1) if match["userinfo"] else []
        userinfo = ":".join(quote(unquote_to_bytes(part), safe="*") for part in parts)
        path, query = (quote(match[name] or "", UNESCAPED_CHARACTERS) for name in ("path", "query"))
        url = cls(match["scheme"].lower(), userinfo, host, port, path, query)
        if url.is_rtsp and len(userinfo) > MAX_RTSP_USERINFO_LENGTH:
            raise ServiceError(
                "invalid_request",
                f"An RTSP url's USER:PASSWORD may have at most {MAX_RTSP_USERINFO_LENGTH} "
                "characters after percent-encoding.",
            )
        return url

    @property
    def is_rtsp(self) -> bool:
        return self.scheme.startswith("rtsp")

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port or DEFAULT_PORTS[self.scheme]

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def get_credentials(self) -> tuple[bytes, bytes]:
        username, _, password = self.userinfo.partition(":")
        return unquote_to_bytes(username), unquote_to_bytes(password)

    def to_text(self) -> str:
        userinfo, query = self.userinfo and f"{self.userinfo}@", self.query and f"?{self.query}"
        return f"{self.scheme}://{userinfo}{self.authority}{self.path}{query}"

    def mask_credentials(self) -> Self:
        path = PATH_CREDENTIAL_PATTERN.sub(rf"\1{MASK}", PATH_TOKEN_PATTERN.sub(MASK, self.path))
        return replace(self, userinfo=self.userinfo and MASK, path=path, query=self.query and MASK)


def normalize_url(text: str, stored_text: str | None = None) -> str:
    """Return the URL to store. A masked part of `text` stands for that part of `stored_text`."""
    url = CameraUrl.parse(text)
    names = [name for name in ("userinfo", "query") if getattr(url, name) == MASK]
    names += ["path"] if MASK in url.path else []
    if not names:
        return url.to_text()
    stored = CameraUrl.parse(stored_text) if stored_text else None
    if (
        stored is None
        or stored.origin != url.origin
        or any(getattr(stored.mask_credentials(), name) != getattr(url, name) for name in names)
    ):
        raise ServiceError(
            "invalid_request",
            f"{MASK} in url stands for a camera's stored credentials, and only while its scheme, "
            "host and port are unchanged. Send the whole URL, with its password.",
        )
    return replace(url, **{name: getattr(stored, name) for name in names}).to_text()


def redact_url(text: str) -> str:
    return CameraUrl.parse(text).mask_credentials().to_text()


def _make_malformed_error() -> ServiceError:
    return ServiceError(
        "invalid_request",
        "url must have the form SCHEME://[USER:PASSWORD@]HOST[:PORT]/PATH, "
        "where SCHEME is rtsp, rtsps, http or https.",
    )
