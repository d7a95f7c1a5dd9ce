"""`models.frontend`, compiled: a new student's samples to the frames that its Conformer takes.

A frame reads seven filterbank frames, of which its stream has kept the first three from the frame before.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.compiled.machine import GROUP, TILE_COLUMNS, array_at, inner, kernel, zeros
from firstword.runtime.compiled.product import (
    ONLY,
    Matrices,
    Quantised,
    empty_quantised,
    multiply,
    padded,
    quantise_group,
)
from firstword.runtime.compiled.stored import Stored, widened
from firstword.runtime.compiled.vectors import LENGTH, load, multiply_add, spread, store
from firstword.runtime.samples import Floats

_HOP, _WINDOW, _BINS, _MELS = 160, 400, 256, 80
_NEW, _KEPT = 4, 3
_FIRST_PLACES, _SECOND_PLACES = 39, 19  # along frequency, after each convolution
_GROUP_FRAMES = 6  # at a time through the second convolution, whose input is large

KEPT_SHAPE = _KEPT, _MELS


class Front(NamedTuple):
    basis: Floats
    """(400, 512): from a window of samples to the real and then the imaginary parts of its spectrum."""
    mel_weights: Floats
    norm: Floats
    """(2, mels): mean and scale."""
    first: Floats
    """(9 taps and a bias, padded channels)"""
    second: Matrices
    """Its inputs are three rows of the first's output, each three places long, and padded to whole groups."""
    project: Matrices
    channels: int


def read_front(stored: Stored, channels: int, width: int) -> Front:
    return Front(
        widened(stored.tensor("front.basis", _WINDOW, 2 * _BINS), 2 * _BINS),
        widened(stored.tensor("front.mel_weights", _BINS, _MELS), padded(_MELS)),
        stored.tensor("front.norm", 2, _MELS),
        widened(stored.tensor("front.first", 10, channels), padded(channels)),
        stored.matrices(["front.second"], 3 * padded(3 * channels), channels),
        stored.matrices(["front.project"], _SECOND_PLACES * channels, width),
        channels,
    )


class FrontWork(NamedTuple):
    spectra: Floats
    energies: Floats
    features: Floats
    image: Floats
    patches: Quantised
    second: Floats
    flat: Floats
    projected: Quantised
    sums: Floats
    kept: Floats
    """Only for its shape."""


def empty_front_work(front: Front, frames: int) -> FrontWork:
    channels, rows = front.channels, _GROUP_FRAMES * _SECOND_PLACES
    return FrontWork(
        zeros(_NEW, 2 * _BINS),
        zeros(_NEW, padded(_MELS)),
        zeros(frames, _KEPT + _NEW, _MELS),
        zeros(_FIRST_PLACES * channels + GROUP),
        empty_quantised(rows, 3 * padded(3 * channels)),
        zeros(rows, padded(channels)),
        zeros(padded(_SECOND_PLACES * channels)),
        empty_quantised(frames, _SECOND_PLACES * channels),
        zeros(max(rows, frames), TILE_COLUMNS),
        zeros(*KEPT_SHAPE),
    )


@inner
def _four_products(inputs: Floats, stride: int, matrix: Floats, out: Floats) -> None:
    """In float32, for four rows of `inputs` that start `stride` apart."""
    depth, width = matrix.shape
    for at in range(0, width, LENGTH):
        a = b = c = d = spread(np.float32(0))
        for i in range(depth):
            weights = load(matrix, i * width + at)
            a = multiply_add(spread(inputs.flat[i]), weights, a)
            b = multiply_add(spread(inputs.flat[i + stride]), weights, b)
            c = multiply_add(spread(inputs.flat[i + 2 * stride]), weights, c)
            d = multiply_add(spread(inputs.flat[i + 3 * stride]), weights, d)
        for row, sums in enumerate((a, b, c, d)):
            store(out, row * width + at, sums)


@inner
def _filterbank(samples: Floats, front: Front, work: FrontWork, out: Floats) -> None:
    """Four frames of normalised features."""
    spectra = work.spectra
    _four_products(samples, _HOP, front.basis, spectra)
    for row in range(_NEW):
        for i in range(_BINS):
            spectra[row, i] = spectra[row, i] ** 2 + spectra[row, _BINS + i] ** 2
    _four_products(spectra, spectra.shape[1], front.mel_weights, work.energies)
    for row in range(_NEW):
        for i in range(_MELS):
            out[row, i] = (np.log(max(work.energies[row, i], np.float32(1))) - front.norm[0, i]) * front.norm[1, i]


@inner
def _patches(features: Floats, front: Front, work: FrontWork, first_row: int) -> None:
    """One frame's first convolution, as the second's input."""
    channels, room, image, groups = front.channels, front.first.shape[1], work.image, len(work.patches.steps) // 3
    for line in range(3):
        for place in range(_FIRST_PLACES):
            for at in range(0, channels, LENGTH):  # what runs past the channels is zeros, which the next place covers
                sums = load(front.first, 9 * room + at)
                for tap in range(9):
                    feature = features[2 * line + tap // 3, 2 * place + tap % 3]
                    sums = multiply_add(spread(feature), load(front.first, tap * room + at), sums)
                store(image, place * channels + at, sums)
        for i in range(len(image)):
            image[i] = max(image[i], np.float32(0))
        for place in range(_SECOND_PLACES):
            for group in range(groups):
                values = image[2 * place * channels + group * GROUP :]
                quantise_group(values, work.patches, line * groups + group, first_row + place)


@kernel
def run_front(
    front: Front, samples: Floats, chunk: int, places: NDArray[np.int64], work: FrontWork, out: Floats
) -> None:
    """(windows, samples) to `chunk` rows of `out` for each. `places` ends with the address of what its stream kept."""
    frames, channels = len(places) * chunk, front.channels
    for row in range(frames):
        window, features = samples[row // chunk, row % chunk * _NEW * _HOP :], work.features[row]
        kept = array_at(places[row // chunk, -1], work.kept)
        if places[row // chunk, 0] + row % chunk == 0:
            _filterbank(window, front, work, features)
        else:
            for i in range(kept.size):
                features.flat[i] = kept.flat[i]
        _filterbank(window[_KEPT * _HOP :], front, work, features[_KEPT:])
        for i in range(kept.size):
            kept.flat[i] = features[_NEW:].flat[i]
    for first in range(0, frames, _GROUP_FRAMES):
        count = min(_GROUP_FRAMES, frames - first)
        for frame in range(count):
            _patches(work.features[first + frame], front, work, frame * _SECOND_PLACES)
        multiply(work.patches, front.second, ONLY, work.sums[: count * _SECOND_PLACES], work.second, 0.0)
        for frame in range(count):
            for place in range(_SECOND_PLACES):
                values, flat = work.second[frame * _SECOND_PLACES + place], work.flat[place * channels :]
                for i in range(channels):
                    flat[i] = max(values[i], np.float32(0))
            for group in range(len(work.projected.steps)):
                quantise_group(work.flat[group * GROUP :], work.projected, group, first + frame)
    multiply(work.projected, front.project, ONLY, work.sums[:frames], out, 0.0)
