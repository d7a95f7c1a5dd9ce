"""The usual kinds of distillation, which match the teacher's outputs or its features."""

from __future__ import annotations

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from firstword.losses.relation import pooled


def logit_kd(student: Tensor, teacher: Tensor, temperature: float = 4.0) -> Tensor:
    """L_kd: temperature² times KL(teacher || student) of softened (B, C) logits; the mean over the batch."""
    q, p = ((logits.float() / temperature).log_softmax(-1) for logits in (student, teacher.detach()))
    return temperature**2 * F.kl_div(q, p, reduction="batchmean", log_target=True)


def feature_kd(student: Tensor, teacher: Tensor, project: Callable[[Tensor], Tensor], steps: int = 24) -> Tensor:
    """The mean squared error of (B, T, D) features pooled to `steps`. `project` takes D_s to D_t."""
    return (project(pooled(student, steps)) - pooled(teacher.detach(), steps)).square().mean()
