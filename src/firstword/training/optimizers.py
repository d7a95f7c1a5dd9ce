"""The optimisers: AdamW, and Muon for the blocks' matrices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from firstword.training.recipe import TrainSettings

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5


class Muon(torch.optim.Optimizer):
    """The Muon optimiser (Jordan et al., 2024): momentum, orthogonalised for each weight matrix.

    Its update is scaled to the size of an AdamW step, so that one learning rate serves both.
    torch.optim.Muon takes one matrix at a time, always in bfloat16, which many CPUs only emulate. This takes all
    matrices of one shape together, in the type that training runs in.
    """

    def __init__(self, matrices: list[nn.Parameter], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            if not self.state[matrices[0]]:  # the first matrix of a shape holds the momentum of them all
                self.state[matrices[0]]["momentum"] = matrices[0].new_zeros(len(matrices), *shape)
            gradients = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]]["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalise(gradients.lerp_(momentum, _MOMENTUM).to(self._dtype)).float().contiguous()
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, updates.unbind(), alpha=-group["lr"] * 0.2 * max(shape) ** 0.5)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value of (N, rows, columns) matrices near to 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT.contiguous()).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


def make_optimizers(model: nn.Module, settings: TrainSettings, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """AdamW, and Muon for the blocks' matrices if the recipe asks for it.

    Between them they hold every parameter once. Only matrices decay.
    """
    named = dict(model.named_parameters())
    inner = {name for name, p in named.items() if p.ndim == 2 and ".blocks." in name and "depthwise" not in name}
    by_muon = [named.pop(name) for name in sorted(inner)] if settings.optimizer == "muon" else []
    groups = [
        {"params": [p for p in named.values() if p.ndim == 2], "weight_decay": settings.weight_decay},
        {"params": [p for p in named.values() if p.ndim != 2], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    return [adamw, Muon(by_muon, settings.weight_decay, dtype)] if by_muon else [adamw]
