"""Measure RTSP cameras: latency to a webhook, CPU cost, identify beside them, and memory growth.

The streams are synthetic: 1080p H.264 at 10 frames per second and up to 4 Mbit/s, of a textured
scene with sensor noise, which an ORL face crosses. It needs mediamtx.
"""

import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness import create_parser, measure_wall_ms, print_header, print_row
from faceroll.cameras.connection import read_packets
from faceroll.cameras.packets import PacketDecoder
from tests.cameras import (
    Clip,
    Publisher,
    RtspServer,
    add_camera,
    find_mediamtx,
    run_publisher,
    run_rtsp_server,
    wait_for_state,
)
from tests.photos import read_orl_image
from tests.service import ApiClient, run_server_process, wait_until
from tests.videos import FPS, render_frame
from tests.webhook_receiver import run_receiver

PARTS = "latency", "static", "load", "soak"
WIDTH, HEIGHT = 1920, 1080
PEOPLE = 1, 2, 3, 30  # the last is not enrolled
VISIT_S, VISIT_INTERVAL_S = 3, 20
CODEC_OPTIONS = {"tune": "zerolatency", "g": "20", "crf": "20", "maxrate": "4M", "bufsize": "4M"}


@cache
def build_clip(person: int | None) -> Clip:
    rng = np.random.default_rng(0)
    texture = rng.integers(50, 200, (HEIGHT // 24, WIDTH // 24, 3), np.uint8)
    background, frames = cv2.resize(texture, (WIDTH, HEIGHT)), []
    for index in range(VISIT_S * FPS if person else 2 * FPS):
        pixels = background.copy()
        if person:
            face = render_frame([(person, 6 + index // FPS, 0, 0)], (92, 112))
            x = 500 + 15 * index
            pixels[400:624, x : x + 184] = cv2.resize(face, (184, 224))
        frames.append(cv2.add(pixels, rng.integers(0, 8, pixels.shape, np.uint8)))
    return Clip(frames, codec_options=CODEC_OPTIONS)


@contextmanager
def run_cameras(
    api: ApiClient, server: RtspServer, camera_count: int, **settings: object
) -> Iterator[dict[str, Publisher]]:
    """Yield the publishers by their cameras' API paths."""
    with ExitStack() as stack:
        publishers = {}
        for name in map(str, range(camera_count)):
            publisher = stack.enter_context(run_publisher(server, name, build_clip(None)))
            path = add_camera(api, server.get_url(name), name, **settings)
            stack.callback(api, "DELETE", path)
            publishers[path] = publisher
        for path in publishers:
            wait_for_state(api, path, "running")
        time.sleep(2)  # the first frame is scanned whole
        yield publishers


@contextmanager
def run_visitors(publishers: list[Publisher]) -> Iterator[None]:
    """Give each camera a visit of VISIT_S every VISIT_INTERVAL_S, in turn."""
    stopping, start_time = threading.Event(), time.monotonic()

    def switch_clips() -> None:
        while not stopping.wait(0.1):
            for index, publisher in enumerate(publishers):
                offset_s = VISIT_INTERVAL_S * index / len(publishers)
                visit, phase_s = divmod(time.monotonic() - start_time + offset_s, VISIT_INTERVAL_S)
                person = PEOPLE[(int(visit) + index) % len(PEOPLE)]
                publisher.clip = build_clip(person if phase_s < VISIT_S else None)

    threading.Thread(target=switch_clips, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def measure_server_cores(api: ApiClient, duration_s: float) -> float:
    process = psutil.Process(api.process.pid)
    start_cpu_s = sum(process.cpu_times()[:2])
    time.sleep(duration_s)
    return (sum(process.cpu_times()[:2]) - start_cpu_s) / duration_s


def read_camera_totals(api: ApiClient) -> np.ndarray:
    """Return the received frames, the analyzed frames and the total lag, over all cameras."""
    families = text_string_to_metric_families(api("GET", "/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    names = "received_frames_total", "analyzed_frames_total", "lag_seconds_sum"
    return np.array(
        [sum(s.value for s in samples if s.name == f"faceroll_camera_{name}") for name in names]
    )


def measure_identify_p99_ms(api: ApiClient, duration_s: float) -> float:
    image, deadline = read_orl_image(1, 7), time.monotonic() + duration_s
    times_ms = []
    while time.monotonic() < deadline:
        times_ms.append(measure_wall_ms(api.identify_faces, image))
        time.sleep(0.05)
    return float(np.percentile(times_ms, 99))


def measure_latency(api: ApiClient, server: RtspServer, visit_count: int) -> None:
    latencies_s = []
    # The visitors are pasted monochrome photos, some of which the liveness check rejects.
    with run_receiver() as receiver, run_cameras(api, server, 1, liveness="off") as publishers:
        receiver.register(api, event_types=["face.matched"])
        [(path, publisher)] = publishers.items()
        for index in range(visit_count):
            api("PATCH", path, json={"name": f"visit-{index}"})  # so that it is a new event
            time.sleep(1 + index % 2 / FPS)
            publisher.clip = build_clip(PEOPLE[index % 3])
            receiver.wait_for_source(f"visit-{index}")
            latencies_s.append(receiver.accepted[-1].time - publisher.clip_start_time)
            publisher.clip = build_clip(None)
            wait_until(lambda: not api.get(f"{path}/view", max_size=32)["tracks"])
        api("DELETE", receiver.webhook_path)
    print_header("Visits", "First frame of a face to the webhook: median (s)", "Maximum (s)")
    print_row(visit_count, f"{np.median(latencies_s):.2f}", f"{max(latencies_s):.2f}")


def measure_decoding_cores(url: str, duration_s: float) -> float:
    """Return the cost of only receiving and decoding the stream."""
    with closing(read_packets(url, True, lambda: 1)) as packets:
        decoder = PacketDecoder((packet := next(p for p in packets if p.is_keyframe)).format)
        deadline, start_cpu_s = time.monotonic() + duration_s, time.thread_time()
        while time.monotonic() < deadline:
            decoder.decode_packet(packet)
            packet = next(packets)
        return (time.thread_time() - start_cpu_s) / duration_s


def measure_static_scene(api: ApiClient, server: RtspServer, duration_s: float) -> None:
    idle_cores = measure_server_cores(api, duration_s / 2)
    print_header("Static scene, fps", "Server above idle (cores)", "Decoding alone", "Ratio")
    for fps in (5, FPS):
        # Both run at once, so that drift in the machine's speed does not bias the ratio.
        with run_cameras(api, server, 1, fps=fps), ThreadPoolExecutor() as executor:
            baseline = executor.submit(measure_decoding_cores, server.get_url("0"), duration_s)
            cores = measure_server_cores(api, duration_s) - idle_cores
            decoding_cores = baseline.result()
        print_row(fps, f"{cores:.3f}", f"{decoding_cores:.3f}", f"{cores / decoding_cores:.2f}")


def measure_load(api: ApiClient, server: RtspServer, camera_count: int, duration_s: float) -> None:
    idle_p99_ms = measure_identify_p99_ms(api, duration_s)
    with (
        run_cameras(api, server, camera_count, fps=FPS) as publishers,
        run_visitors(list(publishers.values())),
    ):
        cores = measure_server_cores(api, duration_s)
        initial_totals = read_camera_totals(api)
        p99_ms = measure_identify_p99_ms(api, duration_s)
        received_count, analyzed_count, lag_s = read_camera_totals(api) - initial_totals
    headings = "Cameras", "Cores", "Cameras per core", "Frames analyzed", "Mean lag (ms)"
    print_header(*headings, "Identify p99 (ms)", "Idle p99 (ms)", "Ratio")
    print_row(
        camera_count,
        f"{cores:.2f}",
        f"{camera_count / cores:.1f}",
        f"{analyzed_count / received_count:.1%}",
        f"{1e3 * lag_s / analyzed_count:.0f}",
        f"{p99_ms:.0f}",
        f"{idle_p99_ms:.0f}",
        f"{p99_ms / idle_p99_ms:.1f}",
    )


def measure_soak(api: ApiClient, server: RtspServer, camera_count: int, minutes: float) -> None:
    """Compare the second tenth of the run with the last. A camera reconnects every minute."""
    process, sizes_mb = psutil.Process(api.process.pid), []
    with (
        run_cameras(api, server, camera_count, fps=FPS) as publishers,
        run_visitors(list(publishers.values())),
    ):
        paths, deadline = list(publishers), time.monotonic() + 60 * minutes
        for second in count(1):
            if time.monotonic() > deadline and len(sizes_mb) >= 10:
                break
            time.sleep(1)
            api("GET", f"{paths[0]}/view")
            if second % 60 == 0:
                api("PATCH", paths[-1], json={"verify_tls": second % 120 == 0})
            sizes_mb.append(process.memory_info().rss / 2**20)
    tenths = [float(np.median(part)) for part in np.array_split(sizes_mb, 10)]
    print_header("Minutes", "Events", "RSS after warm-up (MB)", "At the end (MB)", "Growth")
    event_count, growth = api.get("/v1/events")["total"], tenths[-1] / tenths[1] - 1
    print_row(f"{minutes:g}", event_count, f"{tenths[1]:.0f}", f"{tenths[-1]:.0f}", f"{growth:.1%}")


def main() -> None:
    parser = create_parser(__doc__, requires_data=False)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all")
    parser.add_argument("--cameras", type=int, default=4, help="of load and soak (4)")
    parser.add_argument("--seconds", type=float, default=60, help="per CPU or p99 figure (60)")
    parser.add_argument("--visits", type=int, default=20, help="of latency (20)")
    parser.add_argument("--minutes", type=float, default=60, help="of soak (60)")
    arguments = parser.parse_args()
    if not find_mediamtx():
        raise SystemExit("mediamtx is not on PATH. conda-forge has it.")
    parts = arguments.parts or PARTS
    for person in (None, *PEOPLE):
        build_clip(person)
    settings = {"models_dir": arguments.models_dir} if arguments.models_dir else {}
    with (
        tempfile.TemporaryDirectory() as name,
        run_rtsp_server(Path(name)) as server,
        run_server_process(Path(name) / "data", **settings) as api,
    ):
        api.enroll_many(range(1, 13))
        if "latency" in parts:
            measure_latency(api, server, arguments.visits)
        if "static" in parts:
            measure_static_scene(api, server, arguments.seconds)
        if "load" in parts:
            measure_load(api, server, arguments.cameras, arguments.seconds)
        if "soak" in parts:
            measure_soak(api, server, arguments.cameras, arguments.minutes)


if __name__ == "__main__":
    main()
