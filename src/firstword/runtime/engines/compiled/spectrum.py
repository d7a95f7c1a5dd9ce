"""One filterbank frame's mel energies, for the front ends of new students and of keyword spotters."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.engines.compiled.machine import inner, pad_rows, zeros
from firstword.runtime.engines.compiled.vectors import LENGTH, add, load, store_alternating, subtract, times
from firstword.runtime.samples import Floats

HOP, WINDOW, BINS = 160, 400, 256
_STAGES = 9  # of a Fourier transform of 512 points


class MelBank(NamedTuple):
    """A filterbank's constants, and one thread's working memory for it."""

    window: Floats
    preemphasis: np.float32
    twiddles: Floats
    """(stages, real and imaginary, BINS)"""
    places: NDArray[np.uint16]
    """Where the transform leaves each bin: at its number with the bits reversed."""
    triangles: Floats
    """(bands, BINS)"""
    edges: NDArray[np.uint16]
    """(bands, 2): the bins that each band spans."""
    points: Floats
    """(2, real and imaginary, 2 * BINS): each stage reads one half and writes the other."""
    power: Floats


def mel_bank(window: NDArray[Any], preemphasis: float, mel_weights: Floats) -> MelBank:
    """Prepare a filterbank from its window function and its (BINS, bands) `mel_weights`."""
    stages = np.arange(_STAGES)[:, None]
    bins = np.arange(BINS)
    used = mel_weights.T != 0
    angles = -np.pi * (bins >> stages << stages) / BINS
    return MelBank(
        window.astype(np.float32),
        np.float32(preemphasis),
        pad_rows(np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32), BINS),
        ((bins >> stages & 1) << _STAGES - 1 - stages).sum(0).astype(np.uint16),
        pad_rows(mel_weights.T, BINS),
        np.stack([used.argmax(1), BINS - used[:, ::-1].argmax(1)], 1).astype(np.uint16),
        zeros(2, 2, 2 * BINS),
        zeros(BINS),
    )


@inner
def _butterflies(source: Floats, twiddles: Floats, target: Floats) -> None:
    """One stage of Pease's transform, in which every stage reads and writes the same places."""
    for at in range(0, BINS, LENGTH):
        low, high = load(source[0], at), load(source[0], BINS + at)
        low_imaginary, high_imaginary = load(source[1], at), load(source[1], BINS + at)
        real, imaginary = subtract(low, high), subtract(low_imaginary, high_imaginary)
        cosine, sine = load(twiddles[0], at), load(twiddles[1], at)
        turned = subtract(times(real, cosine), times(imaginary, sine))
        turned_imaginary = add(times(real, sine), times(imaginary, cosine))
        store_alternating(target[0], 2 * at, add(low, high), turned)
        store_alternating(target[1], 2 * at, add(low_imaginary, high_imaginary), turned_imaginary)


@inner
def mel_energies(samples: Floats, bank: MelBank, out: Floats) -> None:
    """Write the mel energies of the first WINDOW samples, less their mean, to `out`.

    The window function must start at 0, as pre-emphasis leaves that sample out.
    """
    points = bank.points
    mean = np.float32(0)
    for i in range(WINDOW):
        mean += samples[i]
    mean /= np.float32(WINDOW)
    for i in range(4 * BINS):
        points.flat[i] = 0
    for i in range(1, WINDOW):
        points[0, 0, i] = (samples[i] - mean - bank.preemphasis * (samples[i - 1] - mean)) * bank.window[i]
    for stage in range(_STAGES):
        _butterflies(points[stage % 2], bank.twiddles[stage], points[1 - stage % 2])
    for i in range(BINS):
        bank.power[i] = points[_STAGES % 2, 0, bank.places[i]] ** 2 + points[_STAGES % 2, 1, bank.places[i]] ** 2
    for band in range(len(out)):
        energy = np.float32(0)
        for i in range(bank.edges[band, 0], bank.edges[band, 1]):
            energy += bank.power[i] * bank.triangles[band, i]
        out[band] = energy
