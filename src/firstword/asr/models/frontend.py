"""A new student's front end: samples to filterbank features to the encoder's input frames.

These parts keep no state. None pads its input, so a stream hands them overlapping pieces of its audio
and gets the frames of the whole.
"""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MELS = 80
HOP, WINDOW = 160, 400
SUBSAMPLING, SUBSAMPLING_WINDOW = 4, 7

FRAME_SAMPLES = HOP * SUBSAMPLING
FRAME_MS = FRAME_SAMPLES // 16
LEFT_SAMPLES = (WINDOW - HOP) // 2
"""What a frame reads before its own samples. Before the first frame, Kaldi mirrors the audio."""
RIGHT_SAMPLES = (SUBSAMPLING_WINDOW - SUBSAMPLING) * HOP + LEFT_SAMPLES
"""What a frame reads after its own samples: the look-ahead."""

LOW_HZ, HIGH_HZ = 20.0, 7600.0
_FFT = 512
_PREEMPHASIS = 0.97


def frame_count(samples: int) -> int:
    """The encoder frames that cover this many samples, the last perhaps in part."""
    return -(-samples // FRAME_SAMPLES)


def with_margins(samples: Tensor) -> Tensor:
    """(B, N) whole clips, extended as a stream extends them, so that they give `frame_count(N)` frames."""
    samples = F.pad(samples, (0, -samples.shape[1] % FRAME_SAMPLES + RIGHT_SAMPLES))
    return torch.cat([samples[:, :LEFT_SAMPLES].flip(1), samples], 1)


class Framing(nn.Module):
    """Cuts samples into overlapping filterbank frames: 25 ms long, one every 10 ms."""

    def forward(self, samples: Tensor) -> Tensor:
        """(B, N) to (B, 1 + (N - 400) // 160, 400)."""
        return samples.unfold(1, WINDOW, HOP)


class Spectrum(nn.Module):
    """Kaldi's spectrum of 25 ms of samples: centring, pre-emphasis, a taper and a Fourier transform.

    All are linear, so an export can make them one matrix.
    """

    window: Tensor
    size = WINDOW

    def __init__(self) -> None:
        super().__init__()
        povey = torch.hann_window(WINDOW, periodic=False, dtype=torch.float64) ** 0.85
        self.register_buffer("window", (povey * 32768).float(), persistent=False)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(..., 400) to real and imaginary parts (..., 256)."""
        centred = windows - windows.mean(-1, keepdim=True)
        emphasised = centred.add(centred.roll(1, -1), alpha=-_PREEMPHASIS)  # the window zeroes the sample that wraps
        spectrum = torch.fft.rfft(emphasised * self.window, _FFT)[..., : _FFT // 2]
        return spectrum.real, spectrum.imag


class Filterbank(nn.Module):
    """Kaldi's log-mel filterbank as sherpa-onnx sets it: int16 scale, no dither, 20 to 7600 Hz."""

    mel_weights: Tensor

    def __init__(self, high_hz: float = HIGH_HZ) -> None:
        super().__init__()
        self.framing = Framing()
        self.spectrum = Spectrum()
        bins = torch.log1p(torch.arange(_FFT // 2, dtype=torch.float64)[:, None] * (16000 / _FFT) / 700)
        edges = torch.linspace(math.log1p(LOW_HZ / 700), math.log1p(high_hz / 700), MELS + 2, dtype=torch.float64)
        triangles = (1 - (bins - edges[1:-1]).abs() / (edges[1] - edges[0])).clamp(min=0)
        self.register_buffer("mel_weights", triangles.float(), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        """(B, N) in [-1, 1] to (B, 1 + (N - 400) // 160, 80)."""
        with torch.autocast(samples.device.type, enabled=False):
            real, imaginary = self.spectrum(self.framing(samples))
            energies = (real * real + imaginary * imaginary) @ self.mel_weights
            return energies.clamp(min=torch.finfo(torch.float32).eps).log()


class GlobalNorm(nn.Module):
    """Global mean and variance normalisation, by the training set's statistics, so it needs no future audio."""

    mean: Tensor
    scale: Tensor

    # Digital silence gives -16, far from any recording. The floor is about the level of 16-bit rounding noise.
    FLOOR = 0.0

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(MELS))
        self.register_buffer("scale", torch.ones(MELS))

    def fit(self, features: Tensor) -> None:
        """Set the statistics from (N, 80) features."""
        deviation, mean = torch.std_mean(features.clamp(min=self.FLOOR), 0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(1 / deviation.clamp(min=1.0))  # a band that 8 kHz audio leaves empty must not be magnified

    def forward(self, features: Tensor) -> Tensor:
        return (features.clamp(min=self.FLOOR) - self.mean) * self.scale


class Subsampling(nn.Module):
    """Convolutional subsampling by 4, from filterbank frames to the encoder's input frames.

    Two unpadded 3 x 3 convolutions of stride 2: frame t reads filterbank frames 4t to 4t + 6.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, channels, 3, 2)
        self.second = nn.Conv2d(channels, channels, 3, 2)
        self.project = nn.Linear(channels * ((MELS - 3) // SUBSAMPLING), width)

    def forward(self, features: Tensor) -> Tensor:
        """(B, 4T + 3, 80) to (B, T, width)."""
        image = features[..., None].permute(0, 3, 1, 2)  # channels last in memory, which convolves faster
        image = self.second(self.first(image).relu()).relu()
        return self.project(image.permute(0, 2, 3, 1).flatten(2))
