"""Stored adapters are changes in units that the code defines. These values are what the formats mean."""

import math
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from parakeets import adapted

from firstword import FirstwordError
from firstword.asr.convert.merging import arrays_of
from firstword.asr.models.attention import Chunking
from firstword.asr.models.running_norm import RunningMean, RunningNorm
from firstword.runtime.building.adapted import AdaptedWeights
from firstword.runtime.building.adapters_file import read_adapters, write_adapters


def test_a_change_of_one_is_a_fixed_share_of_the_weight():
    taps = "convolution.depthwise"
    shapes = {
        "linear.weight": (2, 3),
        "linear.bias": 2,
        "norm_out.weight": 2,
        f"{taps}.weight": (2, 3),
        f"{taps}.bias": 2,
    }
    offline = {name: partial(np.full, shape, 2, np.float32) for name, shape in shapes.items()}
    ones = {"linear.down": np.ones((4, 3)), "linear.up": np.ones((4, 2))}
    ones |= {"{}.parametrizations.{}.original".format(*name.rsplit(".", 1)): np.ones(()) for name in list(shapes)[1:]}
    merged = [np.unique(tensor()).item() for tensor in AdaptedWeights(offline, ones, 1).streaming.values()]
    assert merged == pytest.approx([6, 2.6, 2.6, 4, 3])


ENERGIES = [[1.0, 0.0], [0.0, 0.0], [3e-3, 1e-2], [5.0, 7.0]]


def levels(memory, root):
    """Of each frame: its weight, the weights' fading sum, the level's weight, the level, and its second band's log."""
    mass = square = 0.0
    for frame in ENERGIES:
        weight, fade = sum(frame) ** (1 / root), math.exp(-1 / memory)
        mass, square = fade * mass + weight, fade * square + weight**2
        level = (square / mass) ** root
        yield weight, mass, square / mass, math.log(level), math.log(frame[1] + 1e-7 * level)


def test_the_running_norm_follows_its_definition():
    norm, fade = RunningNorm(2), math.exp(-1 / 150)
    norm.prior.fill_(-1)
    norm.variance.fill_(4)
    frames = total = squares = 0.0
    got = norm(torch.tensor([ENERGIES]))[0][0, :, 1].tolist()
    for (weight, _, typical, level, log), feature in zip(levels(20, 16), got, strict=True):
        count = weight / typical
        frames, total = fade * frames + count, fade * total + count * (log - level)
        centred = log - level - (total - 20) / (frames + 20)
        squares = fade * squares + count * centred**2
        assert feature == pytest.approx(centred / math.sqrt((squares + 400) / (frames + 100)), abs=1e-4)


def test_the_running_mean_of_format_1_follows_its_definition():
    norm, total = RunningMean(2), 0.0
    norm.prior.fill_(-1)
    got = norm(torch.tensor([ENERGIES]))[0][0, :, 1].tolist()
    for (weight, mass, typical, level, log), feature in zip(levels(200, 4), got, strict=True):
        total, frames = math.exp(-1 / 200) * total + weight * log, mass / typical
        assert feature == pytest.approx(log - (frames * total / mass + 20 * (level - 1)) / (frames + 20), abs=1e-4)


def test_adapters_come_back_within_int8_rounding_and_another_format_is_refused(parakeet, tmp_path):
    network, path = adapted(parakeet, Chunking(2, 8, 2)), tmp_path / "adapters"
    write_adapters(path, arrays_of(network), dict(network.named_parameters()))
    torch.testing.assert_close(read_adapters(path), arrays_of(network), atol=0.007, rtol=0)
    safetensors.torch.save_file(safetensors.torch.load(path.read_bytes()), path, {"format_version": "3"})
    with pytest.raises(FirstwordError, match="from a later one"):
        read_adapters(path)
    path.write_bytes(b"junk")
    with pytest.raises(FirstwordError, match="missing or damaged"):
        read_adapters(path)
