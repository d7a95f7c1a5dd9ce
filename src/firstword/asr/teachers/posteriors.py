"""A teacher's output, whole or cut down to its likeliest tokens."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_LOG_ZERO = -20.0  # the log of no mass: mild, as KL(student || teacher) multiplies it by what the student puts there


class Posteriors(NamedTuple):
    """A teacher's distribution over classes in each frame, as K kept classes and the mass of the rest."""

    ids: Tensor
    """(..., T, K): the classes kept."""
    log_probs: Tensor
    """(..., T, K)"""
    log_rest: Tensor
    """(..., T): the mass of the classes dropped."""

    @classmethod
    def of(cls, log_probs: Tensor, top_k: int | None = None) -> Posteriors:
        """Keep the `top_k` likeliest classes of (T, C) log-probabilities, or by default all of them."""
        frames, classes = log_probs.shape
        if top_k is None or top_k >= classes:
            return cls(torch.arange(classes).expand(frames, -1), log_probs, torch.full((frames,), _LOG_ZERO))
        kept, ids = log_probs.topk(top_k)
        return cls(ids, kept, log_probs.scatter(1, ids, -math.inf).logsumexp(1).clamp(min=_LOG_ZERO))

    def dense(self, classes: int) -> Tensor:
        """(..., T, C) log-probabilities, with the dropped mass spread evenly over the dropped classes."""
        log_per_dropped = self.log_rest - math.log(max(classes - self.ids.shape[-1], 1))
        return (
            log_per_dropped[..., None]
            .expand(*log_per_dropped.shape, classes)
            .scatter(-1, self.ids, self.log_probs)
            .log_softmax(-1)
        )

    def best(self) -> NDArray[np.int64]:
        """(T,) the likeliest class of each frame."""
        return self.ids.gather(1, self.log_probs.argmax(1, keepdim=True))[:, 0].numpy()

    def at(self, frames: NDArray[np.int64]) -> Posteriors:
        """The frames at these indices."""
        index = torch.from_numpy(frames)
        return Posteriors(self.ids[index], self.log_probs[index], self.log_rest[index])

    def blank(self, frames: int) -> Posteriors:
        """`frames` frames of this shape that are certain of the blank, which is class 0."""
        ids = torch.arange(self.ids.shape[1]).expand(frames, -1)
        return Posteriors(ids, torch.where(ids == 0, 0.0, _LOG_ZERO), torch.full((frames,), _LOG_ZERO))

    def then(self, *others: Posteriors) -> Posteriors:
        """These frames followed by those of `others`."""
        return Posteriors(*(torch.cat(parts) for parts in zip(self, *others, strict=True)))
