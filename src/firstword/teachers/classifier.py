"""The keyword teacher: a pretrained encoder that classifies a whole clip, and the folder that holds one."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from firstword.files import staged
from firstword.models.config import Settings
from firstword.runtime.errors import FirstwordError, first_problem
from firstword.teachers.base import fingerprint
from firstword.teachers.encoders import Encoder, blank_encoder, describe_encoder
from firstword.weights import load_weights, save_network

MANIFEST = "keyword-teacher.json"
_WEIGHTS = "weights.safetensors"


class _Manifest(Settings):
    format_version: Literal[1] = 1
    name: str
    keywords: list[str]
    encoder: dict[str, Any]
    curves: list[dict[str, float]]


class Classifier(nn.Module):
    """Its classes are silence, unknown, and the keywords."""

    def __init__(self, name: str, encoder: Encoder, keywords: list[str]) -> None:
        super().__init__()
        self.name, self.encoder, self.keywords = name, encoder, keywords
        self.curves: list[dict[str, float]] = []
        self.head = nn.Linear(2 * encoder.width, 2 + len(keywords))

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
        with staged(folder) as stage:
            stage.mkdir()
            save_network(self, stage / _WEIGHTS)
            (stage / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")


def find_classifier(folder: Path) -> Path | None:
    """The stored teacher that `folder` is, or that its run made."""
    return next((own for own in (folder, folder / "teacher") if (own / MANIFEST).is_file()), None)


def load_classifier(folder: Path, keywords: list[str]) -> Classifier:
    """Frozen, with its classes in the order of `keywords`."""
    try:
        manifest = _Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        encoder = blank_encoder(manifest.encoder)
    except (ValueError, KeyError, TypeError) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else repr(error)
        raise FirstwordError(f"{folder / MANIFEST}: damaged, or from a later firstword ({problem})") from error
    if sorted(manifest.keywords) != sorted(keywords):
        raise FirstwordError(f"{folder}: this teacher knows {', '.join(manifest.keywords)}, not {', '.join(keywords)}")
    teacher = Classifier(manifest.name, encoder, keywords)
    teacher.curves = manifest.curves
    load_weights(teacher, folder / _WEIGHTS)
    order = [0, 1, *(2 + manifest.keywords.index(keyword) for keyword in keywords)]
    teacher.head.load_state_dict({name: tensor[order] for name, tensor in teacher.head.state_dict().items()})
    return teacher.requires_grad_(False).eval()
