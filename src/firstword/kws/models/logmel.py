"""The keyword students' front end: 64 log-mels of 25 ms every 10 ms, each ending at the present."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HOP, WINDOW, FFT, BANDS = 160, 400, 512, 64
STEP_FRAMES = 2
STEP_SAMPLES = STEP_FRAMES * HOP
STEP_MS = STEP_SAMPLES // 16
LEFT_SAMPLES = WINDOW - HOP

# Features are SPREAD * log(gain * energy + FLOOR). FLOOR is the level of 16-bit rounding noise, and speech is near 0.
SPREAD, FLOOR = 0.5, math.exp(-9)
GAIN = FLOOR * 32768**2 / 50
_LOW_HZ, _HIGH_HZ = 60.0, 7600.0


class LogMel(nn.Module):
    """The causal log-mel filterbank that a keyword student reads."""

    window: Tensor
    places: Tensor
    """Each bin's place on the mel scale, in bands. A band is a triangle from one below its number to one above."""
    mel_weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        bins = torch.log1p(torch.fft.rfftfreq(FFT, 1 / 16000) / 700)
        edges = torch.linspace(math.log1p(_LOW_HZ / 700), math.log1p(_HIGH_HZ / 700), BANDS + 2)
        self.places = (bins - edges[1]) / (edges[1] - edges[0])
        triangles = (1 - (self.places[:, None] - torch.arange(BANDS)).abs()).clamp(min=0)
        self.register_buffer("window", torch.hann_window(WINDOW), persistent=False)
        self.register_buffer("mel_weights", triangles * GAIN, persistent=False)

    @torch.no_grad()
    def forward(self, samples: Tensor) -> Tensor:
        """(B, N) whole clips to (B, steps, 2, 64). They are extended as a stream extends them."""
        samples = F.pad(samples, (0, -samples.shape[1] % STEP_SAMPLES))
        samples = torch.cat([samples[:, :LEFT_SAMPLES].flip(1), samples], 1)
        # A few clips at a time stay in a CPU's cache.
        parts = samples.split(max(2**16 // samples.shape[1], 1)) if samples.is_cpu else [samples]
        energies = torch.cat([self._energies(part.unfold(1, WINDOW, HOP)) for part in parts])
        return (SPREAD * (energies.float() + FLOOR).log()).unflatten(1, (-1, STEP_FRAMES))

    def _energies(self, filterbank_frames: Tensor) -> Tensor:
        spectrum = torch.fft.rfft((filterbank_frames - filterbank_frames.mean(-1, keepdim=True)).mul_(self.window), FFT)
        return torch.view_as_real(spectrum).flatten(2).square_() @ self.mel_weights.repeat_interleave(2, 0)
