"""NVIDIA's FastConformer, CTC or transducer, as trained (offline) and as converted (streaming), on our Conformer."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.asr.models.attention import Chunking
from firstword.asr.models.conformer import BlockState, Conformer, EncoderState
from firstword.asr.models.frontend import HOP, WINDOW
from firstword.asr.models.running_norm import RunningMean, RunningNorm
from firstword.asr.models.transducer import Transducer
from firstword.runtime.building.adapted import TAPS, for_windows
from firstword.runtime.networks import ParakeetConfig

FFT = 512
SPAN = WINDOW + 1
"""The samples that one filterbank frame reads: pre-emphasis needs one more."""

_LOG_GUARD = 2.0**-24
_EPSILON = 1e-5
_SHORTEST_SAMPLES = 3200


class EmphasisedSpectrum(nn.Module):
    """NeMo's spectrum of 25 ms of samples: pre-emphasis, a Hann taper and a Fourier transform.

    All three are linear, so an export can make them one matrix.
    """

    size = SPAN

    def __init__(self, preemphasis: float) -> None:
        super().__init__()
        self.preemphasis = preemphasis

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(..., 401) to real and imaginary parts (..., 256)."""
        emphasised = windows[..., 1:] - self.preemphasis * windows[..., :-1]
        hann = torch.hann_window(WINDOW, periodic=False, dtype=windows.dtype, device=windows.device)
        spectrum = torch.fft.rfft(emphasised * hann, FFT)[..., : FFT // 2]
        return spectrum.real, spectrum.imag


class MelEnergies(nn.Module):
    """NeMo's mel filterbank, up to but not including the logarithm. Its weights come from the checkpoint."""

    mel_weights: Tensor

    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        self.spectrum = EmphasisedSpectrum(config.preemphasis)
        self.register_buffer("mel_weights", torch.zeros(FFT // 2, config.mels))

    def forward(self, samples: Tensor) -> Tensor:
        """(B, N) to (B, 1 + (N - 401) // 160, mels)."""
        with torch.autocast(samples.device.type, enabled=False):
            real, imaginary = self.spectrum(samples.unfold(1, SPAN, HOP))
            return (real * real + imaginary * imaginary) @ self.mel_weights


class SeparableSubsampling(nn.Module):
    """FastConformer's subsampling: 3 x 3 convolutions of stride 2, all but the first depthwise separable.

    At a factor of 8, frame t reads filterbank frames 8t - 7 to 8t + 7. Without `padded`, the input starts
    7 filterbank frames early instead of being padded.
    """

    def __init__(self, config: ParakeetConfig, padded: bool) -> None:
        super().__init__()
        channels = config.encoder.subsampling_channels
        padding = (1 if padded else 0, 1)
        later = range(config.subsampling.bit_length() - 2)
        self.first = nn.Conv2d(1, channels, 3, 2, padding)
        self.depthwise = nn.ModuleList(nn.Conv2d(channels, channels, 3, 2, padding, groups=channels) for _ in later)
        self.pointwise = nn.ModuleList(nn.Linear(channels, channels) for _ in later)
        self.project = nn.Linear(channels * (config.mels // config.subsampling), config.encoder.width)

    def forward(self, features: Tensor) -> Tensor:
        image = self.first(features[..., None].permute(0, 3, 1, 2)).relu().permute(0, 2, 3, 1)
        for depthwise, pointwise in zip(self.depthwise, self.pointwise, strict=True):
            image = pointwise(depthwise(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).relu()
        return self.project(image.flatten(2))


class HeadOutput(NamedTuple):
    """What a Parakeet's forward pass gives."""

    frames: Tensor
    """(B, T, C) CTC log-probabilities; or for a transducer, the (B, T, width) frames that its joint network takes."""
    encoded: Tensor
    added: list[BlockState]
    """For `EncoderState.after`."""


class _Parakeet(nn.Module):
    """The layers that the offline and the streaming Parakeet share: all but the normalisation of features."""

    def __init__(self, config: ParakeetConfig, chunking: Chunking | None) -> None:
        super().__init__()
        self.config, self.chunking = config, chunking
        self.frame_samples = HOP * config.subsampling
        self.filterbank = MelEnergies(config)
        self.subsampling = SeparableSubsampling(config, padded=chunking is None)
        self.encoder = Conformer(config.encoder, chunking)
        self.head = nn.Linear(config.encoder.width, config.head_outputs)
        sizes = config.transducer
        self.transducer = Transducer(sizes, config.classes, skips=chunking is None) if sizes else None

    @property
    def device(self) -> torch.device:
        return self.filterbank.mel_weights.device

    def forward(self, features: Tensor, state: EncoderState | None = None) -> HeadOutput:
        encoded, added = self.encoder(self.subsampling(features), self.chunking, state=state)
        frames = self.head(encoded).float()
        return HeadOutput(frames if self.transducer else frames.log_softmax(-1), encoded, added)


class OfflineParakeet(_Parakeet):
    """Parakeet as it was trained: full context, and each utterance normalised by its own mean and variance."""

    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__(config, None)

    def features(self, samples: Tensor, heard: Tensor | None = None) -> Tensor:
        """(B, N) whole clips to normalised features (B, N // 160, mels).

        Only the filterbank frames in `heard` (B, N // 160) set the statistics.
        """
        # NeMo pads after pre-emphasis, which turns this fading tail into zeros.
        tail = samples[:, -1:] * self.config.preemphasis ** torch.arange(1, WINDOW // 2 + 1, device=samples.device)
        energies = self.filterbank(F.pad(torch.cat([samples, tail], 1), (SPAN - WINDOW // 2, 0)))[:, :-1]
        logs = (energies + _LOG_GUARD).log()
        counts = torch.ones_like(logs[..., :1]) if heard is None else heard[..., None].float()
        frames = counts.sum(1, keepdim=True).clamp(min=2)
        centred = logs - (logs * counts).sum(1, keepdim=True) / frames
        variance = (centred * centred * counts).sum(1, keepdim=True) / (frames - 1)
        features = centred / (variance.sqrt() + _EPSILON)
        # A band that the recording leaves empty has next to no variance, which must not magnify the other frames.
        return features if heard is None else torch.where(heard[..., None], features, features.clamp(-3, 3))

    def whole(self, samples: Tensor) -> Tensor:
        """The head's (T, size) frames of one whole clip, however short."""
        return self(self.features(F.pad(samples, (0, max(_SHORTEST_SAMPLES - len(samples), 0)))[None])).frames[0]


class StreamingParakeet(_Parakeet):
    """Parakeet as converted for streaming: it runs in windows, and is normalised by the audio so far.

    Its filterbank runs 2.5 ms behind `OfflineParakeet`'s, so that a frame reads nothing past its own last sample.
    """

    chunking: Chunking

    def __init__(self, config: ParakeetConfig, chunking: Chunking) -> None:
        super().__init__(config, chunking)
        self.norm: RunningNorm | RunningMean = RunningNorm(config.mels)
        self.register_load_state_dict_pre_hook(_take_stored_norm)
        self.left_samples = (config.subsampling - 2) * HOP + SPAN
        self.right_samples = chunking.lookahead_frames * self.frame_samples

    @classmethod
    def of(cls, offline: OfflineParakeet, chunking: Chunking) -> StreamingParakeet:
        """A streaming network that shares the weights of `offline`."""
        with torch.device("meta"):
            network = cls(offline.config, chunking)
        network.norm = RunningNorm(offline.config.mels)
        weights = offline.state_dict() | network.norm.state_dict(prefix="norm.")
        for name, tensor in offline.state_dict().items():
            if name.rpartition(".")[0].endswith(TAPS):
                taps = for_windows(tensor.cpu().numpy(), chunking.window_frames)
                weights[name] = torch.from_numpy(taps).to(tensor.device)
        network.load_state_dict({name: weights[name] for name in network.state_dict()}, assign=True)
        return network.requires_grad_(False)

    def with_margins(self, samples: Tensor) -> Tensor:
        """(B, N) whole clips, extended with silence as a stream extends them."""
        unfinished = -samples.shape[1] % (self.chunking.chunk_frames * self.frame_samples)
        return F.pad(samples, (self.left_samples, unfinished + self.right_samples))

    def features(self, samples: Tensor) -> Tensor:
        """The normalised features of (B, N) whole clips, each the start of a stream."""
        return self.norm(self.filterbank(self.with_margins(samples)))[0]


def _take_stored_norm(network: StreamingParakeet, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Adapters of format 1, and their checkpoints, keep the normalisation that they were trained with."""
    if f"{prefix}norm.variance" not in state:
        network.norm = RunningMean(network.config.mels).to(network.device)
