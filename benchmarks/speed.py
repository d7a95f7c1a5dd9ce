"""Our runtime beside sherpa-onnx, on the same `u2pp` weights: rounded, one thread, audio in to text out.

    python benchmarks/speed.py [--keep FOLDER] [--parakeet]

Run it on an idle machine. It exits with 1 if a target is missed.
"""

import argparse
import gc
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sherpa_onnx
import torch
from cpu import describe_cpu

import firstword
from firstword.asr.export.bundle import write_bundle
from firstword.asr.models.frontend import with_margins
from firstword.asr.models.network import Network
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.manifest import describe
from firstword.asr.student.sherpa import export_sherpa
from firstword.demo import CORPUS
from firstword.files import staged
from firstword.runtime.audio import load_audio
from firstword.runtime.engines.compiled.machine import INSTRUCTIONS
from firstword.runtime.networks import NetworkConfig

TOKENS, UTTERANCE_S, ROUNDS = 4233, 4, 9
PEER, OURS, SPOTTER = "sherpa-onnx, greedy", "firstword, greedy", "firstword, `computer`"
LEAST_ALONE, LEAST_LIVE = (2.2, 16) if "vnni" in INSTRUCTIONS.name else (1.6, 9)
LEAST_SPOTTED = 1000
SPEECH = load_audio(CORPUS / "test.opus")

Step = Callable[[list[np.ndarray]], object]
"""Gives a chunk to each of the first so many streams."""


class Contender(NamedTuple):
    open_streams: Callable[[int], Step]
    chunk_ms: int = 40


def build(folder: Path) -> None:
    """Random weights, set to behave as on speech: a token four times a second, and few likely ones in a frame."""
    if (folder / "sherpa").exists():
        return
    recipe = load_recipe("u2pp", [])
    torch.manual_seed(0)
    network = Network(NetworkConfig(classes=TOKENS, encoder=recipe.encoder, decoder=recipe.decoder)).eval()
    with torch.no_grad():
        clip = with_margins(torch.from_numpy(SPEECH[:160000])[None])
        network.norm.fit(network.filterbank(clip)[0])
        network.head.weight *= 40
        log_probs = network(network.features(clip), recipe.streaming.chunking).log_probs[0]
        network.head.bias[0] += (log_probs[:, 1:].amax(1) - log_probs[:, 0]).quantile(0.84)
    tokens = ["<blk>", *(chr(0x4E00 + index) for index in range(TOKENS - 1))]
    manifest = describe(network, tokens, recipe.streaming.chunking, recipe.flush_ms, recipe.decoding, {})
    with staged(folder / "model") as stage:
        write_bundle(stage, network, manifest)
    with staged(folder / "model-8") as stage:
        write_bundle(stage, network, manifest, weight_bits=8, float32=False)
    export_sherpa(folder / "model", folder / "sherpa")


def ours(name: Path | str, compiled: bool = True, **options: object) -> Contender:
    model = firstword.load(name, threads=1, compiled=compiled)

    def open_streams(count: int) -> Step:
        streams = [model.stream(**options) for _ in range(count)]
        return lambda blocks: model.accept_many(streams[: len(blocks)], blocks)

    return Contender(open_streams, model.manifest.timing.chunk_ms)


def peer(folder: Path) -> Contender:
    recognizer = sherpa_onnx.OnlineRecognizer.from_wenet_ctc(
        tokens=str(folder / "tokens.txt"),
        model=str(folder / "model.int8.onnx"),
        chunk_size=1,
        num_left_chunks=64,
        num_threads=1,
    )

    def open_streams(count: int) -> Step:
        streams = [recognizer.create_stream() for _ in range(count)]

        def step(blocks: list[np.ndarray]) -> list[str]:
            for stream, block in zip(streams, blocks, strict=False):
                stream.accept_waveform(16000, block)
            while ready := [stream for stream in streams if recognizer.is_ready(stream)]:
                recognizer.decode_streams(ready)
            return [recognizer.get_result(stream) for stream in streams[: len(blocks)]]

        return step

    return Contender(open_streams)


