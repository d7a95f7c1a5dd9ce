"""Lets threads share one step. All run the same kernel, whose loops are cut into a share for each thread.

Any thread may take any share, and waits only for those that another has begun; so one that starts late, or never,
holds nobody up. The waiting is a spin, since a share takes microseconds. Between steps no thread runs.
"""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from firstword.runtime.engines.compiled.llvm import INT, call
from firstword.runtime.engines.compiled.machine import inlined, inner

_SPACING = 16  # of counters, so that no two share a cache line
COUNTERS = 2 * _SPACING
"""The length of a `Team`'s arrays."""
_TAKEN, _DONE = 0, _SPACING
_FIRST, _START, _STOP = range(3)


class Team(NamedTuple):
    """One thread's view of the threads that share a step. Shares are numbered on from loop to loop."""

    threads: int
    shared: NDArray[np.int64]
    """How many shares have been taken, and how many are done."""
    own: NDArray[np.int64]
    """The number of the current loop's first share; and the start and stop of the one that this thread holds."""


def new_team(threads: int) -> list[Team]:
    """Make a team, and return each thread's view of it."""
    counters = np.zeros((1 + threads, COUNTERS), np.int64)
    return [Team(threads, counters[0], counters[1 + thread]) for thread in range(threads)]


def _address(context: Any, builder: ir.IRBuilder, kind: Any, values: list[ir.Value]) -> ir.Value:
    return builder.gep(context.make_array(kind)(context, builder, values[0]).data, [values[1]])


@intrinsic
def _atomic_load(_: Any, counters: Any, at: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
        return builder.load_atomic(_address(context, builder, counters, values), "acquire", 8)

    return types.int64(counters, types.int64), emit


@intrinsic
def _compare_and_increment(_: Any, counters: Any, at: Any, expected: Any) -> Any:
    """Add 1 to a counter if it is still as expected, and say whether it was."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> ir.Value:
        address = _address(context, builder, counters, values)
        following = builder.add(values[2], values[2].type(1))
        return builder.extract_value(builder.cmpxchg(address, values[2], following, "acq_rel", "acquire"), 1)

    return types.boolean(counters, types.int64, types.int64), emit


@intrinsic
def _pause(_: Any) -> Any:
    """Let another thread have this core, in case it is the one that is waited for."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, ___: Any) -> None:
        if os.name == "posix":
            builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(INT, []), "sched_yield"), [])
        elif builder.module.triple.startswith("x86"):
            call(builder, "x86.sse2.pause", ir.VoidType())

    return types.void(), emit


@inner
def take_share(team: Team, turns: int) -> bool:
    """Take a share of a loop of so many turns, for `share_of` to give. False once the team has done them all."""
    while team.own[_STOP] and not _compare_and_increment(team.shared, _DONE, _atomic_load(team.shared, _DONE)):
        pass
    shares = min(turns, team.threads)
    first = team.own[_FIRST]
    number = _atomic_load(team.shared, _TAKEN) - first
    while number < shares:
        if _compare_and_increment(team.shared, _TAKEN, first + number):
            team.own[_START], team.own[_STOP] = turns * number // shares, turns * (number + 1) // shares
            return True
        number = _atomic_load(team.shared, _TAKEN) - first
    while _atomic_load(team.shared, _DONE) < first + shares:
        _pause()
    team.own[_FIRST], team.own[_STOP] = first + shares, 0
    return False


@inlined
def share_of(team: Team) -> range:
    """The turns of the loop that this thread has just taken."""
    return range(team.own[_START], team.own[_STOP])
