"""Our own non-streaming Conformer as a teacher, and the folder that holds one."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from firstword.asr.models.frontend import FRAME_SAMPLES, with_margins
from firstword.asr.models.network import Network
from firstword.asr.tokens import CharacterTokenizer, PieceTokenizer, Tokenizer
from firstword.asr.weights import load_network
from firstword.runtime.networks import NetworkConfig
from firstword.runtime.samples import Samples
from firstword.training.fingerprint import fingerprint, unused_fields
from firstword.training.teachers import WEIGHTS, TeacherManifest

MANIFEST = "teacher.json"
_PIECES = "tokens.model"


class _Manifest(TeacherManifest):
    """The contents of teacher.json: the network's sizes, its tokens and its training curves."""

    file_name = MANIFEST

    network: NetworkConfig
    tokenizer: Literal["characters", "sentencepiece"]
    tokens: list[str]
    curves: list[dict[str, float]]


def save_teacher(folder: Path, network: Network, tokenizer: Tokenizer, curves: list[dict[str, Any]]) -> None:
    kind: Any = "sentencepiece" if isinstance(tokenizer, PieceTokenizer) else "characters"
    manifest = _Manifest(network=network.config, tokenizer=kind, tokens=tokenizer.tokens, curves=curves)
    manifest.write(folder, network, {_PIECES: tokenizer.model} if isinstance(tokenizer, PieceTokenizer) else {})


class StoredTeacher:
    """A non-streaming Conformer that firstword trained, loaded from its folder as a frozen teacher."""

    name = "firstword Conformer, non-streaming"
    frame_samples = FRAME_SAMPLES

    def __init__(self, folder: Path, device: torch.device) -> None:
        manifest = _Manifest.read(folder)
        self.tokenizer: Tokenizer = (
            CharacterTokenizer(manifest.tokens)
            if manifest.tokenizer == "characters"
            else PieceTokenizer((folder / _PIECES).read_bytes())
        )
        self.curves = manifest.curves
        self._network = load_network(manifest.network, folder / WEIGHTS).to(device)
        self._device = device
        settings = manifest.model_dump_json(exclude=unused_fields(manifest) | {"curves": True})
        self.fingerprint = fingerprint(self._network, settings)

    @torch.no_grad()
    def log_probs(self, samples: Samples) -> Tensor:
        clip = torch.from_numpy(samples)[None] if len(samples) else torch.zeros(1, 1)
        return self._network(self._network.features(with_margins(clip.to(self._device)))).log_probs[0].cpu()
