"""A loaded keyword spotter and its live streams."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from firstword.runtime import bundle
from firstword.runtime.checksums import check_files
from firstword.runtime.engines.base import Engine
from firstword.runtime.engines.compiled import can_compile
from firstword.runtime.engines.onnx import GraphEngine
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Detection
from firstword.runtime.kws.classes import FIRST_KEYWORD
from firstword.runtime.kws.trigger import Trigger
from firstword.runtime.samples import Floats
from firstword.runtime.streams import Model, Stream, check_threads

Listener = Callable[[float, list[float]], object]


def _open_engine(folder: Path, manifest: bundle.KwsManifest, threads: int, compiled: bool) -> Engine:
    if compiled and can_compile(folder):
        from firstword.runtime.engines.compiled.spotter_engine import CompiledSpotterEngine

        return CompiledSpotterEngine(folder, manifest)
    return GraphEngine(bundle.open_graph(folder / bundle.SPOTTER, threads), manifest)


class Spotter(Model[Detection]):
    """A streaming keyword spotter, loaded from a bundle. `stream` opens a live stream of it."""

    def __init__(
        self, folder: Path, threads: int = 1, precision: bundle.Precision | None = None, compiled: bool = True
    ) -> None:
        self.manifest = bundle.read_manifest(folder, bundle.KwsManifest)
        self.precision = self.manifest.precision
        self.keywords = self.manifest.keywords
        if precision not in (None, self.precision):
            raise FirstwordError(f"{folder}: a keyword spotter has int8 weights only, so it cannot run as {precision}")
        check_threads(threads)
        check_files(folder)
        super().__init__(folder, _open_engine(folder, self.manifest, threads, compiled), threads)

    def stream(self, *, threshold: float | None = None, on_scores: Listener | None = None) -> SpotterStream:
        """Open a live stream.

        Args:
            threshold: the score, over 0 and at most 1, at which a keyword fires. The calibrated one if not given.
            on_scores: called at every step with the time and the scores of silence, unknown and each keyword. It
                must not call the model.
        """
        return SpotterStream(self, self.trigger(self.manifest.threshold if threshold is None else threshold), on_scores)

    def trigger(self, threshold: float) -> Trigger:
        """Make a trigger with this threshold and the bundle's refractory time."""
        if not 0 < threshold <= 1:
            raise FirstwordError(f"the threshold must be over 0 and at most 1, not {threshold}")
        return Trigger(threshold, self.manifest.refractory_ms // self.manifest.timing.chunk_ms)

    def _parts(self, outputs: list[Floats]) -> list[list[float]]:
        return outputs[0].tolist()


class SpotterStream(Stream[Detection]):
    """One live audio stream of a keyword spotter. It gives Detection events."""

    def __init__(self, model: Spotter, trigger: Trigger, on_scores: Listener | None) -> None:
        super().__init__(model, model.manifest)
        self._keywords, self._trigger, self._on_scores = model.keywords, trigger, on_scores

    def _advance(self, part: list[float]) -> list[Detection]:
        scores = part[FIRST_KEYWORD:]
        if self._on_scores:
            self._on_scores(self._now_s, part)
        keyword = self._trigger.advance(self._steps, scores)
        return [] if keyword is None else [Detection(self._keywords[keyword], self._now_s, min(scores[keyword], 1.0))]
