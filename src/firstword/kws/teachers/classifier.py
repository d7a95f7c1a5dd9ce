"""The keyword teacher: a pretrained encoder that classifies a whole clip, and the folder that holds one."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from firstword.kws.teachers.encoders import Encoder, blank_encoder, describe_encoder
from firstword.runtime.errors import FirstwordError
from firstword.runtime.kws.classes import class_index, class_names
from firstword.training.fingerprint import fingerprint
from firstword.training.teachers import WEIGHTS, TeacherManifest
from firstword.training.weights import load_weights

MANIFEST = "keyword-teacher.json"


class _Manifest(TeacherManifest):
    """A stored keyword teacher's JSON file: its keywords, its encoder's configuration and its training curves."""

    file_name = MANIFEST

    name: str
    keywords: list[str]
    encoder: dict[str, Any]
    curves: list[dict[str, float]]


class Classifier(nn.Module):
    """The keyword teacher: an audio encoder with a linear head that classifies a whole clip.

    Its classes are silence, unknown, and the keywords.
    """

    def __init__(self, name: str, encoder: Encoder, keywords: list[str]) -> None:
        super().__init__()
        self.name = name
        self.encoder = encoder
        self.keywords = keywords
        self.curves: list[dict[str, float]] = []
        self.head = nn.Linear(2 * encoder.width, len(class_names(keywords)))

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N) samples to logits (B, classes) and features (B, T, width)."""
        features = self.encoder(samples)
        return self.head(torch.cat([features.mean(1), features.amax(1)], 1)).float(), features

    @property
    def fingerprint(self) -> str:
        return fingerprint(self, repr(self.keywords))

    def save(self, folder: Path) -> None:
        encoder = describe_encoder(self.encoder)
        manifest = _Manifest(name=self.name, keywords=self.keywords, encoder=encoder, curves=self.curves)
        manifest.write(folder, self)


def find_classifier(folder: Path) -> Path | None:
    """The stored teacher that `folder` is, or that its run made."""
    return next((candidate for candidate in (folder, folder / "teacher") if (candidate / MANIFEST).is_file()), None)


def load_classifier(folder: Path, keywords: list[str]) -> Classifier:
    """Load a stored teacher, frozen, with its classes in the order of `keywords`."""
    manifest = _Manifest.read(folder)
    try:
        encoder = blank_encoder(manifest.encoder)
    except (ValueError, KeyError, TypeError) as error:
        raise manifest.unreadable(folder, repr(error)) from error
    if sorted(manifest.keywords) != sorted(keywords):
        raise FirstwordError(f"{folder}: this teacher knows {', '.join(manifest.keywords)}, not {', '.join(keywords)}")
    teacher = Classifier(manifest.name, encoder, keywords)
    teacher.curves = manifest.curves
    load_weights(teacher, folder / WEIGHTS)
    order = [class_index(name, manifest.keywords) for name in class_names(keywords)]
    teacher.head.load_state_dict({name: tensor[order] for name, tensor in teacher.head.state_dict().items()})
    return teacher.requires_grad_(False).eval()
