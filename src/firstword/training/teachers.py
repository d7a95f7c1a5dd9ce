"""What the teachers of both tasks share: their stored folder, and safe options for loading a pretrained one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import ValidationError
from torch import nn

from firstword.files import staged
from firstword.runtime.errors import FirstwordError, first_problem
from firstword.settings import Settings
from firstword.training.weights import save_network

NO_OUTSIDE_CODE: dict[str, Any] = {"trust_remote_code": False, "attn_implementation": None}
"""For transformers. A model's config may name an attention kernel on the hub, which would be fetched and run."""

WEIGHTS = "weights.safetensors"


class TeacherManifest(Settings):
    """The JSON file that says what a teacher's folder holds."""

    file_name: ClassVar[str]

    format_version: Literal[1] = 1

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / cls.file_name).read_bytes())
        except ValidationError as error:
            raise cls.unreadable(folder, first_problem(error)) from error

    @classmethod
    def unreadable(cls, folder: Path, problem: str) -> FirstwordError:
        """The error to raise for a manifest that cannot be used."""
        return FirstwordError(f"{folder / cls.file_name}: damaged, or from a later firstword ({problem})")

    def write(self, folder: Path, network: nn.Module, other_files: Mapping[str, bytes] = {}) -> None:
        """Write the teacher's folder, whole or not at all: this manifest, the weights and `other_files`."""
        with staged(folder) as stage:
            stage.mkdir()
            save_network(network, stage / WEIGHTS)
            for name, content in other_files.items():
                (stage / name).write_bytes(content)
            (stage / self.file_name).write_text(self.model_dump_json(), encoding="utf-8")
