"""The loss of a conversion: the offline network runs beside its streaming copy, and gives every target."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
import torch.nn.functional as F
from accelerate.utils import send_to_device
from torch import Tensor, nn

from firstword.asr.convert.excerpts import PRELUDE_SAMPLES
from firstword.asr.convert.recipe import ConvertDistillSettings
from firstword.asr.models.conformer import Conformer
from firstword.asr.models.frontend import HOP
from firstword.asr.models.parakeet import OfflineParakeet, StreamingParakeet
from firstword.asr.teachers.retime import spikes
from firstword.losses import delayed_kd
from firstword.runtime.asr.text import BLANK

_LOG_ZERO = -20.0


class Excerpts(NamedTuple):
    """A batch of `Excerpt`s, stacked. They are all of one length, so there is no padding."""

    clean: Tensor
    recorded: Tensor
    varied: Tensor

    @property
    def size(self) -> int:
        return len(self.clean)


class ConvertObjective(nn.Module):
    """A conversion's training loss: delayed distillation, CTC on the teacher's tokens, and hidden-state matching.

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
        clean, recorded, varied = send_to_device(batch, teacher.head.weight.device)
        with torch.no_grad(), _hidden_states(teacher.encoder, settings) as teacher_states:
            targets = teacher(teacher.features(clean, recorded[:, ::HOP])).log_probs
            spoken = recorded[:, :: student.frame_samples, None]
            targets = _blank_in_pauses(targets, spoken)
        with _hidden_states(student.encoder, settings) as student_states:
            log_probs = student(student.features(varied)[:, PRELUDE_SAMPLES // HOP :]).log_probs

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
            errors = [
                _relative_error(student.chunking.kept(state).float(), target.float(), spoken)
                for state, target in zip(student_states, teacher_states, strict=True)
            ]
            losses["hidden"] = torch.stack(errors).mean()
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


def _relative_error(state: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """The squared error over the target's variance, for each of (B, T, width) by itself; the mean of them.

    A made-up pause has no true hidden state, and is not `counted`.
    """
    mean = (target * counted).sum(1, keepdim=True) / counted.sum(1, keepdim=True).clamp(min=1)
    error, variance = (((tensor - target).square() * counted).sum((1, 2)) for tensor in (state, mean))
    # An excerpt of pure silence has next to no variance; its size then sets the scale.
    return (error / variance.maximum(0.05 * (target.square() * counted).sum((1, 2))).clamp(min=1e-6)).mean()


@contextmanager
def _hidden_states(encoder: Conformer, settings: ConvertDistillSettings) -> Iterator[list[Tensor]]:
    """Collect the output of the deepest block that is matched, and of every `hidden_every`-th block before it."""
    deepest = math.ceil(settings.hidden_depth * len(encoder.blocks))
    states: list[Tensor] = []
    with ExitStack() as hooks:
        for block in list(encoder.blocks)[deepest - 1 :: -settings.hidden_every]:
            hooks.enter_context(block.register_forward_hook(lambda _, __, output: states.append(output[0])))
        yield states
