"""Reads RTSP and RTSPS through FFmpeg, whose messages quote the URL and are never passed on."""

import errno
import ssl
import time
from collections.abc import Generator
from dataclasses import replace

import av
import av.logging
from av.container import InputContainer

from faceroll.cameras import errors
from faceroll.cameras.errors import CameraError
from faceroll.cameras.packets import StreamFormat, StreamPacket, check_codec
from faceroll.cameras.urls import CameraUrl
from faceroll_core.video.frames import get_pixel_aspect_ratio

OPTIONS = {
    "rtsp_transport": "tcp",  # UDP loses packets under load, and needs open ports
    "allowed_media_types": "video",
    # The session description names the codec, so probing would only delay the first frame.
    "probesize": "32",
    "analyzeduration": "1",
    "fpsprobesize": "0",
}
MESSAGES_BY_ERROR_TYPE = {
    av.HTTPUnauthorizedError: errors.WRONG_PASSWORD,
    av.HTTPForbiddenError: errors.WRONG_PASSWORD,
    av.HTTPNotFoundError: errors.WRONG_PATH,
    av.HTTPBadRequestError: errors.describe_status(400),
    av.HTTPOtherClientError: "The camera refused the request. It must offer RTSP over TCP.",
    av.HTTPServerError: "The camera reported a server error. It may have too many clients.",
    av.ExitError: errors.NO_RESPONSE,
}


def read_rtsp_packets(url: CameraUrl, address: str, verify_tls: bool) -> Generator[StreamPacket]:
    """Yield packets until the stream fails, and then raise `CameraError`."""
    with _open_container(url, address, verify_tls) as container:
        if not container.streams.video or container.streams.video[0].cctx is None:
            raise CameraError(errors.NO_VIDEO)
        stream = container.streams.video[0]
        codec = stream.cctx.codec.canonical_name
        check_codec(codec)
        stream_format = StreamFormat(codec, stream.cctx.extradata, get_pixel_aspect_ratio(stream))
        last_packet_time = time.monotonic()
        try:
            for packet in container.demux(stream):
                if packet.size:
                    timestamp = None if packet.dts is None else float(packet.dts * packet.time_base)
                    yield StreamPacket(stream_format, packet, packet.is_keyframe, timestamp)
                    last_packet_time = time.monotonic()
        except av.FFmpegError:
            pass  # depending on where FFmpeg was waiting, a timeout is any of several errors
        is_stalled = time.monotonic() - last_packet_time >= 0.9 * errors.READ_TIMEOUT_S
    raise CameraError(errors.STALLED if is_stalled else errors.CLOSED)


def _open_container(url: CameraUrl, address: str, verify_tls: bool) -> InputContainer:
    av.logging.set_level(None)
    options = OPTIONS | {"protocol_whitelist": "tcp"}
    if is_tls := url.scheme == "rtsps":
        options |= {"protocol_whitelist": "tcp,tls", "tls_verify": str(int(verify_tls))}
        if verify_tls and (ca_file := ssl.get_default_verify_paths().cafile):
            options["ca_file"] = ca_file
    # A second lookup of the name could return an unchecked address. A certificate excludes that.
    target = url if is_tls and verify_tls else replace(url, host=address)
    timeout, start_time = (errors.OPEN_TIMEOUT_S, errors.READ_TIMEOUT_S), time.monotonic()
    try:
        return av.open(target.to_text(), "r", "rtsp", container_options=options, timeout=timeout)
    except av.FFmpegError as error:
        has_timed_out = time.monotonic() - start_time >= errors.OPEN_TIMEOUT_S
        message = errors.NO_RESPONSE if has_timed_out else _describe_error(error, is_tls)
    raise CameraError(message)  # outside the handler, so that it has no context with the URL


def _describe_error(error: av.FFmpegError, is_tls: bool) -> str:
    for error_type, message in MESSAGES_BY_ERROR_TYPE.items():
        if isinstance(error, error_type):
            return message
    if is_tls and error.errno == errno.EIO:
        return errors.TLS_FAILED
    return errors.CONNECT_MESSAGES_BY_ERRNO.get(error.errno, errors.INVALID_RESPONSE)
