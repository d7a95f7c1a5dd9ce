"""A hash of a model's weights and settings, by which runs, caches and bundles know their teacher."""

from __future__ import annotations

import hashlib
from typing import Any

import torch
from pydantic import BaseModel
from torch import nn

_ALWAYS_COUNTED = {
    *("format_version", "blocks", "width", "heads", "feed_forward", "subsampling_channels", "kernel"),
    *("convolution", "convolution_norm", "dropout"),
}
"""The fields that had defaults when fingerprints were first stored. Never add to it."""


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
    """32 hex digits of a SHA-256 of `settings` and the model's weights."""
    digest = hashlib.sha256(settings.encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
