"""What every teacher offers."""

from __future__ import annotations

import hashlib
from typing import Any, Protocol

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from firstword.data.tokens import Tokenizer
from firstword.runtime.samples import Samples

NO_OUTSIDE_CODE: dict[str, Any] = {"trust_remote_code": False, "attn_implementation": None}
"""For transformers. A model's config may name an attention kernel on the hub, which would be fetched and run."""

_ALWAYS_COUNTED = {
    *("format_version", "blocks", "width", "heads", "feed_forward", "subsampling_channels", "kernel"),
    *("convolution", "convolution_norm", "dropout"),
}
"""The fields that had defaults when fingerprints were first stored. Never add to it."""


class Teacher(Protocol):
    name: str
    """Fit to store in a bundle: it holds no local path."""
    fingerprint: str
    """Changes whenever the outputs could."""
    frame_samples: int
    """Samples at 16 kHz from one output frame to the next."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def log_probs(self, samples: Samples) -> Tensor:
        """(T, C) float32 on the CPU, for one whole clip. Clips are never batched, as padding changes some models."""
        ...


def unused_fields(settings: BaseModel) -> dict[str, Any]:
    """What to `exclude` from the settings that go into a fingerprint: newer fields that have their defaults.

    Fingerprints are stored in runs and bundles, so one must not change just because a release adds a field.
    """
    unused: dict[str, Any] = {}
    for name, value in settings:
        if isinstance(value, BaseModel):
            unused[name] = unused_fields(value)
        elif name not in _ALWAYS_COUNTED and value == type(settings).model_fields[name].default:
            unused[name] = True
    return unused


def fingerprint(model: nn.Module, settings: str) -> str:
    digest = hashlib.sha256(settings.encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
