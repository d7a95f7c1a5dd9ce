"""The offline model that a converted one came from: it hears a whole clip at once, and gives its words."""

from __future__ import annotations

import threading
from pathlib import Path

import numpy as np

from firstword.runtime import bundle
from firstword.runtime.asr.search import Tokens
from firstword.runtime.asr.search_options import SearchOptions
from firstword.runtime.asr.transducer import Searching, Transducer
from firstword.runtime.asr.transducer_search import TransducerSearch
from firstword.runtime.asr.words import timed_words
from firstword.runtime.engines.base import OfflineEncoder
from firstword.runtime.events import Word
from firstword.runtime.packed import OFFLINE, FrontName, open_packed
from firstword.runtime.samples import SAMPLE_RATE, Floats, Samples

_HOP, _WINDOW, _FFT = 160, 400, 512
_SHORTEST_SAMPLES = 3200
_LOG_GUARD, _EPSILON = 2.0**-24, 1e-5
_SUBSAMPLED_TOGETHER = 24  # frames; the first convolution's image is 0.25 MB for each
_SEARCHED_TOGETHER = 4  # frames; a token makes the joint network's work on the later ones useless


class OfflineModel:
    """A converted bundle's offline pass. Any number of threads may call it at once."""

    def __init__(
        self, folder: Path, manifest: bundle.ConvertedManifest, encoder: OfflineEncoder, transducer: Transducer | None
    ) -> None:
        self._network, self._encoder = manifest.network, encoder
        self._transducer = transducer.with_joint(folder / bundle.OFFLINE_JOINT) if transducer else None
        self._subsampling = bundle.open_graph(folder / bundle.OFFLINE_FRONT, threads=1)
        with open_packed(folder / bundle.PACKED) as packed:
            self._mel_weights = packed.tensor(f"{OFFLINE}{FrontName.MEL_WEIGHTS}", _FFT // 2, self._network.mels)
        self.longest_samples = manifest.offline_frames * self._network.subsampling * _HOP

    def words(
        self, samples: Samples, start: int, options: SearchOptions, threads: int, unwanted: threading.Event
    ) -> list[Word]:
        """The words of a clip that begins `start` samples into its stream. All are emitted at its end."""
        if not len(samples) or not np.ptp(samples):
            return []
        output = self.output(samples, threads, unwanted)
        tokens = () if unwanted.is_set() else self._search(output, options)
        frame_s, end_s = self._network.frame_ms / 1000, (start + len(samples)) / SAMPLE_RATE
        return timed_words(tokens, options.speller, frame_s, lambda *_: end_s, start / SAMPLE_RATE)

    def output(self, samples: Samples, threads: int, unwanted: threading.Event) -> Floats:
        """The head's output for each frame of a clip."""
        features, factor = self._features(samples), self._network.subsampling
        frames = []
        for first in range(0, len(features), _SUBSAMPLED_TOGETHER * factor):
            before = min(first, factor)  # a frame reads the one before it too
            part = features[None, first - before : first + _SUBSAMPLED_TOGETHER * factor]
            frames.append(self._subsampling.run(None, {"features": part})[0][0, before // factor :])
        return self._encoder(np.concatenate(frames), threads, unwanted)

    def _features(self, samples: Samples) -> Floats:
        """NeMo's log-mels, normalised by the clip's own statistics.

        Digital silence counts in them, as in training. Were it left out, a TDT would hear nothing in most gated audio.
        """
        samples = np.pad(samples, (0, max(_SHORTEST_SAMPLES - len(samples), 0)))
        emphasised = np.append(samples[:1], samples[1:] - np.float32(self._network.preemphasis) * samples[:-1])
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(emphasised, _WINDOW // 2), _WINDOW)[::_HOP][:-1]
        spectrum = np.fft.rfft(windows * np.hanning(_WINDOW).astype(np.float32), _FFT)[:, : _FFT // 2]
        # Not @, which would wake BLAS's threads.
        energies = np.einsum("tf,fm->tm", spectrum.real**2 + spectrum.imag**2, self._mel_weights)
        logs = np.log(energies + np.float32(_LOG_GUARD))
        return (logs - logs.mean(0)) / (logs.std(0, ddof=1) + np.float32(_EPSILON))

    def _search(self, output: Floats, options: SearchOptions) -> Tokens:
        if self._transducer:
            search = options.transducer_search(self._transducer, skips=bool(self._transducer.config.durations))
            self._transducer.run([_search_frames(search, output)])
            return search.best
        ctc = options.ctc_search()
        log_probs = options.language.hold(output) if options.language else output
        for frame, likeliest in enumerate(log_probs.argmax(1).tolist()):
            ctc.advance(frame, log_probs[frame], likeliest)
        return ctc.best


def _search_frames(search: TransducerSearch, frames: Floats) -> Searching[None]:
    for frame in range(len(frames)):
        if frame % _SEARCHED_TOGETHER == 0:
            search.lattice.open(frame, frames[frame : frame + _SEARCHED_TOGETHER])
        yield from search.advance(frame)
