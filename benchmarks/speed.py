"""Our runtime beside sherpa-onnx, on the same `u2pp` weights: int8, one thread, greedy, audio in to text out.

    python benchmarks/speed.py [--keep FOLDER]

Run it on an idle machine. It exits with 1 if a target is missed.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sherpa_onnx
import torch

import firstword
from firstword.demo import CORPUS
from firstword.export.bundle import describe, write_bundle
from firstword.export.sherpa import export_sherpa
from firstword.files import staged
from firstword.models.config import NetworkConfig
from firstword.models.frontend import with_margins
from firstword.models.network import Network
from firstword.runtime.audio import load_audio
from firstword.training.recipe_files import load_recipe

TOKENS, CHUNK_SAMPLES, CHUNK_MS, ROUNDS = 4233, 640, 40, 5
CASES = {1: (300, 1.0), 64: (12, 5.0)}
"""For each number of streams: steps in a round, and the least ratio of our streams per core to the peer's."""

Step = Callable[[list[np.ndarray]], object]


def build(folder: Path, speech: np.ndarray) -> None:
    """Random weights. The blank is raised until a token fires about four times a second, as in speech."""
    recipe = load_recipe("u2pp", ["decoder.blocks=0"])
    torch.manual_seed(0)
    network = Network(NetworkConfig(classes=TOKENS, encoder=recipe.encoder, decoder=recipe.decoder)).eval()
    with torch.no_grad():
        clip = with_margins(torch.from_numpy(speech[:160000])[None])
        network.norm.fit(network.filterbank(clip)[0])
        log_probs = network(network.features(clip), recipe.streaming.chunking).log_probs[0]
        network.head.bias[0] += (log_probs[:, 1:].amax(1) - log_probs[:, 0]).quantile(0.84)
    tokens = ["<blk>", *(chr(0x4E00 + index) for index in range(TOKENS - 1))]
    manifest = describe(network, tokens, recipe.streaming.chunking, recipe.flush_ms, recipe.decoding, {})
    with staged(folder / "model") as stage:
        write_bundle(stage, network, manifest, [speech])
    export_sherpa(folder / "model", folder / "sherpa")


def ours(folder: Path, count: int, precision: str = "int8", scattered: bool = False) -> Step:
    """With `scattered`, an idle stream lies between each two live ones, so the engine must gather their state."""
    model = firstword.load(folder / "model", threads=1, precision=precision)
    streams = [model.stream() for _ in range(count * (1 + scattered))]
    return lambda blocks: model.accept_many(streams[:: 1 + scattered], blocks)


def peer(folder: Path, count: int) -> Step:
    recognizer = sherpa_onnx.OnlineRecognizer.from_wenet_ctc(
        tokens=str(folder / "sherpa" / "tokens.txt"),
        model=str(folder / "sherpa" / "model.int8.onnx"),
        chunk_size=1,
        num_left_chunks=64,
        num_threads=1,
    )
    streams = [recognizer.create_stream() for _ in range(count)]

    def step(blocks: list[np.ndarray]) -> list[str]:
        for stream, block in zip(streams, blocks, strict=True):
            stream.accept_waveform(16000, block)
        while ready := [stream for stream in streams if recognizer.is_ready(stream)]:
            recognizer.decode_streams(ready)
        return [recognizer.get_result(stream) for stream in streams]

    return step


def step_ms(contenders: dict[str, Step], speech: np.ndarray, count: int, steps: int) -> dict[str, float]:
    """The median over rounds of the mean step. They take turns, so that a change of pace hits all alike."""
    chunks = speech[: len(speech) // CHUNK_SAMPLES * CHUNK_SAMPLES].reshape(-1, CHUNK_SAMPLES)
    means: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(1 + ROUNDS):  # the first warms up
        times = range(turn * steps, (turn + 1) * steps)
        blocks = [[chunks[(now + 41 * stream) % len(chunks)] for stream in range(count)] for now in times]
        for name, step in contenders.items():
            start = time.perf_counter()
            for each in blocks:
                step(each)
            means[name].append(1000 * (time.perf_counter() - start) / steps)
    return {name: statistics.median(values[1:]) for name, values in means.items()}


def main(folder: Path) -> int:
    speech = load_audio(CORPUS / "test.opus")
    if not (folder / "sherpa").exists():
        build(folder, speech)
    print("| streams | runtime | step, ms | streams per core | to sherpa-onnx |\n|---|---|---|---|---|")
    missed = []
    for count, (steps, target) in CASES.items():
        contenders = {
            "sherpa-onnx, int8": peer(folder, count),
            "firstword, int8": ours(folder, count),
            "firstword, float32": ours(folder, count, "float32"),
        }
        if count > 1:
            contenders["firstword, int8, scattered"] = ours(folder, count, scattered=True)
        measured = step_ms(contenders, speech, count, steps)
        ratios = {name: measured["sherpa-onnx, int8"] / value for name, value in measured.items()}
        for name, value in measured.items():
            print(f"| {count} | {name} | {value:.2f} | {count * CHUNK_MS / value:.1f} | {ratios[name]:.2f} |")
        if ratios["firstword, int8"] < target:
            missed.append(f"missed: {target:g} times sherpa-onnx with {count} streams")
    print(*missed or ["both targets met"], sep="\n")
    return bool(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the models between runs")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(parser.parse_args().keep or Path(scratch)))
