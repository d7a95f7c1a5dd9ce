"""The processes of one training run under torchrun or `accelerate launch`. Alone, all of this does nothing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta

import torch
from accelerate import PartialState
from accelerate.utils import broadcast, gather_object, parse_flag_from_env, reduce
from torch import Tensor

_PATIENCE = timedelta(days=1)  # the others wait while one prepares or validates or exports


def state() -> PartialState:
    """Accelerate joins CPU processes only when it is told that they are such."""
    launched_on_cpu = "LOCAL_RANK" in os.environ and not torch.accelerator.is_available()
    return PartialState(launched_on_cpu or parse_flag_from_env("ACCELERATE_USE_CPU"), timeout=_PATIENCE)


def is_first() -> bool:
    """The first process writes everything."""
    return bool(state().is_main_process)


def machine() -> int:
    return int(os.environ.get("GROUP_RANK", "0"))


def barrier() -> None:
    state().wait_for_everyone()


def all_reduce(value: float) -> float:
    if state().num_processes == 1:
        return value
    return float(reduce(torch.tensor(value, dtype=torch.float64, device=state().device), "sum"))


def all_agree(value: object) -> bool:
    return state().num_processes == 1 or all(other == value for other in gather_object([value]))


def take_from_first(tensors: Sequence[Tensor]) -> None:
    if state().num_processes > 1:
        for tensor in tensors:
            tensor.copy_(broadcast(tensor.contiguous()))


def sum_gradients(parameters: Sequence[Tensor]) -> None:
    """In one call that every process makes, whatever it ran. DistributedDataParallel hangs if one had no batch."""
    if state().num_processes > 1:
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        summed = reduce(torch.cat([gradient.flatten() for gradient in own]), "sum")
        for parameter, gradient in zip(parameters, summed.split([each.numel() for each in own]), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(gradient.view(parameter.shape))


def leave_to_first() -> None:
    """Training is over. The other processes wait for the first to `part`, as a launcher may not outlive them."""
    if not is_first():
        part()
        raise SystemExit(0)


def part() -> None:
    if state().num_processes > 1:
        barrier()
        torch.distributed.destroy_process_group()
