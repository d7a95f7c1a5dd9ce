"""`asr.models.frontend`, compiled: a new student's samples to the frames that its Conformer takes.

A frame reads seven filterbank frames, of which its stream has kept the first three from the frame before.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.engines.compiled.machine import ZERO, array_at, inner, kernel, pad_rows, zeros
from firstword.runtime.engines.compiled.product import (
    Matrices,
    Quantised,
    empty_quantised,
    multiply,
    padded,
    quantise,
    read_matrices,
)
from firstword.runtime.engines.compiled.spectrum import BINS, HOP, WINDOW, MelBank, mel_bank, mel_energies
from firstword.runtime.engines.compiled.team import Team, new_team
from firstword.runtime.engines.compiled.tiles import PANEL
from firstword.runtime.engines.compiled.vectors import LENGTH, broadcast, larger, load, multiply_add, store
from firstword.runtime.packed import GROUP, FrontName, Packed
from firstword.runtime.samples import Floats

_MELS = 80
_PREEMPHASIS = 0.97
_NEW, _KEPT = 4, 3  # filterbank frames: those that a frame adds, and those kept from the one before
_FIRST_PLACES, _SECOND_PLACES = 39, 19  # along frequency, after each convolution
_GROUP_FRAMES = 4  # at a time through the second convolution, whose input is large

KEPT_SHAPE = _KEPT, _MELS


class Front(NamedTuple):
    """The weights of a new student's front end: the features' norm, two strided convolutions and a projection."""

    norm: Floats
    """(2, mels): mean and scale."""
    first: Floats
    """(9 taps and a bias, padded channels)"""
    second: Matrices
    """Its inputs are three rows of the first's output, each three places long, and padded to whole groups."""
    project: Matrices
    channels: int


def read_front(packed: Packed, channels: int, width: int) -> Front:
    return Front(
        packed.tensor(FrontName.NORM, 2, _MELS),
        pad_rows(packed.tensor(FrontName.FIRST, 10, channels), padded(channels)),
        read_matrices(packed, [FrontName.SECOND], 3 * padded(3 * channels), channels),
        read_matrices(packed, [FrontName.PROJECT], _SECOND_PLACES * channels, width),
        channels,
    )


class FrontWork(NamedTuple):
    """One thread's working memory for the front end."""

    team: Team
    bank: MelBank
    features: Floats
    image: Floats
    patches: Quantised
    second: Floats
    flat: Floats
    projected: Quantised
    sums: Floats
    kept: Floats
    """Only for its shape."""


def empty_front_work(packed: Packed, channels: int, frames: int) -> FrontWork:
    rows = _GROUP_FRAMES * _SECOND_PLACES
    povey = np.hanning(WINDOW) ** 0.85
    return FrontWork(
        new_team(1)[0],
        mel_bank(povey * 32768, _PREEMPHASIS, packed.tensor(FrontName.MEL_WEIGHTS, BINS, _MELS)),
        zeros(frames, _KEPT + _NEW, _MELS),
        zeros(_FIRST_PLACES * channels + GROUP),
        empty_quantised(rows, 3 * padded(3 * channels), packed.weight_bits),
        zeros(rows, padded(channels)),
        zeros(padded(_SECOND_PLACES * channels)),
        empty_quantised(frames, _SECOND_PLACES * channels, packed.weight_bits),
        zeros(max(rows, frames), PANEL),
        zeros(*KEPT_SHAPE),
    )


@inner
def _filterbank(samples: Floats, norm: Floats, bank: MelBank, out: Floats) -> None:
    """Write a normalised filterbank frame to each row of `out`."""
    for row in range(len(out)):
        mel_energies(samples[row * HOP :], bank, out[row])
        for i in range(_MELS):
            out[row, i] = (np.log(max(out[row, i], np.float32(1))) - norm[0, i]) * norm[1, i]


@inner
def _patches(features: Floats, front: Front, work: FrontWork, first_row: int) -> None:
    """One frame's first convolution, as the second's input."""
    channels = front.channels
    room = front.first.shape[1]
    image = work.image
    groups = len(work.patches.scales) // 3
    for line in range(3):
        for place in range(_FIRST_PLACES):
            corner = features[2 * line :, 2 * place :]
            a, b, c = corner[0, 0], corner[0, 1], corner[0, 2]
            d, e, f = corner[1, 0], corner[1, 1], corner[1, 2]
            g, h, i = corner[2, 0], corner[2, 1], corner[2, 2]
            patch = a, b, c, d, e, f, g, h, i
            for at in range(0, channels, LENGTH):  # what runs past the channels is zeros, which the next place covers
                sums = load(front.first, 9 * room + at)
                for tap in range(9):
                    sums = multiply_add(broadcast(patch[tap]), load(front.first, tap * room + at), sums)
                store(image, place * channels + at, larger(sums, broadcast(0)))
        for place in range(_SECOND_PLACES):
            quantise(image[2 * place * channels :], work.patches, first_row + place, line * groups, groups)


@kernel
def run_front(
    front: Front, samples: Floats, chunk: int, pointers: NDArray[np.int64], work: FrontWork, out: Floats
) -> None:
    """Turn (windows, samples) into `chunk` rows of `out` for each window.

    A row of `pointers` ends with the address of that stream's kept filterbank frames.
    """
    frames, channels = len(pointers) * chunk, front.channels
    for row in range(frames):
        window = samples[row // chunk, row % chunk * _NEW * HOP :]
        features = work.features[row]
        kept = array_at(pointers[row // chunk, -1], work.kept)
        if pointers[row // chunk, 0] + row % chunk == 0:
            _filterbank(window, front.norm, work.bank, features[:_KEPT])
        else:
            for i in range(kept.size):
                features.flat[i] = kept.flat[i]
        _filterbank(window[_KEPT * HOP :], front.norm, work.bank, features[_KEPT:])
        for i in range(kept.size):
            kept.flat[i] = features[_NEW:].flat[i]
    for first in range(0, frames, _GROUP_FRAMES):
        count = min(_GROUP_FRAMES, frames - first)
        for frame in range(count):
            _patches(work.features[first + frame], front, work, frame * _SECOND_PLACES)
        multiply(work.patches, front.second, ZERO, work.sums[: count * _SECOND_PLACES], work.second, 0.0, work.team)
        for frame in range(count):
            for place in range(_SECOND_PLACES):
                values, flat = work.second[frame * _SECOND_PLACES + place], work.flat[place * channels :]
                for i in range(channels):
                    flat[i] = max(values[i], np.float32(0))
            quantise(work.flat, work.projected, first + frame, ZERO, len(work.projected.scales))
    multiply(work.projected, front.project, ZERO, work.sums[:frames], out, 0.0, work.team)
