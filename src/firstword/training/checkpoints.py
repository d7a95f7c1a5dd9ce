"""A training run's saved state: safetensors files, each written whole or not at all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import safetensors
import safetensors.torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.optim import Optimizer

from firstword.files import staged
from firstword.runtime.errors import FirstwordError, first_line


class RunProgress(BaseModel):
    """How far a training run has come, with its curves so far. A checkpoint holds it beside the weights."""

    format_version: Literal[1] = 1
    step: int = 0
    epoch: int = 0
    batch: int = 0
    """The epoch's next batch."""
    seconds: float = 0.0
    hardware: str = ""
    curves: list[dict[str, float]] = Field(default_factory=list)
    best: list[tuple[float, int]] = Field(default_factory=list)
    """Validation error and step of the snapshots kept for averaging."""


class Checkpoints:
    """One model's folder of checkpoints: the last full state to resume from, and snapshots of weights to average."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last = folder / "last.safetensors"

    def save(self, model: nn.Module, optimizers: Sequence[Optimizer], position: RunProgress) -> None:
        """Replace the last checkpoint, and delete the snapshots that `position` no longer lists."""
        tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
        for number, optimizer in enumerate(optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{name}": tensor for name, tensor in state.items()}
        _write(self._last, tensors, {"position": position.model_dump_json()})
        wanted = {self._snapshot(step) for _, step in position.best}
        for stale in set(self._folder.glob("step-*.safetensors")) - wanted:  # only now does nothing refer to them
            stale.unlink()

    def restore(self, model: nn.Module, optimizers: Sequence[Optimizer]) -> RunProgress:
        """Load the last checkpoint in place and return its position; with no checkpoint, that of a new run."""
        if not self._last.exists():
            return RunProgress()
        with _explain_damage(self._last), safetensors.safe_open(self._last, "pt") as file:
            position = RunProgress.model_validate_json(file.metadata()["position"])
            model.load_state_dict(
                {
                    key.removeprefix("model/"): file.get_tensor(key)
                    for key in file.offset_keys()
                    if key.startswith("model/")
                }
            )
            for number, optimizer in enumerate(optimizers):
                state: dict[int, dict[str, Tensor]] = defaultdict(dict)
                for key in file.offset_keys():
                    if key.startswith(f"optimizer{number}/"):
                        _, index, name = key.split("/")
                        state[int(index)][name] = file.get_tensor(key).clone()
                optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return position

    def snapshot(self, model: nn.Module, step: int) -> None:
        """Save the weights alone, for `average`."""
        _write(self._snapshot(step), model.state_dict(), {})

    def average(self, steps: Sequence[int]) -> dict[str, Tensor]:
        """The mean of the weights in these steps' snapshots."""
        total: dict[str, Tensor] = {}
        for path in map(self._snapshot, steps):
            with _explain_damage(path):
                for name, tensor in safetensors.torch.load_file(path).items():
                    total[name] = total.get(name, 0) + tensor.double()
        return {name: (tensor / len(steps)).float() for name, tensor in total.items()}

    def _snapshot(self, step: int) -> Path:
        return self._folder / f"step-{step}.safetensors"


def _write(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    with staged(path) as stage:
        stage.write_bytes(safetensors.torch.save({k: v.contiguous() for k, v in tensors.items()}, metadata))


@contextmanager
def _explain_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise FirstwordError(f"{path}: damaged, or from a later firstword ({first_line(error)})") from error