def step_times(step: Step, count: int, chunk_ms: int, seconds: float = UTTERANCE_S) -> np.ndarray:
    """In ms. Each stream hears another part of the speech."""
    size, times = 16 * chunk_ms, []
    chunks = SPEECH[: len(SPEECH) // size * size].reshape(-1, size)
    for now in range(round(1000 * seconds / chunk_ms)):
        blocks = [chunks[(now + 41 * stream) % len(chunks)] for stream in range(count)]
        start = time.perf_counter()
        step(blocks)
        times.append(1000 * (time.perf_counter() - start))
    return np.array(times)


class Trials:
    """Looks for the most streams whose every step, for a whole utterance, ends inside its chunk."""

    def __init__(self, contender: Contender) -> None:
        self.chunk_ms, self._count = contender.chunk_ms, 1
        self._single = contender.open_streams(1)
        for _ in range(3):
            times = step_times(contender.open_streams(self._count), self._count, self.chunk_ms, 0.6)
            self._count = math.ceil(self._count * self.chunk_ms / times[1:].mean())
        self._opened = math.ceil(1.2 * self._count)
        self._step = contender.open_streams(self._opened)
        step_times(self._step, self._opened, self.chunk_ms, 6)  # fills the left context
        self.live, self.alone_ms, self.throughputs = 0, [], []

    def run_round(self) -> None:
        self.alone_ms.append(step_times(self._single, 1, self.chunk_ms).mean())
        times = step_times(self._step, count := self._count, self.chunk_ms)
        self.throughputs.append(count * self.chunk_ms / times.mean())
        if times.max() <= self.chunk_ms:
            self.live = max(self.live, count)
        fitting = count * max(self.chunk_ms / times.max(), 0.85)  # one stall says little
        self._count = min(max(int(fitting), self.live + 1), self._opened)


def measure(contenders: dict[str, Contender]) -> dict[str, Trials]:
    """They take turns, so that a change of pace hits all alike."""
    trials = {name: Trials(contender) for name, contender in contenders.items()}
    gc.freeze()  # as the server does: a full collection would go through all of PyTorch's objects
    for _ in range(ROUNDS):
        for each in trials.values():
            each.run_round()
    return trials


def file_speed(name: Path | str, compiled: bool) -> float:
    stream, start = firstword.load(name, compiled=compiled).stream(second_pass=False), time.perf_counter()
    stream.accept(SPEECH[: 30 * 16000])
    return 30 / (time.perf_counter() - start)


def main(folder: Path, parakeet: bool) -> bool:
    build(folder)
    model = folder / "model"
    contenders = {
        PEER: peer(folder / "sherpa"),
        OURS: ours(model),
        "firstword, 8-bit weights": ours(folder / "model-8"),
        "firstword, beam 10": ours(model, beam=10, max_utterance_s=UTTERANCE_S),
        "firstword, rescoring": ours(model, rescore=True, max_utterance_s=UTTERANCE_S),
        "firstword, `compiled=False`": ours(model, compiled=False),
        **(
            {
                "firstword, `parakeet`": ours("parakeet", second_pass=False),
                "firstword, `parakeet`, `compiled=False`": ours("parakeet", False, second_pass=False),
            }
            if parakeet
            else {}
        ),
    }
    trials = measure(contenders) | measure({SPOTTER: ours("computer")})  # it has no peer to take turns with
    alone = {name: statistics.median(each.alone_ms) for name, each in trials.items()}
    print(describe_cpu())
    print("| runtime | one stream's step, ms | live streams per core | on average |\n|---|---|---|---|")
    for name, each in trials.items():
        print(
            f"| {name} | {alone[name]:.3g} | {each.live or 'none found'} | {statistics.median(each.throughputs):.1f} |"
        )
    for name in [model, "parakeet"][: 1 + parakeet]:
        fast, slow = file_speed(name, True), file_speed(name, False)
        print(f"A file, {Path(name).name}: {fast:.1f} times real time, and {slow:.1f} with compiled=False")
    figures = [
        ("times sherpa-onnx's speed with one stream", alone[PEER] / alone[OURS], LEAST_ALONE),
        ("times its live streams", trials[OURS].live / max(trials[PEER].live, 1), LEAST_LIVE),
        ("live keyword streams", trials[SPOTTER].live, LEAST_SPOTTED),
    ]
    for meaning, value, least in figures:
        print(f"{value:.4g} {meaning}: {'met' if value >= least else 'missed'} ({least})")
    return all(value >= least for _, value, least in figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the models between runs")
    parser.add_argument("--parakeet", action="store_true", help="time the built-in recogniser too")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(arguments.keep or Path(scratch), arguments.parakeet))
