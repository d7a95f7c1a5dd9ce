"""The processes of one training run under torchrun or `accelerate launch`. Alone, all of this does nothing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta

import torch
from accelerate import PartialState
from accelerate.utils import broadcast, gather_object, parse_flag_from_env, reduce
from torch import Tensor

_TIMEOUT = timedelta(days=1)  # the others wait while one prepares or validates or exports


def state() -> PartialState:
    """Accelerate's view of this process: its device, its rank, and how many there are.

    The device is CUDA's or the CPU. Accelerate would also take Apple's, which has no CTC loss and no float64.
    """
    return PartialState(not torch.cuda.is_available() or parse_flag_from_env("ACCELERATE_USE_CPU"), timeout=_TIMEOUT)


def is_first() -> bool:
    """True in the process of rank 0, which writes everything."""
    return bool(state().is_main_process)


def machine() -> int:
    """This machine's rank among those of the run."""
    return int(os.environ.get("GROUP_RANK", "0"))


def barrier() -> None:
    state().wait_for_everyone()


def all_reduce(value: float) -> float:
    """The sum of `value` over all processes."""
    if state().num_processes == 1:
        return value
    return float(reduce(torch.tensor(value, dtype=torch.float64, device=state().device), "sum"))


def all_agree(value: object) -> bool:
    """True if every process passed an equal value."""
    return state().num_processes == 1 or all(other == value for other in gather_object([value]))


def take_from_first(tensors: Sequence[Tensor]) -> None:
    """Broadcast the first process's tensors to the others, in place."""
    if state().num_processes > 1:
        for tensor in tensors:
            tensor.copy_(broadcast(tensor.contiguous()))


def sum_gradients(parameters: Sequence[Tensor]) -> None:
    """Sum the gradients over all processes, in one call that each makes whatever it ran.

    DistributedDataParallel hangs if one had no batch.
    """
    if state().num_processes > 1:
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        summed = reduce(torch.cat([gradient.flatten() for gradient in gradients]), "sum")
        for parameter, gradient in zip(parameters, summed.split([each.numel() for each in gradients]), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(gradient.view(parameter.shape))


def leave_to_first() -> None:
    """End every process but the first, once training is over.

    The others wait for the first to `part`, as a launcher may not outlive them.
    """
    if not is_first():
        part()
        raise SystemExit(0)


def part() -> None:
    """Wait for every process, then destroy the process group."""
    if state().num_processes > 1:
        barrier()
        torch.distributed.destroy_process_group()
