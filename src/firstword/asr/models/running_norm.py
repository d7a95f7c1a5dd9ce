"""Normalises features by the audio so far, in place of the whole utterance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_CONSTANTS = 20.0, 5.0, 6.0
"""The filterbank frames after which one counts 1/e as much; those that the training set's shape counts as; and the root
of a frame's power that is its weight."""
_CONSTANTS_WHERE_NONE_ARE_STORED = 200.0, 20.0, 4.0
_FLOOR = 1e-7  # of a band's energy, relative to the level
_FAINTEST_POWER = 5e-3**4  # about that of 16-bit rounding noise; quieter audio is not raised any further


class RunningNorm(nn.Module):
    """Causal normalisation of log-mel features, by a running mean.

    Each filterbank frame counts by a root of its power, so speech soon takes over from a pause. The memory is short:
    Parakeet hears nothing in speech that lies 15 dB under the mean, as it would for seconds after a bang. While few
    filterbank frames carry the weight, the mean's shape is the training set's, and only its level is the stream's. Gain
    changes nothing, down to the faintest power.
    """

    constants: Tensor
    prior: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, mels: int) -> None:
        super().__init__()
        self.register_buffer("constants", torch.tensor(_CONSTANTS))
        self.register_load_state_dict_pre_hook(_add_constants)
        self.register_buffer("prior", torch.zeros(mels))
        self.register_buffer("weight", torch.ones(mels))
        self.register_buffer("bias", torch.zeros(mels))

    def forward(self, energies: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(B, T, mels) energies to features, and the state (B, T, 2 + mels) after each. A new state is zeros."""
        centred, _, sums = self._centred(energies, state)
        return centred * self.weight + self.bias, sums

    @torch.no_grad()
    def fit(self, energies: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
        """Give the features of these clips, each (1, T, mels), the mean and variance of `wanted`."""
        self.prior.copy_(torch.cat([self._centred(clip, None)[1][:, -1] for clip in energies]).mean(0))
        deviation, mean = torch.std_mean(torch.cat([self._centred(clip, None)[0][0] for clip in energies]), 0)
        wanted_deviation, wanted_mean = torch.std_mean(torch.cat([clip[0] for clip in wanted]), 0)
        self.weight.copy_(wanted_deviation / deviation.clamp(min=1.0))  # an empty band must not be magnified
        self.bias.copy_(wanted_mean - mean * self.weight)

    def _centred(self, energies: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The log energies less their running mean, the stream's own spectral shape, and the state, at each time."""
        # In float32, a logarithm's last bit depends on its place in the batch, and int8 layers would magnify that.
        energies = energies.double()
        memory, prior_frames, root = self.constants.double()
        growth = (torch.arange(1, energies.shape[1] + 1, device=energies.device)[:, None] / memory).exp()
        state = energies.new_zeros(len(energies), 2 + energies.shape[2]) if state is None else state.double()
        weights = energies.sum(2, keepdim=True) ** (1 / root)
        totals = _fading_sums(torch.cat([weights, weights * weights], 2), state[:, :2], growth)
        mass, square_mass = totals.split(1, 2)
        typical = (square_mass / mass.clamp(min=1e-15)).maximum(_FAINTEST_POWER ** (1 / root))
        level = root * typical.log()
        logs = (energies + _FLOOR * level.exp()).log()
        weighted = _fading_sums(weights * logs, state[:, 2:], growth)
        frames = mass / typical  # Kish's effective number of frames
        shape = (weighted - mass * level) / typical
        mean = level + (shape + prior_frames * self.prior) / (frames + prior_frames)
        return (logs - mean).float(), (shape / frames.clamp(min=1)).float(), torch.cat([totals, weighted], 2).float()


def _fading_sums(values: Tensor, before: Tensor, growth: Tensor) -> Tensor:
    """(B, T, N): each frame plus the faded sum before it. float64 holds the growth over two minutes."""
    return ((values * growth).cumsum(1) + before[:, None]) / growth


def _add_constants(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """Migrate adapters of format 1, and their checkpoints, which were trained with a longer memory."""
    state.setdefault(f"{prefix}constants", torch.tensor(_CONSTANTS_WHERE_NONE_ARE_STORED))
