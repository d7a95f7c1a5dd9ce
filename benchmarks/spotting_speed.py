"""CPU time for a second of audio, beside two wake word runtimes: one thread, 20 ms blocks, front ends included.

    pip install '.[peers]'
    python benchmarks/spotting_speed.py [MODEL ...]

Run it on an idle machine. It exits with 1 if the first model, `computer` by default, misses a target.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import pymicro_wakeword
import pyopen_wakeword
from cpu import describe_cpu

import firstword
from firstword.demo import CORPUS
from firstword.runtime.audio import load_audio

BLOCK_SAMPLES, ROUND_SECONDS, ROUNDS = 320, 10, 15
MICRO, MOST_RATIO, MOST_BYTES, MOST_START_S = "pymicro-wakeword", 0.6, 250_000, 2

Listener = Callable[[bytes], object]


def ours(name: str) -> Listener:
    stream = firstword.load(name).stream()
    return lambda block: stream.accept(np.frombuffer(block, np.int16))


def micro() -> Listener:
    features = pymicro_wakeword.MicroWakeWordFeatures()
    model = pymicro_wakeword.MicroWakeWord.from_builtin(pymicro_wakeword.Model.OKAY_NABU)
    return lambda block: [model.process_streaming(frame) for frame in features.process_streaming(block)]


def open_wakeword() -> Listener:
    features = pyopen_wakeword.OpenWakeWordFeatures.from_builtin()
    model = pyopen_wakeword.OpenWakeWord.from_builtin(pyopen_wakeword.Model.OKAY_NABU)
    return lambda block: [list(model.process_streaming(embedding)) for embedding in features.process_streaming(block)]


def first_detection_s(name: str) -> float:
    """From starting `firstword spot` on a pipe to its first line, at a threshold that any sound reaches."""
    command = [
        sys.executable,
        "-m",
        "firstword",
        "spot",
        "-",
        "--raw-rate",
        "16000",
        "-m",
        name,
        "--threshold",
        "1e-30",
    ]
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(bytes(16000))
        process.stdin.flush()
        assert process.stdout.readline()
        return time.perf_counter() - start


def main(models: list[str]) -> bool:
    speech = (load_audio(CORPUS / "test.opus")[: ROUND_SECONDS * 16000] * 32767).astype(np.int16)
    blocks = [block.tobytes() for block in speech.reshape(-1, BLOCK_SAMPLES)]
    listeners = {name: ours(name) for name in models} | {MICRO: micro(), "pyopen-wakeword": open_wakeword()}
    costs: dict[str, list[float]] = {name: [] for name in listeners}
    for _ in range(ROUNDS):  # they take turns, so that a busy moment falls on all alike
        for name, listen in listeners.items():
            start = time.process_time()
            for block in blocks:
                listen(block)
            costs[name].append((time.process_time() - start) / ROUND_SECONDS)

    ratios = {name: statistics.median(np.divide(each, costs[MICRO])) for name, each in costs.items()}
    sizes = {name: sum(file.stat().st_size for file in firstword.load(name).folder.iterdir()) for name in models}
    print(describe_cpu())
    for name, each in costs.items():
        size = f", a bundle of {sizes[name] / 1000:.0f} KB" if name in sizes else ""
        print(f"{name:18} {statistics.median(each):.4f} s a second, {ratios[name]:.2f} times {MICRO}'s{size}")
    start_s = statistics.median(first_detection_s(models[0]) for _ in range(5))
    print(f"{models[0]} can first fire {start_s:.2f} s after the command starts")
    return ratios[models[0]] <= MOST_RATIO and sizes[models[0]] <= MOST_BYTES and start_s <= MOST_START_S


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=["computer", "commands"])
    sys.exit(not main(parser.parse_args().models))
