"""What /metrics shows: counts and times, and nothing that was said."""

from __future__ import annotations

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.2, 0.5, 1, 2, 5)


class Metrics:
    """The server's Prometheus metrics, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.streams = self._gauge("streams", "Streams that are open.")
        self.capacity = self._gauge("capacity_streams", "Streams that are let in, if no other model has any.")
        self.step = self._histogram("step_seconds", "One batched step.")
        self.lag = self._histogram("lag_seconds", "From the arrival of a message's audio to its result.")
        self.audio = Counter("firstword_audio_seconds", "Audio that was heard.", ["model"], registry=self.registry)
        self.uploads = Gauge("firstword_uploads", "Uploads that are under way.", registry=self.registry)
        self.errors = Counter("firstword_errors", "Connections refused or ended.", ["code"], registry=self.registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"firstword_{name}", meaning, ["model"], registry=self.registry)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(f"firstword_{name}", meaning, ["model"], buckets=_SECONDS, registry=self.registry)
