"""Prometheus metrics, labeled by camera id, for the cameras that this process reads."""

from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from faceroll.runtime.metrics import LATENCY_BUCKETS_S


@dataclass(frozen=True)
class CameraMetrics:
    up: Gauge
    failures: Counter
    received_frames: Counter
    analyzed_frames: Counter
    dropped_frames: Counter
    cpu_seconds: Counter
    lag_seconds: Histogram

    @classmethod
    def register(cls, registry: CollectorRegistry) -> CameraMetrics:
        def create_counter(name: str, description: str) -> Counter:
            return Counter(f"faceroll_camera_{name}", description, ["camera"], registry=registry)

        return cls(
            Gauge("faceroll_camera_up", "1 while it is running", ["camera"], registry=registry),
            create_counter("failures", "Connections that failed or ended"),
            create_counter("received_frames", "Frames received"),
            create_counter("analyzed_frames", "Frames given to the tracker"),
            create_counter("dropped_frames", "Frames skipped to catch up with the stream"),
            create_counter("cpu_seconds", "CPU time of decoding and tracking"),
            Histogram(
                "faceroll_camera_lag_seconds",
                "From a frame's arrival to the end of its analysis",
                ["camera"],
                buckets=LATENCY_BUCKETS_S,
                registry=registry,
            ),
        )

    def select_camera(self, camera_id: str) -> CameraMetrics:
        return CameraMetrics(*(metric.labels(camera_id) for metric in vars(self).values()))

    def remove_camera(self, camera_id: str) -> None:
        for metric in vars(self).values():
            metric.remove(camera_id)
