"""Normalises features by the audio so far, in place of the whole utterance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

# The numbers in this file are part of the adapters' stored format. Memories and priors are in filterbank frames.
_FLOOR = 1e-7  # of a band's energy, relative to the level
_FAINTEST_POWER = 5e-3**4  # about that of 16-bit rounding noise; quieter audio is not raised any further


class _Level(NamedTuple):
    """A stream's running loudness. Each filterbank frame counts by a root of its power, which is its weight."""

    weights: Tensor
    totals: Tensor
    """(B, T, 2): the fading sums of the weights, and of their squares."""
    typical: Tensor
    """The weight of a frame at this level."""
    log_power: Tensor
    logs: Tensor
    """(B, T, mels): the log energies, with a floor that follows the level."""

    @classmethod
    def of(cls, energies: Tensor, state: Tensor, memory: int, root: int) -> _Level:
        weights = energies.sum(2, keepdim=True) ** (1 / root)
        totals = _fading_sums(torch.cat([weights, weights * weights], 2), state[:, :2], memory)
        mass, square_mass = totals.split(1, 2)
        typical = (square_mass / mass.clamp(min=1e-15)).clamp(min=_FAINTEST_POWER ** (1 / root))
        log_power = root * typical.log()
        return cls(weights, totals, typical, log_power, (energies + _FLOOR * log_power.exp()).log())


class _CausalNorm(nn.Module):
    """Normalises log-mel features by running statistics. Gain changes nothing, down to the faintest power."""

    prior: Tensor
    """The training set's mean of each band, less the level. A stream starts from it."""
    weight: Tensor
    bias: Tensor

    def __init__(self, mels: int, state_size: int) -> None:
        super().__init__()
        self.state_size = state_size
        self.register_buffer("prior", torch.zeros(mels))
        self.register_buffer("weight", torch.ones(mels))
        self.register_buffer("bias", torch.zeros(mels))

    def forward(self, energies: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(B, T, mels) energies to features, and the state (B, T, state_size) after each. A new state is zeros."""
        state = energies.new_zeros(len(energies), self.state_size) if state is None else state
        # In float32, a logarithm's last bit depends on its place in the batch, and int8 layers would magnify that.
        features, sums = self._normalised(energies.double(), state.double())
        return features.float() * self.weight + self.bias, sums.float()

    def _normalised(self, energies: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class RunningNorm(_CausalNorm):
    """Takes out the level, and then each band's running mean and variance.

    The level has a short memory: Parakeet hears nothing in speech that lies 15 dB under it, as it would for seconds
    after a bang. The bands have a longer one, or they would take the vowels out too.
    """

    LEVEL_MEMORY, ROOT, BAND_MEMORY, MEAN_PRIOR, VARIANCE_PRIOR = 20, 16, 150, 20, 100

    variance: Tensor
    """The training set's."""

    def __init__(self, mels: int) -> None:
        super().__init__(mels, 3 + 2 * mels)
        self.register_buffer("variance", torch.ones(mels))

    @torch.no_grad()
    def fit(self, energies: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
        """Set the priors from these clips, each (1, T, mels); and give their features the moments of `wanted`."""

        def last_means() -> Tensor:
            sums = torch.cat([self(clip)[1][:, -1, 2:] for clip in energies])
            return (sums[:, 1:] / sums[:, :1].clamp(min=1)).mean(0).view(2, -1)

        self.prior.copy_(last_means()[0])
        self.variance.copy_(last_means()[1].clamp(min=1.0))  # an empty band must not be magnified
        deviation, mean = torch.std_mean(torch.cat([self(clip)[0][0] for clip in energies]), 0)
        wanted_deviation, wanted_mean = torch.std_mean(torch.cat([clip[0] for clip in wanted]), 0)
        self.weight.copy_(wanted_deviation / deviation.clamp(min=0.5))
        self.bias.copy_(wanted_mean - mean * self.weight)

    def _normalised(self, energies: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        level = _Level.of(energies, state, self.LEVEL_MEMORY, self.ROOT)
        before = state[:, 2:].split([1, len(self.prior), len(self.prior)], 1)
        bands, counts = level.logs - level.log_power, level.weights / level.typical
        frames = _fading_sums(counts, before[0], self.BAND_MEMORY)
        sums = _fading_sums(counts * bands, before[1], self.BAND_MEMORY)
        centred = bands - (sums + self.MEAN_PRIOR * self.prior) / (frames + self.MEAN_PRIOR)
        squares = _fading_sums(counts * centred * centred, before[2], self.BAND_MEMORY)
        variance = (squares + self.VARIANCE_PRIOR * self.variance) / (frames + self.VARIANCE_PRIOR)
        return centred / variance.sqrt(), torch.cat([level.totals, frames, sums, squares], 2)


class RunningMean(_CausalNorm):
    """What adapters of format 1 were trained with: one running mean for the level and the bands, and a fixed scale."""

    MEMORY, ROOT, PRIOR = 200, 4, 20

    def __init__(self, mels: int) -> None:
        super().__init__(mels, 2 + mels)

    def _normalised(self, energies: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        level = _Level.of(energies, state, self.MEMORY, self.ROOT)
        mass, sums = level.totals[..., :1], _fading_sums(level.weights * level.logs, state[:, 2:], self.MEMORY)
        shape, frames = (sums - mass * level.log_power) / level.typical, mass / level.typical
        mean = level.log_power + (shape + self.PRIOR * self.prior) / (frames + self.PRIOR)
        return level.logs - mean, torch.cat([level.totals, sums], 2)


def _fading_sums(values: Tensor, before: Tensor, memory: int) -> Tensor:
    """(B, T, N): each frame plus the sum before it, which falls to 1/e in `memory` frames. T may be two minutes."""
    growth = (torch.arange(1, values.shape[1] + 1, dtype=values.dtype, device=values.device)[:, None] / memory).exp()
    return ((values * growth).cumsum(1) + before[:, None]) / growth
