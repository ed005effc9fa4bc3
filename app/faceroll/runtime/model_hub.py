"""Downloads a public file from the Hugging Face hub, anonymously and within a deadline.

The hub's own client sends the user's saved token, retries for minutes, and logs to stderr.
"""

import os
import time
from http import HTTPStatus

import httpx2

from faceroll_core.model_registry import ModelFile

DEFAULT_ENDPOINT = "https://huggingface.co"
DEFAULT_IDLE_TIMEOUT_S = 10.0
MAX_FILE_BYTES = 64 * 2**20  # unless the file is known to be larger


class HubError(Exception):
    """The message names the cause. It omits the URL, which may hold a mirror's credentials."""


def download_content(file: ModelFile, deadline: float) -> bytes:
    """`deadline` is a time.monotonic() value. The HF_* variables have their standard meanings."""
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise HubError("HF_HUB_OFFLINE is set")
    endpoint = (os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT).rstrip("/")
    url = f"{endpoint}/{file.repository}/resolve/main/{file.hub_path or file.name}"
    timeout_s = min(_read_idle_timeout(), max(deadline - time.monotonic(), 1))
    try:
        with httpx2.stream("GET", url, timeout=timeout_s, follow_redirects=True) as response:
            return _read_body(response, max(MAX_FILE_BYTES, 2 * file.byte_count), deadline)
    except httpx2.TimeoutException as error:
        raise HubError(f"no response for {timeout_s:.0f} s") from error
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
        raise HubError("HF_ENDPOINT is not an http or https URL") from error
    except (httpx2.HTTPError, OSError) as error:
        raise HubError(f"{type(error).__name__}: {error}") from error
    except (ImportError, ValueError) as error:  # raised for a SOCKS or malformed proxy URL
        raise HubError("HTTPS_PROXY or ALL_PROXY is not an http or https URL") from error


def _read_idle_timeout() -> float:
    try:
        return float(os.environ["HF_HUB_DOWNLOAD_TIMEOUT"])
    except KeyError, ValueError:
        return DEFAULT_IDLE_TIMEOUT_S


def _read_body(response: httpx2.Response, max_byte_count: int, deadline: float) -> bytes:
    if response.status_code != HTTPStatus.OK:
        phrase = httpx2.codes.get_reason_phrase(response.status_code)
        raise HubError(f"HTTP {response.status_code} {phrase}".strip())
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > max_byte_count:
            raise HubError(f"the response exceeds {max_byte_count} bytes")
        if time.monotonic() > deadline:
            raise HubError(f"the download timed out after {len(content)} bytes")
    return bytes(content)
