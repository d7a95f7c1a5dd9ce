"""Peak-first regularisation (Tian et al., arXiv 2211.03284), another way to make CTC fire sooner."""

from __future__ import annotations

import torch
from torch import Tensor


def peak_first(log_probs: Tensor, lengths: Tensor, temperature: float = 10.0) -> Tensor:
    """The mean over real frames of KL(p[t + 1] || p[t]), both softened. No gradient reaches the later frame.

    Args:
        log_probs: (B, T, C).
        lengths: (B,) real frames.
    """
    soft = (log_probs.float() / temperature).log_softmax(-1)
    now, following = soft[:, :-1], soft[:, 1:].detach()
    real = torch.arange(1, soft.shape[1], device=soft.device) < lengths[:, None]
    return (following.exp() * (following - now)).sum(-1)[real].sum() / lengths.sum().clamp(min=1)
