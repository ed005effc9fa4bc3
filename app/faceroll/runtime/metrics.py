"""Prometheus metrics. No label holds user-supplied text, not even a collection name."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

LATENCY_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.request_seconds = Histogram(
            "faceroll_request_seconds",
            "Request latency",
            ("method", "route", "status"),
            buckets=LATENCY_BUCKETS_S,
            registry=self.registry,
        )
        self.decisions = Counter(
            "faceroll_decisions", "Faces identified", ("decision",), registry=self.registry
        )

    def add_gauge(self, name: str, description: str, get_value: Callable[[], float]) -> None:
        Gauge(name, description, registry=self.registry).set_function(get_value)
