"""The loss of a conversion: the offline network runs beside its streaming copy, and gives every target."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
import torch.nn.functional as F
from accelerate.utils import send_to_device
from torch import Tensor, nn

from firstword.data.excerpts import PRELUDE_SAMPLES
from firstword.losses import delayed_kd
from firstword.models.conformer import Conformer
from firstword.models.frontend import HOP
from firstword.models.parakeet import Offline, Streaming
from firstword.teachers.retime import spikes
from firstword.training.convert_recipe import ConvertDistill


class Excerpts(NamedTuple):
    """`Excerpt`s, stacked. They are all of one length, so there is no padding."""

    clean: Tensor
    recorded: Tensor
    varied: Tensor


class ConvertObjective(nn.Module):
    """L = L_distill + ctc_weight * L_ctc + hidden_weight * L_hidden, each a mean over frames."""

    def __init__(self, student: Streaming, teacher: Offline, settings: ConvertDistill) -> None:
        super().__init__()
        self.student, self._settings = student, settings
        self._frozen = (teacher,)  # not a submodule: it has no place in a checkpoint

    def forward(self, batch: Excerpts) -> dict[str, Tensor]:
        (teacher,), student, settings = self._frozen, self.student, self._settings
        clean, recorded, varied = send_to_device(batch, teacher.head.weight.device)
        with torch.no_grad(), _hidden_states(teacher.encoder, settings.hidden_every) as wanted:
            targets = teacher(teacher.features(clean, recorded[:, ::HOP])).log_probs
        with _hidden_states(student.encoder, settings.hidden_every) as states:
            log_probs = student(student.features(varied)[:, PRELUDE_SAMPLES // HOP :]).log_probs

        rows, frames, _ = targets.shape
        lengths, frame_ms = torch.full((rows,), frames), student.config.frame_ms
        labels = [torch.from_numpy(spikes(best)[0]) for best in targets.argmax(2).cpu().numpy()]
        counts = torch.tensor([len(label) for label in labels])
        ctc = F.ctc_loss(
            log_probs.transpose(0, 1), torch.cat(labels).to(targets.device), lengths, counts, reduction="sum"
        )
        delays = settings.tab_ms // frame_ms, settings.min_delay_ms // frame_ms
        losses = {
            "distill": delayed_kd(log_probs, targets, lengths, *delays, direction=settings.direction),
            "ctc": ctc / (rows * frames),
        }
        loss = losses["distill"] + settings.ctc_weight * losses["ctc"]
        if settings.hidden_weight:
            spoken = recorded[:, :: student.frame_samples, None]  # a made-up pause has no true hidden state
            errors = [
                _relative_error(student.chunking.kept(state).float(), target.float(), spoken)
                for state, target in zip(states, wanted, strict=True)
            ]
            losses["hidden"] = torch.stack(errors).mean()
            loss = loss + settings.hidden_weight * losses["hidden"]
        return {"loss": loss, **losses}


def _relative_error(state: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """The squared error over the target's variance, for each of (B, T, width) by itself; the mean of them."""
    mean = (target * counted).sum(1, keepdim=True) / counted.sum(1, keepdim=True).clamp(min=1)
    error, variance = (((tensor - target).square() * counted).sum((1, 2)) for tensor in (state, mean))
    # An excerpt of pure silence has next to no variance; its size then sets the scale.
    return (error / variance.maximum(0.05 * (target.square() * counted).sum((1, 2))).clamp(min=1e-6)).mean()


@contextmanager
def _hidden_states(encoder: Conformer, every: int) -> Iterator[list[Tensor]]:
    """Collects the output of the last block, and of every `every`th before it."""
    states: list[Tensor] = []
    with ExitStack() as hooks:
        for block in list(encoder.blocks)[::-every]:
            hooks.enter_context(block.register_forward_hook(lambda _, __, output: states.append(output[0])))
        yield states
