"""Samples in memory: their scale and their rate."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from operator import itemgetter

import av
import numpy as np
from numpy.typing import ArrayLike, NDArray

from firstword.runtime.errors import FirstwordError

Floats = NDArray[np.float32]
Samples = NDArray[np.float32]
"""Mono audio, nominally in [-1, 1]."""

SAMPLE_RATE = 16000
MIN_RATE, MAX_RATE = 4000, 384000
MAX_AMPLITUDE = 8.0  # lossy codecs and mixers overshoot 1 a little; floats of int16 size are far beyond this
NO_SAMPLES: Samples = np.zeros(0, np.float32)
_INT16_STEP = np.float32(1 / 32768)


Block = tuple[Samples, int]
"""Mono samples and their rate."""

_FILE_BLOCK_S = 30


def to_float(samples: ArrayLike) -> Samples:
    """Bring int16 or float audio to one scale, and refuse what would silently give wrong words."""
    array = np.asarray(samples)
    if array.ndim != 1:
        hint = "for PCM bytes, use numpy.frombuffer(data, 'int16')" if array.ndim == 0 else "average the channels"
        raise FirstwordError(f"samples must be a mono, one-dimensional array, not of shape {array.shape}: {hint}")
    if array.dtype == np.int16:
        return array * _INT16_STEP
    if array.dtype.kind != "f":
        raise FirstwordError(f"samples must be int16 or float, not {array.dtype}")
    peak = float(max(array.max(initial=0), -array.min(initial=0)))
    if not math.isfinite(peak):
        raise FirstwordError("the samples contain NaN or infinity")
    if peak > MAX_AMPLITUDE:
        raise FirstwordError(f"float samples must lie in [-1, 1], but reach {peak:g}: divide int16 values by 32768")
    return array.astype(np.float32, copy=False)


def each_to_float(blocks: Sequence[ArrayLike]) -> list[Samples]:
    """Apply `to_float` to many blocks.

    Blocks of one type are converted and checked together, as a short one costs mostly NumPy's overhead.
    """
    arrays = list(map(np.asarray, blocks))
    if len({array.dtype for array in arrays}) != 1 or any(array.ndim != 1 for array in arrays):
        return list(map(to_float, arrays))
    whole = to_float(np.concatenate(arrays))
    return [whole[start:end] for start, end in pairwise(accumulate(map(len, arrays), initial=0))]


def check_rate(sample_rate: float) -> int:
    if not MIN_RATE <= sample_rate <= MAX_RATE or sample_rate != int(sample_rate):
        raise FirstwordError(f"the sample rate must be a whole number from {MIN_RATE} to {MAX_RATE}, not {sample_rate}")
    return int(sample_rate)


class Resampler:
    """Converts a stream to 16 kHz. The output does not depend on how the input is cut into blocks.

    This is FFmpeg's polyphase filter, which reads 16 samples of the lower rate ahead: 2 ms at 8 kHz, and 1 ms
    above 16 kHz. Resamplers that work by FFT, such as soxr, hold back tens of milliseconds.
    """

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._filter = None
        if sample_rate != SAMPLE_RATE:  # left to itself, FFmpeg would start a thread pool for every stream
            self._filter = av.AudioResampler("flt", "mono", SAMPLE_RATE, threads=1)
        self.delay_s = 0.0 if self._filter is None else 17 / min(sample_rate, SAMPLE_RATE)

    def process(self, samples: Samples) -> Samples:
        if self._filter is None or not len(samples):
            return samples
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], format="flt", layout="mono")
        frame.sample_rate = self.sample_rate
        return _joined(self._filter.resample(frame))

    def flush(self) -> Samples:
        return NO_SAMPLES if self._filter is None else _joined(self._filter.resample(None))


def resample(samples: Samples, sample_rate: int) -> Samples:
    """Convert a whole clip to 16 kHz, exactly as a live stream would."""
    resampler = Resampler(sample_rate)
    return np.concatenate([resampler.process(samples), resampler.flush()])


def at_16_khz(blocks: Iterable[Block]) -> Iterator[Samples]:
    """Resample blocks as they come."""
    for rate, alike in groupby(blocks, itemgetter(1)):
        resampler = Resampler(check_rate(rate))
        yield from (resampler.process(to_float(samples)) for samples, _ in alike)
        yield resampler.flush()


def in_long_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join a file's blocks: its audio is all there, and the engine is fastest with many chunks in a step."""
    for rate, alike in groupby(blocks, itemgetter(1)):
        pieces, length = [], 0
        for samples, _ in alike:
            pieces.append(samples)
            if (length := length + len(samples)) >= _FILE_BLOCK_S * rate:
                yield np.concatenate(pieces), rate
                pieces, length = [], 0
        if pieces:
            yield np.concatenate(pieces), rate


def _joined(frames: list[av.AudioFrame]) -> Samples:
    return np.concatenate([NO_SAMPLES, *(frame.to_ndarray()[0] for frame in frames)])
