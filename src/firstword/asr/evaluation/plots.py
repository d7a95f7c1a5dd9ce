"""The figures of a recogniser's report: word delays, and CTC spikes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from firstword.asr.teachers.retime import spikes
from firstword.evaluation.plots import COLOURS, embedded
from firstword.runtime.asr.text import BLANK, WORD_MARK
from firstword.runtime.samples import SAMPLE_RATE, Samples


class Posteriorgram(NamedTuple):
    """One model's CTC output for a clip, (T, C), with what is needed to plot it."""

    name: str
    log_probs: NDArray[np.float32]
    frame_s: float
    tokens: Sequence[str]


def delay_histogram(delays_ms: dict[str, list[float]]) -> str:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes = figure.subplots()
    low, high = np.percentile(np.concatenate(list(delays_ms.values())), [0.5, 99.5])
    bins = np.arange(low // 40 * 40, high + 80, 40)
    for name, delays in delays_ms.items():
        label = f"{name}, median {np.median(delays):.0f} ms"
        axes.hist(np.clip(delays, bins[0], bins[-1]), bins.tolist(), color=COLOURS[name], alpha=0.6, label=label)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="word delay (ms); the outer bars include all beyond them", ylabel="words")
    axes.legend(frameon=False)
    return embedded(figure)


def spikes_over_spectrogram(samples: Samples, models: Sequence[Posteriorgram]) -> str:
    """A figure of each model's CTC spikes over the clip's spectrogram, ready to embed in a page."""
    figure = Figure(figsize=(10, 0.5 + 2 * len(models)), layout="constrained")
    seconds = max(len(model.log_probs) * model.frame_s for model in models)
    segments = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 200), 400)[::80]
    decibels = 20 * np.log10(np.abs(np.fft.rfft(segments * np.hanning(400))).T + 1e-6)
    extent = (0, len(samples) / SAMPLE_RATE, 0, SAMPLE_RATE / 2000)
    for axes, model in zip(figure.subplots(len(models), sharex=True, squeeze=False)[:, 0], models, strict=True):
        axes.imshow(
            decibels, "Greys", origin="lower", aspect="auto", extent=extent, vmin=decibels.max() - 70, alpha=0.6
        )
        axes.set(ylabel="kHz", xlim=(0, seconds), ylim=(0, 9.2))
        spike_axes = axes.twinx()
        colour = COLOURS[model.name]
        centres = (np.arange(len(model.log_probs)) + 0.5) * model.frame_s
        spike_axes.bar(centres, 1 - np.exp(model.log_probs[:, BLANK]), model.frame_s * 0.6, color=colour, alpha=0.7)
        spike_axes.set(ylabel=f"{model.name}: 1 - P(blank)", ylim=(0, 1.15))
        for token, frame, _ in zip(*spikes(model.log_probs.argmax(1)), strict=True):
            text = model.tokens[token].replace(WORD_MARK, "_")
            if all(char < "\u2e80" for char in text):  # the bundled font has no Chinese; the caption has the text
                spike_axes.text(centres[frame], 1.03, text, color=colour, ha="center", fontsize=9, parse_math=False)
    axes.set_xlabel("seconds")
    return embedded(figure)
