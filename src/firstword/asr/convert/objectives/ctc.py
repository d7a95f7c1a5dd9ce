"""The loss of a CTC conversion: the offline network runs beside its streaming copy, and gives every target."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from firstword.asr.convert.excerpts import PRELUDE_SAMPLES, Excerpts
from firstword.asr.convert.objectives.hidden import hidden_loss, hidden_states
from firstword.asr.convert.recipe import ConvertDistillSettings
from firstword.asr.models.frontend import HOP
from firstword.asr.models.parakeet import OfflineParakeet, StreamingParakeet
from firstword.asr.teachers.retime import spikes
from firstword.losses import delayed_kd
from firstword.runtime.asr.text import BLANK

_LOG_ZERO = -20.0


class CtcObjective(nn.Module):
    """A CTC conversion's loss: delayed distillation, CTC on the teacher's tokens, and hidden-state matching.

    L = L_distill + ctc_weight * L_ctc + hidden_weight * L_hidden, each a mean over frames.
    """

    def __init__(self, student: StreamingParakeet, teacher: OfflineParakeet, settings: ConvertDistillSettings) -> None:
        super().__init__()
        self.student, self._settings = student, settings
        self._frozen = (teacher,)  # not a submodule: it has no place in a checkpoint

    def forward(self, batch: Excerpts) -> dict[str, Tensor]:
        (teacher,) = self._frozen
        student = self.student
        settings = self._settings
        clean, recorded, varied = (each.to(teacher.device) for each in (batch.clean, batch.recorded, batch.varied))
        with torch.no_grad(), hidden_states(teacher.encoder, settings) as teacher_states:
            targets = teacher(teacher.features(clean, recorded[:, ::HOP])).frames
            spoken = recorded[:, :: student.frame_samples, None]
            targets = _blank_in_pauses(targets, spoken)
        with hidden_states(student.encoder, settings) as student_states:
            log_probs = student(student.features(varied)[:, PRELUDE_SAMPLES // HOP :]).frames

        batch_size, frames, _ = targets.shape
        lengths = torch.full((batch_size,), frames)
        frame_ms = student.config.frame_ms
        labels = [torch.from_numpy(spikes(best)[0]) for best in targets.argmax(2).cpu().numpy()]
        label_lengths = torch.tensor([len(label) for label in labels])
        ctc = F.ctc_loss(
            log_probs.transpose(0, 1), torch.cat(labels).to(targets.device), lengths, label_lengths, reduction="sum"
        )
        delays = settings.tab_ms // frame_ms, settings.min_delay_ms // frame_ms
        losses = {
            "distill": delayed_kd(log_probs, targets, lengths, *delays, direction=settings.direction),
            "ctc": ctc / (batch_size * frames),
        }
        loss = losses["distill"] + settings.ctc_weight * losses["ctc"]
        if settings.hidden_weight:
            losses["hidden"] = hidden_loss(student_states, teacher_states, student.chunking, spoken)
            loss = loss + settings.hidden_weight * losses["hidden"]
        return {"loss": loss, **losses, "lag_ms": frame_ms * _lag(log_probs, targets)}


def _lag(student: Tensor, teacher: Tensor) -> Tensor:
    """The mean frames from each of the teacher's tokens to where the student, nearby, is surest of it. For the log."""
    tokens = teacher.argmax(2)
    b, t = (tokens != BLANK).nonzero(as_tuple=True)
    shifts = torch.arange(-1, 5, device=t.device)
    nearby = student.detach()[b[:, None], (t[:, None] + shifts).clamp(0, student.shape[1] - 1), tokens[b, t, None]]
    return shifts[nearby.argmax(1)].sum() / max(len(t), 1)


def _blank_in_pauses(log_probs: Tensor, spoken: Tensor) -> Tensor:
    """Whatever the teacher makes of digital silence, nothing was said in it. A token may spill two frames into it."""
    near = F.max_pool1d(spoken.float().mT, 5, 1, 2).mT > 0
    blank = torch.where(torch.arange(log_probs.shape[2], device=near.device) == BLANK, 0.0, _LOG_ZERO)
    return torch.where(near, log_probs, blank)
