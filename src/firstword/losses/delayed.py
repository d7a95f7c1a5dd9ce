"""Delayed knowledge distillation (Li et al., Interspeech 2025, arXiv 2505.22069)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor

Direction = Literal["teacher_student", "student_teacher"]

_LOG_ZERO = -1e4


def delayed_kd(
    student_log_probs: Tensor,
    teacher_log_probs: Tensor,
    lengths: Tensor | Sequence[int],
    max_delay: int = 2,
    min_delay: int = 0,
    direction: Direction = "teacher_student",
) -> Tensor:
    """The mean over real frames (b, t) of the least KL between T[b, t] and S[b, t + k], k in min_delay..max_delay.

    `t + k` stops at the utterance's last frame. No gradient reaches the teacher.

    Args:
        student_log_probs: S, (B, T, C).
        teacher_log_probs: T, (B, T, C), at the student's frame rate.
        lengths: (B,) real frames; whatever lies beyond them takes no part.
        max_delay: the Temporal Alignment Buffer in frames, the paper's d. 0 is frame-by-frame distillation.
        min_delay: the frames by which the student must trail the teacher.
        direction: the order of KL's arguments.
    """
    student, teacher = student_log_probs, teacher_log_probs.detach()
    lengths = torch.as_tensor(lengths, device=student.device)
    if student.ndim != 3 or student.shape != teacher.shape or lengths.shape != student.shape[:1]:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (student, teacher, lengths))
        raise ValueError(f"expected shapes (B, T, C), (B, T, C) and (B,), got {shapes}")
    if not 0 <= min_delay <= max_delay:
        raise ValueError(f"expected 0 <= min_delay <= max_delay, got {min_delay} and {max_delay}")
    if direction not in get_args(Direction):
        raise ValueError(f"direction must be one of {get_args(Direction)}, not {direction!r}")
    if bool((lengths > student.shape[1]).any()):
        raise ValueError(f"lengths reach {int(lengths.max())}, but there are {student.shape[1]} frames")

    b, t = (torch.arange(student.shape[1], device=student.device) < lengths[:, None]).nonzero(as_tuple=True)
    target = _finite(teacher[b, t])

    def kl(k: Tensor | int) -> Tensor:
        frames = b * student.shape[1] + torch.minimum(t + k, lengths[b] - 1)
        delayed = _finite(student.flatten(0, 1).index_select(0, frames))
        p, q = (target, delayed) if direction == "teacher_student" else (delayed, target)
        return (p.exp() * (p - q)).sum(-1)

    with torch.no_grad():  # only the winning delay has a gradient, so only it is kept for the backward pass
        best = min_delay + torch.stack([kl(k) for k in range(min_delay, max_delay + 1)]).argmin(0)
    return kl(best).sum() / max(len(t), 1)


def _finite(log_probs: Tensor) -> Tensor:
    """At least float32, and with no -inf, whose 0 * inf would be NaN."""
    return log_probs.to(torch.promote_types(log_probs.dtype, torch.float32)).clamp(min=_LOG_ZERO)
