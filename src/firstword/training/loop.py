"""The training loop. It knows nothing of speech: a task brings the model, the batches and the losses."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Protocol

import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from firstword.progress import clock, note, track
from firstword.runtime.errors import FirstwordError
from firstword.training import processes
from firstword.training.checkpoints import Checkpoints, RunProgress
from firstword.training.optimizers import make_optimizers
from firstword.training.precision import use_bfloat16
from firstword.training.recipe import TrainSettings

_CURVE_POINTS = 100
_REPORT_EVERY_S = 120  # a checkpoint and a line of progress come at least this often
_MOST_BAD_STEPS = 20


class Share(NamedTuple):
    """One process's share of a step's batch: the batch is cut into `parts`, and it runs its `own` in turn."""

    parts: int = 1
    own: range = range(1)


WHOLE = Share()


class Part(Protocol):
    """A micro-batch: the part of a step's batch that goes through the model at once."""

    @property
    def size(self) -> int:
        """The number of things that its losses are a mean over."""
        ...


Batches = Iterator[tuple[int, int, Sequence[Part]]]


class Task(Protocol):
    """What the training loop needs to train one model: its objective, its batches and its validation."""

    objective: nn.Module
    """Holds all the weights. Called on a part of a batch, it returns named losses; "loss" is minimised."""

    def batches(self, epoch: int, batch: int, share: Share) -> Batches:
        """Endless (epoch, index, usable parts), from the given place on. Every process yields the same places."""
        ...

    def validate(self) -> dict[str, float]:
        """Score the model on the validation set, as named figures; "error" ranks checkpoints."""
        ...


def learning_rate(step: int, settings: TrainSettings) -> float:
    """The schedule, for steps 1 to `settings.steps`: a linear warm-up, then cosine or inverse square root decay.

    A run cut short by --steps still warms up for only a quarter of them.
    """
    warmup = max(min(settings.warmup_steps, settings.steps // 4), 1)
    if step <= warmup:
        return settings.learning_rate * step / warmup
    if settings.schedule == "inverse_sqrt":
        return settings.learning_rate * math.sqrt(warmup / step)
    return settings.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (settings.steps - warmup + 1))) / 2


