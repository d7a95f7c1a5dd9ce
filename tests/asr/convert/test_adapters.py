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
from firstword.asr.models.running_norm import RunningNorm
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


@pytest.mark.parametrize(("stored", "memory", "prior", "root"), [(True, 20, 5, 6), (False, 200, 20, 4)])
def test_the_running_norm_follows_its_definition_with_format_1s_constants_where_none_are_stored(
    stored, memory, prior, root
):
    norm, energies = RunningNorm(2), [[1.0, 0.0], [0.0, 0.0], [3e-3, 1e-2], [5.0, 7.0]]
    norm.prior.fill_(-1)
    norm.load_state_dict({name: value for name, value in norm.state_dict().items() if stored or name != "constants"})
    mass = square = total = 0.0
    for frame, features in zip(energies, norm(torch.tensor([energies]))[0][0], strict=True):
        weight, fade = sum(frame) ** (1 / root), math.exp(-1 / memory)
        mass, square = fade * mass + weight, fade * square + weight**2
        level, frames = (square / mass) ** root, mass**2 / square
        log = math.log(frame[1] + 1e-7 * level)
        total = fade * total + weight * log
        mean = (frames * total / mass + prior * (math.log(level) - 1)) / (frames + prior)
        assert features[1].item() == pytest.approx(log - mean, abs=1e-4)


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
