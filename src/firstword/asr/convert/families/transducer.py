"""Parakeet as a transducer: RNN-T, and the token-and-duration transducer (TDT)."""

from __future__ import annotations

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from firstword.asr.convert.families.parakeet import ParakeetTeacher, require
from firstword.asr.convert.objectives.transducer import TransducerObjective
from firstword.asr.convert.recipe import ConvertDistillSettings
from firstword.asr.models.parakeet import OfflineParakeet, StreamingParakeet
from firstword.asr.models.transducer import Path
from firstword.asr.teachers.spikes import SLOTS, as_spikes
from firstword.runtime.networks import TransducerConfig
from firstword.runtime.samples import Samples


class RnntTeacher(ParakeetTeacher):
    """A Parakeet RNN-T checkpoint."""

    auto_class = "AutoModelForRNNT"
    recipe_defaults: ClassVar[dict[str, Any]] = {
        "streaming": {"lookahead_ms": 320, "revise": True},
        "distill": {"tab_ms": 320, "hidden_depth": 0.625},
        "train": {"learning_rate": 0.005},
    }

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.frame_samples //= SLOTS

    def _blank(self, config: Any) -> int:
        return int(config.blank_token_id)

    def _transducer_config(self, name: str, config: Any) -> TransducerConfig:
        require(name, [("hidden_act", config.hidden_act, "relu")])
        return TransducerConfig(
            width=config.decoder_hidden_size,
            layers=config.num_decoder_layers,
            durations=list(getattr(config, "durations", ())),
            max_tokens_per_frame=config.max_symbols_per_step,
        )

    def path(self, samples: Samples) -> Path:
        """The greedy path through one whole clip."""
        assert self.network.transducer is not None
        with self._autocast():
            return self.network.transducer.greedy(self.frames(samples))

    def log_probs(self, samples: Samples) -> Tensor:
        """The greedy path, by `as_spikes`."""
        path = self.path(samples)
        frames = -(-len(samples) // self.network.frame_samples)
        return torch.from_numpy(
            as_spikes(path.tokens.tolist(), path.frames.tolist(), path.log_probs.cpu().numpy(), frames)
        )

    def objective(self, student: StreamingParakeet, settings: ConvertDistillSettings) -> nn.Module:
        return TransducerObjective(student, self.network, self.tokenizer.tokens, settings)

    def greedy(self, network: OfflineParakeet | StreamingParakeet, frames: Tensor) -> list[int]:
        assert network.transducer is not None
        return network.transducer.greedy(frames).tokens.tolist()


class TdtTeacher(RnntTeacher):
    """A Parakeet TDT checkpoint."""

    auto_class = "AutoModelForTDT"
