"""Our own non-streaming Conformer as a teacher, and the folder that holds one."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import ValidationError
from torch import Tensor

from firstword.data.tokens import Characters, Pieces, Tokenizer
from firstword.files import staged
from firstword.models.config import NetworkConfig, Settings
from firstword.models.frontend import FRAME_SAMPLES, with_margins
from firstword.models.network import Network
from firstword.runtime.errors import FirstwordError, first_problem
from firstword.runtime.samples import Samples
from firstword.teachers.base import fingerprint, unused_fields
from firstword.weights import load_network, save_network

MANIFEST = "teacher.json"
_WEIGHTS, _PIECES = "weights.safetensors", "tokens.model"


class _Manifest(Settings):
    format_version: Literal[1] = 1
    network: NetworkConfig
    tokenizer: Literal["characters", "sentencepiece"]
    tokens: list[str]
    curves: list[dict[str, float]]


def save_teacher(folder: Path, network: Network, tokenizer: Tokenizer, curves: list[dict[str, Any]]) -> None:
    kind: Any = "sentencepiece" if isinstance(tokenizer, Pieces) else "characters"
    manifest = _Manifest(network=network.config, tokenizer=kind, tokens=tokenizer.tokens, curves=curves)
    with staged(folder) as stage:
        stage.mkdir()
        save_network(network, stage / _WEIGHTS)
        if isinstance(tokenizer, Pieces):
            (stage / _PIECES).write_bytes(tokenizer.model)
        (stage / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")


class StoredTeacher:
    name = "firstword Conformer, non-streaming"
    frame_samples = FRAME_SAMPLES

    def __init__(self, folder: Path, device: torch.device) -> None:
        try:
            manifest = _Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        except ValidationError as error:
            problem = first_problem(error)
            raise FirstwordError(f"{folder / MANIFEST}: damaged, or from a later firstword ({problem})") from error
        self.tokenizer: Tokenizer = (
            Characters(manifest.tokens)
            if manifest.tokenizer == "characters"
            else Pieces((folder / _PIECES).read_bytes())
        )
        self.curves = manifest.curves
        self._network = load_network(manifest.network, folder / _WEIGHTS).to(device)
        self._device = device
        settings = manifest.model_dump_json(exclude=unused_fields(manifest) | {"curves": True})
        self.fingerprint = fingerprint(self._network, settings)

    @torch.no_grad()
    def log_probs(self, samples: Samples) -> Tensor:
        clip = torch.from_numpy(samples)[None] if len(samples) else torch.zeros(1, 1)
        return self._network(self._network.features(with_margins(clip.to(self._device)))).log_probs[0].cpu()
