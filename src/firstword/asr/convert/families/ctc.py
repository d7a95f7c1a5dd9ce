"""Parakeet with a CTC head."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from firstword.asr.convert.families.parakeet import ParakeetTeacher
from firstword.asr.convert.objectives.ctc import CtcObjective
from firstword.asr.convert.recipe import ConvertDistillSettings
from firstword.asr.models.parakeet import OfflineParakeet, StreamingParakeet
from firstword.asr.teachers.retime import spikes
from firstword.runtime.samples import Samples


class CtcTeacher(ParakeetTeacher):
    """A Parakeet CTC checkpoint."""

    auto_class = "AutoModelForCTC"

    def _blank(self, config: Any) -> int:
        return int(config.pad_token_id)

    def log_probs(self, samples: Samples) -> Tensor:
        return self.frames(samples).cpu()

    def objective(self, student: StreamingParakeet, settings: ConvertDistillSettings) -> nn.Module:
        return CtcObjective(student, self.network, settings)

    def greedy(self, network: OfflineParakeet | StreamingParakeet, frames: Tensor) -> list[int]:
        return spikes(frames.argmax(1).cpu().numpy())[0].tolist()
