"""Steps streams through a front end and the compiled Conformer, on any number of threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from threading import Event, Semaphore
from typing import NamedTuple

import numpy as np

from firstword.runtime import bundle
from firstword.runtime.engines.base import Engine, OfflineEncoder
from firstword.runtime.engines.compiled.conformer import StreamPointers, Work, empty_cache, empty_work, run_blocks
from firstword.runtime.engines.compiled.fronts import ConvertedFront, FrontEnd, StudentFront
from firstword.runtime.engines.compiled.machine import zeros
from firstword.runtime.engines.compiled.offline import CompiledOffline
from firstword.runtime.engines.compiled.product import padded
from firstword.runtime.engines.compiled.team import new_team
from firstword.runtime.engines.compiled.weights import KernelSizes, read_weights
from firstword.runtime.packed import open_packed
from firstword.runtime.samples import Floats

_PART_FRAMES = 120  # a thread's share of a step; with more, its working memory leaves the core's own cache
_LEAST_PART_FRAMES = 6  # a product with fewer rows waits for its weights, so it is not split by rows
_TEAM_WEIGHTS = 2**24  # with fewer for each thread of a team, waking it takes longer than it saves


class _StreamState:
    """One stream's state: its Conformer cache, its front end's state, and how many frames it has had."""

    def __init__(self, sizes: KernelSizes, front_shape: tuple[int, ...]) -> None:
        self.front = zeros(*front_shape)
        self.frames = 0
        self.arrays = *empty_cache(sizes), self.front
        self.addresses = [array.ctypes.data for array in self.arrays]


class _Batch(NamedTuple):
    """The inputs and outputs of a step, or of one thread's part of it. Each field has an entry for every window."""

    samples: Floats
    front_states: list[Floats]
    pointers: StreamPointers
    log_probs: Floats
    encoded: Floats


class CompiledEngine(Engine):
    """The engine that runs a recogniser's int8 Conformer as compiled kernels.

    Threads either take a part of the step's windows each, or, for a large model with few windows, work as a team.
    """

    name = "compiled"
    chains = True

    def __init__(self, folder: Path, manifest: bundle.AsrManifest, threads: int) -> None:
        super().__init__(manifest)
        with open_packed(folder / bundle.PACKED) as packed:
            self._weights = read_weights(packed, manifest)
            self._sizes = sizes = self._weights.sizes
            windows = max(_PART_FRAMES // sizes.window, 1)
            self._workers: list[tuple[FrontEnd, Work]] = [
                (
                    ConvertedFront(folder, manifest, sizes)
                    if isinstance(manifest, bundle.ConvertedManifest)
                    else StudentFront(packed, manifest, sizes, windows),
                    empty_work(sizes, windows, packed.weight_bits),
                )
                for _ in range(threads)
            ]
        self.max_windows = threads * windows
        self._team_size = min(threads, os.cpu_count() or 1, manifest.parameters // _TEAM_WEIGHTS)
        self._outputs = [zeros(self.max_windows, sizes.output, padded(size)) for size in (sizes.classes, sizes.width)]
        self._pool, self._pool_pid = ThreadPoolExecutor(threads), os.getpid()
        self._memories: dict[int, _StreamState] = {}
        self._handles = count()
        self.run_clips(np.zeros((1, 1), np.float32))  # the first call compiles, and no live stream should wait for it

    def acquire(self) -> int:
        handle = next(self._handles)
        self._memories[handle] = _StreamState(self._sizes, self._workers[0][0].state_shape)
        return handle

    def release(self, handle: int) -> None:
        del self._memories[handle]

    def offline_encoder(self, folder: Path) -> OfflineEncoder:
        assert isinstance(self._manifest, bundle.ConvertedManifest)
        with open_packed(folder / bundle.PACKED) as packed:
            encoder = CompiledOffline(packed, self._weights, self._manifest)
        encoder(np.zeros((1, self._sizes.width), np.float32), 1, Event())  # to compile
        return encoder

    def step(self, handles: list[int], windows: Sequence[bytearray]) -> list[Floats]:
        sizes = self._sizes
        size = len(handles)
        memories = [self._memories[handle] for handle in handles]
        pointers: list[int] = []
        assert size <= self.max_windows
        for memory in memories:
            pointers += memory.frames, *memory.addresses
            memory.frames += sizes.chunk
        batch = _Batch(
            np.frombuffer(b"".join(windows), np.float32).reshape(size, -1),
            [memory.front for memory in memories],
            np.array(pointers, np.int64).reshape(size, -1),
            *(output[:size] for output in self._outputs),
        )
        parts = min(len(self._workers), size, -(-size * sizes.window // _LEAST_PART_FRAMES))
        if self._team_size >= 2 * parts and size * len(self._workers) <= self.max_windows:
            self._run_as_team(batch)
        elif parts == 1:
            self._run_part(0, batch, None, None)
        else:
            edges = [size * part // parts for part in range(parts + 1)]
            links = [Semaphore(0) if 0 < edge < size and handles[edge - 1] == handles[edge] else None for edge in edges]
            part_batches = [_Batch._make(each[first:last] for each in batch) for first, last in pairwise(edges)]
            self._run_together(
                [partial(self._run_part, at, part_batches[at], *links[at : at + 2]) for at in range(parts)]
            )
        return [batch.log_probs[..., : sizes.classes], batch.encoded[..., : sizes.width]]

    def _run_together(self, jobs: list[Callable[[], None]]) -> None:
        """Run the last job on this thread, and the others on the pool's. A job may wait only for earlier ones."""
        if self._pool_pid != os.getpid():  # a forked process has none of its parent's threads
            self._pool, self._pool_pid = ThreadPoolExecutor(len(self._workers)), os.getpid()
        running: list[Future[None]] = []
        try:
            running += (self._pool.submit(job) for job in jobs[:-1])
            jobs[-1]()
            for job in running:
                job.result()
        finally:
            wait(running)  # after Ctrl-C too: they write to memory that the caller might free or use again

    def _run_as_team(self, batch: _Batch) -> None:
        """Run the whole batch on a team: each thread takes some of every layer's outputs, for all the frames."""
        front, leader = self._workers[0]
        front.run(batch.samples, batch.front_states, batch.pointers, leader.shared.frames)
        members = zip(self._workers, new_team(self._team_size), strict=False)
        works = [work._replace(team=team, shared=leader.shared) for (_, work), team in members]
        self._run_together([partial(self._run_blocks, 0, self._sizes.blocks, batch, work) for work in works])

    def _run_blocks(self, first: int, last: int, batch: _Batch, work: Work) -> None:
        outputs = (output.reshape(-1, output.shape[2]) for output in (batch.log_probs, batch.encoded))
        run_blocks(self._weights, first, last, batch.pointers, work, *outputs)

    def _run_part(self, worker: int, batch: _Batch, before: Semaphore | None, after: Semaphore | None) -> None:
        """Run one thread's part of a step.

        Where two parts hold windows of one stream, the later part follows the earlier one, a block behind.
        """
        front, work = self._workers[worker]
        blocks = self._sizes.blocks
        span = 1 if before or after else blocks
        try:
            if before:
                before.acquire()
            front.run(batch.samples, batch.front_states, batch.pointers, work.shared.frames)
            for first in range(0, blocks, span):
                if after:
                    after.release()
                if before:
                    before.acquire()
                self._run_blocks(first, first + span, batch, work)
        finally:
            if after:
                after.release(1 + blocks)
