"""Stored adapters are changes in units that the code defines. These values are what the formats mean."""

import math

import pytest
import safetensors.torch
import torch
from parakeets import adapted
from torch import nn

from firstword import FirstwordError
from firstword.asr.convert.adapters import adapt, merge
from firstword.asr.convert.stored_adapters import read_adapters, save_adapters
from firstword.asr.models.attention import Chunking
from firstword.asr.models.conformer import WindowTaps
from firstword.asr.models.running_norm import RunningNorm


@torch.no_grad()
def test_a_change_of_one_is_a_fixed_share_of_the_weight():
    layers = nn.Sequential(nn.Linear(3, 2), nn.LayerNorm(2), WindowTaps(2, 1, 1))
    for parameter in layers.parameters():
        parameter.fill_(2)
    adapt(layers, 4)
    for parameter in layers.parameters():
        parameter.fill_(1)
    merge(layers)
    merged = {name: tensor.unique().item() for name, tensor in layers.state_dict().items()}
    expected = {"0.weight": 6, "0.bias": 2.6, "1.weight": 2.6, "1.bias": 2.6, "2.weight": 4, "2.bias": 3}
    assert merged == pytest.approx(expected)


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
    save_adapters(network, path)
    torch.testing.assert_close(read_adapters(path), dict(network.state_dict()), atol=0.007, rtol=0)
    safetensors.torch.save_file(safetensors.torch.load(path.read_bytes()), path, {"format_version": "3"})
    with pytest.raises(FirstwordError, match="from a later one"):
        read_adapters(path)
    path.write_bytes(b"junk")
    with pytest.raises(FirstwordError, match="missing or damaged"):
        read_adapters(path)
