"""Spreads a study's runs over processes, each with a GPU or a share of the cores."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.queues import Queue

import torch

from firstword.comparison.plan import Run
from firstword.comparison.study import Scores, Study
from firstword.progress import label_notes
from firstword.runtime.errors import FirstwordError, first_line

Outcome = dict[str, Scores] | FirstwordError

_study: Study


def outcomes(study: Study, fresh: bytes, runs: Sequence[Run], jobs: int | None) -> Iterator[tuple[Run, Outcome]]:
    """Do the runs, and yield their outcomes as they end. `fresh` is the study, pickled before it read anything."""
    if (jobs := min(jobs or torch.cuda.device_count() or 1, len(runs))) == 1:
        yield from ((run, _attempt(study, run)) for run in runs)
        return
    context = multiprocessing.get_context("spawn")
    gpus = torch.cuda.device_count()
    gpu_queue = context.Queue()
    for job in range(jobs):
        gpu_queue.put(job % gpus if gpus else None)
    threads = max(torch.get_num_threads() // jobs, 1)
    pool = ProcessPoolExecutor(jobs, context, _start, (fresh, gpu_queue, threads, multiprocessing.get_start_method()))
    try:
        futures = {pool.submit(_work, run): run for run in runs}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
        pool.shutdown()
    except BrokenProcessPool as error:
        raise FirstwordError("a run was killed, perhaps for memory; lower --jobs, and it carries on") from error
    finally:
        for child in context.active_children():
            child.kill()


def _start(fresh: bytes, gpu_queue: Queue[int | None], threads: int, start_method: str) -> None:
    global _study
    multiprocessing.set_start_method(start_method, force=True)  # so that loaders fork, and share the audio in memory
    if (gpu := gpu_queue.get()) is not None:
        os.environ["ACCELERATE_TORCH_DEVICE"] = f"cuda:{gpu}"
        torch.cuda.set_device(gpu)
    torch.set_num_threads(threads)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _study = pickle.loads(fresh)


def _end_with_parent() -> None:
    """Exit when the parent does, or a run would go on, and keep its folder locked, after the command was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(run: Run) -> Outcome:
    return _attempt(_study, run)


def _attempt(study: Study, run: Run) -> Outcome:
    label_notes(run.folder)
    try:
        return study.run(run)
    except (FirstwordError, OSError, RuntimeError) as error:  # the last is what a device raises
        return FirstwordError(first_line(error))
    finally:
        label_notes("")
