"""Parses FACEROLL_MQTT_URL."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class MqttUrl:
    host: str
    port: int
    uses_tls: bool
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raise a ValueError that quotes no part of `text`, which may hold a password."""
        try:
            url = urlsplit(text.strip())
            port = url.port
            (url.hostname or "").encode("idna")
        except ValueError:
            pass
        else:
            has_suffix = url.path.strip("/") or url.query or url.fragment
            if url.scheme in DEFAULT_PORTS and url.hostname and port != 0 and not has_suffix:
                return cls(
                    url.hostname,
                    port or DEFAULT_PORTS[url.scheme],
                    url.scheme == "mqtts",
                    url.username and unquote(url.username),
                    url.password and unquote(url.password),
                )
        raise ValueError(
            "must be mqtt://[USER:PASSWORD@]HOST[:PORT] or the same with mqtts://, "
            "with USER and PASSWORD percent-encoded"
        )

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