class Trainer:
    """Trains a task's model, with validation, logs and checkpoints, on one process or several.

    Every random choice follows from the seed and the step, so a resumed run equals an unbroken one.
    """

    def __init__(
        self, name: str, task: Task, settings: TrainSettings, seed: int, out: Path, latest: bool = False
    ) -> None:
        """With `latest`, the last checkpoints are kept and not the best: a small validation set would pick by luck."""
        self._rank = _by_recency if latest else _by_error
        self._name = name
        self._task = task
        self._settings = settings
        self._seed = seed
        self._logs = out / "logs" / name
        self._checkpoints = Checkpoints(out / "checkpoints" / name)
        state = processes.state()
        self._device = state.device
        self._process = state.process_index
        first = self._process * settings.accumulate
        self._share = Share(state.num_processes * settings.accumulate, range(first, first + settings.accumulate))
        first_wants_bfloat16 = processes.is_first() and use_bfloat16(settings.precision, self._device.type)
        bfloat16 = processes.all_reduce(1 if first_wants_bfloat16 else 0) > 0
        self._autocast = torch.autocast(self._device.type, torch.bfloat16, enabled=bfloat16)
        self._hardware = f"{self._device.type}, {'bfloat16' if bfloat16 else 'float32'}"
        if state.num_processes > 1:
            self._hardware += f", {state.num_processes} processes"

        self._model = task.objective.to(self._device)
        self._parameters = [parameter for parameter in self._model.parameters() if parameter.requires_grad]
        self._optimizers = make_optimizers(self._model, settings, torch.bfloat16 if bfloat16 else torch.float32)
        self._bad_steps = 0

    def run(self) -> RunProgress:
        """Train, or carry on from the last checkpoint. The first process's model is left with the final weights."""
        settings = self._settings
        position = self._restore()
        resumed = f", resuming after step {position.step}" if position.step else ""
        note(f"{self._name}: {settings.steps} steps on {self._hardware}{resumed}")
        batches = self._task.batches(position.epoch, position.batch, self._share)
        recent: dict[str, list[float]] = defaultdict(list)
        reports = deque([(position.step, time.monotonic())], maxlen=4)  # the time left goes by the pace over these

        with (
            SummaryWriter(self._logs, purge_step=position.step + 1) if processes.is_first() else nullcontext() as board
        ):
            for step in track(range(position.step + 1, settings.steps + 1), self._name):
                losses = self._step(step, position, batches)
                if board is None:
                    continue
                for key, value in losses.items():
                    recent[key].append(value)

                point: dict[str, float] = {}
                if self._is_due(step, _CURVE_POINTS):
                    point = {key: fmean(values) for key, values in recent.items()}
                    point["learning_rate"] = learning_rate(step, settings)
                    recent.clear()
                if self._is_due(step, settings.validations):
                    point["minutes"] = (position.seconds + time.monotonic() - reports[-1][1]) / 60
                    point |= {f"valid_{key}": value for key, value in self._validate().items()}
                    position.best = sorted([*position.best, (point["valid_error"], step)], key=self._rank)[
                        : settings.average
                    ]
                    self._checkpoints.snapshot(self._model, step)
                for key, value in point.items():
                    board.add_scalar(key, value, step)
                if point:
                    position.curves.append({"step": step} | {k: v for k, v in point.items() if math.isfinite(v)})

                elapsed = time.monotonic() - reports[-1][1]
                if "valid_error" in point or elapsed > _REPORT_EVERY_S:
                    position.seconds += elapsed
                    self._checkpoints.save(self._model, self._optimizers, position)
                    reports.append((step, reports[-1][1] + elapsed))
                    pace_s = (reports[-1][1] - reports[0][1]) / (step - reports[0][0])
                    left = clock(pace_s * (settings.steps - step))
                    figures = [f"loss {losses['loss']:.3f}"] if "loss" in losses else []
                    figures += [f"validation error {point['valid_error']:.1%}"] if "valid_error" in point else []
                    note(f"{self._name}: step {step}/{settings.steps}, {', '.join(figures)}, {left} left")
        if processes.is_first():
            self._settle(position)
        return position

    def _restore(self) -> RunProgress:
        position = self._checkpoints.restore(self._model, self._optimizers)
        if not processes.all_agree(position.step):
            raise FirstwordError("the processes see different checkpoints; --out must be a folder that all share")
        processes.take_from_first(list(self._model.state_dict().values()))
        position.hardware = self._hardware
        return position

    def _is_due(self, step: int, times: int) -> bool:
        """True at `times` evenly spread steps, the last one among them."""
        return step * times // self._settings.steps > (step - 1) * times // self._settings.steps

    def _step(self, step: int, position: RunProgress, batches: Batches) -> dict[str, float]:
        """Train on the next batch of which any process can use a part. Returns this process's figures."""
        start = time.perf_counter()
        total_size = 0.0
        while not total_size:
            position.epoch, index, parts = next(batches)
            own_size = sum(part.size for part in parts)
            total_size = processes.all_reduce(own_size)
        position.step = step
        position.batch = index + 1
        waited = time.perf_counter() - start

        torch.manual_seed(hash((self._seed, step, self._process)))
        self._model.zero_grad()
        means: dict[str, torch.Tensor] = {}
        for part in parts:
            try:
                with self._autocast:
                    losses = self._model(part)
                (losses["loss"] * (part.size / total_size)).backward()
            except torch.OutOfMemoryError as error:
                raise FirstwordError(
                    f"{self._name}: out of memory; raise train.accumulate, and it carries on"
                ) from error
            means = {key: value.detach() * (part.size / own_size) + means.get(key, 0) for key, value in losses.items()}
        processes.sum_gradients(self._parameters)
        figures = {key: value.item() for key, value in means.items()} if self._update(step) else {}
        return figures | {"step_s": time.perf_counter() - start, "waiting_for_data_s": waited}

    def _update(self, step: int) -> bool:
        if not nn.utils.clip_grad_norm_(self._parameters, self._settings.clip).isfinite():
            self._bad_steps += 1
            if self._bad_steps > _MOST_BAD_STEPS:
                raise FirstwordError(f"{self._name}: training diverged at step {step}; lower train.learning_rate")
            note(f"{self._name}: step {step} is skipped, as its gradient is not finite")
            return False
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(step, self._settings)
            optimizer.step()
        self._bad_steps = 0
        return True

    def _validate(self) -> dict[str, float]:
        self._model.eval()
        with torch.no_grad(), self._autocast:
            figures = self._task.validate()
        self._model.train()
        return figures

    def _settle(self, position: RunProgress) -> None:
        """Take the mean of the best checkpoints; or the best alone, if the mean validates worse."""
        steps = [step for _, step in position.best]
        self._task.objective.load_state_dict(self._checkpoints.average(steps))
        error = self._validate()["error"] if len(steps) > 1 else position.best[0][0]
        if error > position.best[0][0]:
            error = position.best[0][0]
            steps = steps[:1]
            self._task.objective.load_state_dict(self._checkpoints.average(steps))
        kept = f"step {steps[0]}" if len(steps) == 1 else f"the mean of {len(steps)} checkpoints"
        note(f"{self._name}: kept {kept}, validation error {error:.1%}, after {clock(position.seconds)}")
        self._task.objective.cpu().eval()


def _by_recency(checkpoint: tuple[float, int]) -> tuple[float, int]:
    return 0, -checkpoint[1]


def _by_error(checkpoint: tuple[float, int]) -> tuple[float, int]:
    error, step = checkpoint
    return error, -step
