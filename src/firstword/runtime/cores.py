"""How much of the machine this process may use."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def count_cores() -> int:
    """The threads that it pays to run: the cores that the process may be on, or fewer under a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def cpu_quota() -> float:
    """The cores' worth of time that a container or a service is held to, by Linux's control groups; or infinity."""
    quotas = [math.inf]
    with suppress(OSError, ValueError):  # version 1, as a container sees it
        quota, period = (int((_GROUPS / f"cpu/cpu.cfs_{name}_us").read_text()) for name in ("quota", "period"))
        quotas.append(quota / period if quota > 0 else math.inf)
    with suppress(OSError):
        own = Path(_OWN_GROUPS.read_text().rpartition("0::/")[2].strip())
        for group in own, *own.parents:
            with suppress(OSError, ValueError):  # the quota may be "max"
                quota, period = map(int, (_GROUPS / group / "cpu.max").read_text().split())
                quotas.append(quota / period)
    return min(quotas)
