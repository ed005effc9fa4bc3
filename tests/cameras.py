"""Cameras on loopback: a mediamtx server with a PyAV publisher, and an HTTP camera."""

import hashlib
import io
import json
import shutil
import socket
import subprocess
import threading
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import av
import cv2

from tests.mosquitto import find_free_port
from tests.service import wait_until
from tests.videos import FPS, encode_video

USERNAME, PASSWORD = "viewer", "pa@ss#w0rd+9"
RTP_TIME_BASE = Fraction(1, 90_000)
H264_OPTIONS = {"tune": "zerolatency", "g": "5"}


def find_mediamtx():
    return shutil.which("mediamtx")


class RtspServer:
    """Reading needs USERNAME and PASSWORD. With `has_tls`, it also serves self-signed RTSPS."""

    def __init__(self, directory, has_tls=False, auth_method="basic"):
        self.port, self.tls_port = find_free_port(), find_free_port()
        self._directory, self._process = directory, None
        config = {
            "logLevel": "warn",
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt", "api", "metrics", "playback"), False),
            "rtspTransports": ["tcp"],
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspAuthMethods": [auth_method],
            "readTimeout": "120s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USERNAME, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if has_tls:
            command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
            command += " -keyout server.key -out server.crt -subj /CN=localhost"
            subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
            config |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.tls_port}"}
        (directory / "mediamtx.yml").write_text(json.dumps(config))

    def start(self):
        log = self._directory / "mediamtx.log"
        with log.open("a") as output:
            self._process = subprocess.Popen(
                [find_mediamtx(), "mediamtx.yml"], cwd=self._directory, stdout=output, stderr=output
            )

        def is_listening():
            assert self._process.poll() is None, log.read_text()
            with socket.socket() as connection:
                return connection.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(is_listening)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def get_url(self, path, password=PASSWORD, scheme="rtsp"):
        port = self.tls_port if scheme == "rtsps" else self.port
        return f"{scheme}://{USERNAME}:{password}@127.0.0.1:{port}/{path}"


@contextmanager
def run_rtsp_server(directory, **options):
    server = RtspServer(directory, **options)
    try:
        server.start()
        yield server
    finally:
        server.kill()


class Clip:
    """Encoded frames. Each keyframe has its parameter sets, so clips can follow each other."""

    def __init__(self, frames, container_format="h264", codec="libx264", **options):
        options = {"codec_options": H264_OPTIONS if codec == "libx264" else {}} | options
        self.data = encode_video(frames, container_format, codec, **options)
        with av.open(io.BytesIO(self.data)) as container:
            self.packets = [(bytes(p), p.is_keyframe) for p in container.demux() if p.size]


class Publisher:
    """Repeats `clip` in real time, and reconnects. Setting `clip` to None stalls the stream."""

    def __init__(self, server, path, clip, fps=FPS):
        self.clip, self.clip_start_time = clip, None
        self.is_connected = threading.Event()
        self.stopping = threading.Event()
        self._url, self._fps = f"rtsp://127.0.0.1:{server.port}/{path}", fps
        self._template_data = clip.data

    def run(self):
        while not self.stopping.is_set():
            with (
                suppress(av.FFmpegError),
                av.open(io.BytesIO(self._template_data)) as template,
                av.open(self._url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output,
            ):
                stream = output.add_stream_from_template(template.streams[0], opaque=True)
                output.start_encoding()
                self.is_connected.set()
                self._send_packets(output, stream)
            self.is_connected.clear()
            self.stopping.wait(0.1)

    def _send_packets(self, output, stream):
        start_time, tick_count, clip, index = time.monotonic(), 0, None, 0
        while not self.stopping.wait(start_time + tick_count / self._fps - time.monotonic()):
            tick_count += 1
            if self.clip is not clip:
                clip, index, self.clip_start_time = self.clip, 0, time.monotonic()
            if clip:
                data, is_keyframe = clip.packets[index % len(clip.packets)]
                packet = av.Packet(data)
                packet.stream, packet.time_base = stream, RTP_TIME_BASE
                packet.pts = packet.dts = round(tick_count / self._fps / RTP_TIME_BASE)
                packet.is_keyframe, index = is_keyframe, index + 1
                output.mux(packet)


@contextmanager
def run_publisher(server, path, clip, fps=FPS):
    publisher = Publisher(server, path, clip, fps)
    thread = threading.Thread(target=publisher.run, daemon=True)
    thread.start()
    try:
        assert publisher.is_connected.wait(60)
        yield publisher
    finally:
        publisher.stopping.set()
        thread.join()


class HttpCameraHandler(BaseHTTPRequestHandler):
    """Paths are /AUTHENTICATION/KIND, such as /digest/mjpeg or /open/snapshot."""

    def do_GET(self):
        _, authentication, kind = self.path.partition("?")[0].split("/", 2)
        self.server.paths.append(self.path)
        with suppress(ConnectionError):
            if not self._is_authorized(authentication):
                challenge = f'{authentication.title()} realm="camera", nonce="n", qop="auth"'
                self._send_response(401, {"WWW-Authenticate": challenge})
            elif kind == "snapshot":
                self._send_response(200, {"Content-Type": "image/jpeg"}, self._encode_frame())
            elif kind == "mjpeg":
                self._send_stream()
            elif kind == "redirect":
                self._send_response(302, {"Location": "/open/snapshot"})
            elif kind == "playlist":
                body = (
                    f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{self.server.url}/open/a.ts\n"
                )
                self._send_response(200, {"Content-Type": "audio/mpegurl"}, body.encode())
            else:
                self._send_response(404, {})

    def _is_authorized(self, authentication):
        scheme, _, value = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != authentication:
            return authentication == "open"
        if authentication == "basic":
            return value == b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()

        def digest(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        fields = parse_keqv_list(parse_http_list(value))
        secret, request = digest(USERNAME, "camera", PASSWORD), digest("GET", self.path)
        expected = digest(secret, "n", fields["nc"], fields["cnonce"], "auth", request)
        return fields["response"] == expected

    def _send_response(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _send_stream(self):
        self._send_response(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        while not self.server.stopping.wait(1 / FPS):
            jpeg = self._encode_frame()
            self.wfile.write(b"--frame\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg))

    def _encode_frame(self):
        frames = self.server.frames
        return cv2.imencode(".jpg", frames[int(time.monotonic() * FPS) % len(frames)])[1].tobytes()

    def log_message(self, *_):
        pass


@contextmanager
def run_http_camera(frames):
    """Yield a server that repeats its `frames`. Its `login_url` has the credentials."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HttpCameraHandler) as server:
        server.frames, server.paths, server.stopping = frames, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.login_url = server.url.replace("//", f"//{USERNAME}:{PASSWORD}@")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()


def add_camera(api, url, name="door", **settings):
    """Return the camera's path."""
    response = api("POST", "/v1/cameras", json={"name": name, "url": url, **settings})
    assert response.status_code == 201, response.text
    return f"/v1/cameras/{response.json()['id']}"


def wait_for_state(api, path, state):
    return wait_until(lambda: (camera := api.get(path))["state"] == state and camera)
