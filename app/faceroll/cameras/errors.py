"""Why a camera cannot be read. No message quotes its URL or its response."""

import errno

OPEN_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 5.0
FRAME_TIMEOUT_S = 20.0  # above the longest usual keyframe interval

WRONG_PASSWORD = "The camera rejected the user name or password."
WRONG_PATH = "The camera has no stream at this path."
UNRESOLVED_HOST = "The camera's host name could not be resolved."
LINK_LOCAL_HOST = "The camera's host has only link-local addresses, which are refused."
CONNECTION_REFUSED = "The connection was refused: nothing listens on the URL's port."
UNREACHABLE_HOST = "The camera's host is unreachable."
NO_RESPONSE = f"The camera is unreachable, or did not answer within {OPEN_TIMEOUT_S:g} s."
TLS_FAILED = (
    "The TLS handshake failed. For a self-signed certificate, set verify_tls to false; "
    "otherwise check the URL's scheme and port."
)
INVALID_RESPONSE = "The camera's response is not valid for the URL's scheme. Check the port."
REDIRECTED = "The camera answered with a redirect, which is not followed. Use the final URL."
NO_VIDEO = "The stream has no video in a supported codec."
STALLED = f"The stream stalled: no video arrived for {READ_TIMEOUT_S:g} s."
CLOSED = "The camera closed the stream."
NO_FRAME = (
    f"No frame could be decoded for {FRAME_TIMEOUT_S:g} s. The stream is corrupt or too large, "
    "or its keyframe interval is too long."
)
INTERNAL_ERROR = "Reading the camera failed. The server's log has the cause."
CONNECT_MESSAGES_BY_ERRNO: dict[int | None, str] = {
    errno.ECONNREFUSED: CONNECTION_REFUSED,
    errno.EHOSTUNREACH: UNREACHABLE_HOST,
    errno.ENETUNREACH: UNREACHABLE_HOST,
    errno.EADDRNOTAVAIL: UNREACHABLE_HOST,
    errno.ETIMEDOUT: NO_RESPONSE,
}


class CameraError(Exception):
    """Its message may be stored, logged and returned."""

    @property
    def is_connect_failure(self) -> bool:
        """Whether another address of the same host might work."""
        return str(self) in CONNECT_MESSAGES_BY_ERRNO.values()


def describe_status(status: int) -> str:
    """Describe an HTTP or RTSP status that is not a success."""
    if status in (401, 403):
        return WRONG_PASSWORD
    if status == 404:
        return WRONG_PATH
    if 300 <= status < 400:
        return REDIRECTED
    return f"The camera answered with status {status}. Check the URL's path and query."
