"""What one live stream of a converted model costs in CPU time and memory, beside its offline teacher.

    python benchmarks/stream_cost.py MODEL TEACHER CORPUS

Each runs on one thread in a process of its own, on the corpus's first minute. The stream gets 20 ms blocks. The
teacher, in transformers, gets whole utterances, which is its cheapest use and gives no live text. The stream is
then run on two threads, and with its second pass. For Linux. It exits with 1 if a target is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from pathlib import Path

import firstword
from firstword.data.corpus import read_corpus

BLOCK, LEAST_GAIN, MOST_FOR_BOTH = 320, 1.5, 1.6


def cost(name: str, corpus: Path, live: bool, threads: int = 1, second_pass: bool = False) -> tuple[float, float]:
    """Wall time over audio time, and the process's peak memory in GB."""
    clips, seconds = [], 0.0
    for utterance in read_corpus(corpus, "test"):
        if seconds < 60:
            clips.append(utterance.load().samples)
            seconds += len(clips[-1]) / 16000
    if live:
        hear = firstword.load(name, threads=threads).stream(second_pass=second_pass).accept
        clips = [clip[at : at + BLOCK] for clip in clips for at in range(0, len(clip), BLOCK)]
    else:
        import torch

        from firstword.asr.teachers.opening import open_teacher

        torch.set_num_threads(1)
        hear = open_teacher(name).log_probs
    clock = time.process_time if second_pass else time.perf_counter  # that pass has a thread of its own
    start = clock()
    for clip in clips:
        hear(clip)
    return (clock() - start) / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def prepare(name: str) -> None:
    """Build and compile, as a first use does. Not in the parent, whose peak memory its children would report."""
    firstword.load(name).stream()


def main(model: str, teacher: str, corpus: Path) -> bool:
    from cpu import INSTRUCTIONS, describe_cpu  # here, so that the measured processes do not load it

    print(describe_cpu())
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        pool.apply(prepare, (model,))
        ours, theirs = pool.apply(cost, (model, corpus, True)), pool.apply(cost, (teacher, corpus, False))
        shared, _ = pool.apply(cost, (model, corpus, True, 2))
        both = pool.apply(cost, (model, corpus, True, 1, True))
    for name, (share, gigabytes) in (model, ours), ("with its second pass", both), (teacher, theirs):
        ratios = f"to the teacher {share / theirs[0]:.2f} and {gigabytes / theirs[1]:.2f}"
        print(f"{name:28} {share:.3f} of a core, {gigabytes:.2f} GB; {ratios}")
    print(f"Two threads make the stream's steps {ours[0] / shared:.2f} times as fast")
    return (
        both[0] <= MOST_FOR_BOTH * ours[0]
        and ours[0] <= (0.12 if "vnni" in INSTRUCTIONS.name else 0.3)
        and ours[0] / shared >= LEAST_GAIN
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("teacher")
    parser.add_argument("corpus", type=Path)
    sys.exit(not main(**vars(parser.parse_args())))
