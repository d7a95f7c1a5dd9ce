"""Causal temporal relation distillation (Zhang, Zhu and Qin, Interspeech 2026), and the relation between clips."""

from __future__ import annotations

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

_EPS = 1e-6


def temporal_relation(student: Tensor, teacher: Tensor, steps: int = 24, causal: bool = True) -> Tensor:
    """The paper's L_rel, or with `causal=False` its L_bi: the mean over the batch. No gradient reaches the teacher.

    Both matrices are symmetric with a unit diagonal, so L_bi = (L + 1) / L * L_rel.

    Args:
        student: (B, T_s, D_s) features.
        teacher: (B, T_t, D_t) features of the same span of time.
        steps: L, the length that both are pooled to.
        causal: compare the lower triangle only.
    """
    if student.ndim != 3 or teacher.ndim != 3 or len(student) != len(teacher):
        shapes = f"{tuple(student.shape)} and {tuple(teacher.shape)}"
        raise ValueError(f"expected shapes (B, T_s, D_s) and (B, T_t, D_t), got {shapes}")
    if steps < 1:
        raise ValueError(f"steps must be 1 or more, not {steps}")
    return relation_error(relations(student, steps), relations(teacher, steps), causal)


def relation_error(student: Tensor, teacher: Tensor, causal: bool) -> Tensor:
    """L_rel or L_bi from G_S and G_T, (B, L, L) each."""
    squares = (student - teacher.detach()).square()
    steps = student.shape[1]
    return squares.tril().sum((1, 2)).mean() / (steps * (steps + 1) / 2) if causal else squares.mean()


def relations(features: Tensor, steps: int) -> Tensor:
    """G: (B, T, D) to the (B, L, L) cosines between its pooled moments."""
    return _cosines(pooled(features, steps))


def future_free_relations(encode: Callable[[Tensor], Tensor], samples: Tensor, steps: int) -> Tensor:
    """A relation matrix G whose row i, and its mirror, come from `encode` run on the (B, N) audio up to step i only."""
    ends = [(i + 1) * samples.shape[1] // steps for i in range(steps)]
    rows = [F.pad(relations(encode(samples[:, :end]), i + 1)[:, i], (0, steps - i - 1)) for i, end in enumerate(ends)]
    lower = torch.stack(rows, 1)
    return lower + lower.tril(-1).mT


def inter_sample_relation(student: Tensor, teacher: Tensor) -> Tensor:
    """The mean squared difference between the (B, B) cosines of the clips' mean features, (B, T, D) each."""
    student_cosines, teacher_cosines = (_cosines(pooled(clips, 1)[:, 0]) for clips in (student, teacher.detach()))
    return (student_cosines - teacher_cosines).square().mean()


def pooled(features: Tensor, steps: int) -> Tensor:
    """P: (B, T, D) averaged over time to (B, L, D), in at least float32."""
    features = features.to(torch.promote_types(features.dtype, torch.float32))
    return F.adaptive_avg_pool1d(features.mT, steps).mT


def _cosines(vectors: Tensor) -> Tensor:
    with torch.autocast(vectors.device.type, enabled=False):
        units = vectors / (vectors.norm(dim=-1, keepdim=True) + _EPS)
        return units @ units.mT
