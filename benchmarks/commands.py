"""The wall time of each command that runs a model, on a short and a long input, start-up included.

    python benchmarks/commands.py RECOGNISER [--minutes 10] [--first-use]

Each way to transcribe is shown as a ratio to the plain one. With --first-use, the kernels are also compiled afresh.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from cpu import describe_cpu

from firstword.data.corpus import read_corpus
from firstword.demo import TEST
from firstword.loading import bundle_folder
from firstword.runtime.bundle import read_manifest

SHORT_S = 5


def wall_s(*arguments: object, **settings: str) -> float:
    command, start = [sys.executable, "-m", "firstword", *map(str, arguments)], time.perf_counter()
    subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
    return time.perf_counter() - start


def write_input(folder: Path, seconds: float) -> tuple[Path, Path]:
    """The demo's test sentences as one MP3 file at 44.1 kHz, and as a corpus."""
    (corpus := folder / "corpus").mkdir(parents=True)
    clips: list[np.ndarray] = []
    for index, utterance in enumerate(itertools.cycle(read_corpus(TEST, "test"))):
        if sum(map(len, clips)) >= 16000 * seconds:
            break
        clips.append(utterance.samples())
        soundfile.write(corpus / f"{index}.flac", clips[-1], 16000)
        (corpus / f"{index}.txt").write_text(utterance.text)
    whole = np.concatenate(clips)
    times = np.arange(len(whole) * 441 // 160) * 160 / 441
    soundfile.write(folder / "talk.mp3", np.interp(times, np.arange(len(whole)), whole), 44100)
    return folder / "talk.mp3", corpus


def main(recogniser: str, minutes: float, first_use: bool, scratch: Path) -> None:
    manifest = read_manifest(bundle_folder(recogniser))
    inputs = [write_input(scratch / str(seconds), seconds) for seconds in (SHORT_S, 60 * minutes)]
    words = sorted({word for utterance in read_corpus(TEST, "test") for word in utterance.text.split()})
    (scratch / "hotwords.txt").write_text("\n".join(map(" ".join, itertools.product(words[:40], words[-25:]))))
    ways = {
        "": [],
        "--beam 10": ["--beam", 10],
        "with 1,000 hotwords": ["--hotword-file", scratch / "hotwords.txt"],
        "--format srt": ["--format", "srt"],
        "--threads 2": ["--threads", 2],
        **({"--rescore": ["--rescore"]} if manifest.rescoring else {}),
    }
    print(f"{describe_cpu()}\n| seconds | {SHORT_S} s of audio | {minutes:g} minutes | |\n|---|---|---|---|")
    calls = {"transcribe": ["transcribe", "-m", recogniser], "spot": ["spot", "-m", "computer"]}
    for name, call in calls.items():
        if first_use:
            print(f"| {name}, compiling | {wall_s(*call, inputs[0][0], NUMBA_CACHE_DIR=str(scratch)):.1f} | | |")
        wall_s(*call, inputs[0][0])  # so that the usual cache has the kernels
    plain_s = None
    for name, options in ways.items():
        short_s, long_s = (wall_s(*calls["transcribe"], file, *options) for file, _ in inputs)
        plain_s = plain_s or long_s
        print(f"| transcribe {name} | {short_s:.1f} | {long_s:.1f} | {long_s / plain_s:.2f} |", flush=True)
    print("| spot | {:.1f} | {:.1f} | |".format(*(wall_s(*calls["spot"], file) for file, _ in inputs)))
    print("| evaluate | {:.1f} | {:.1f} | |".format(*(wall_s("evaluate", recogniser, corpus) for _, corpus in inputs)))
    if manifest.kind == "student":
        print(f"| export | {wall_s('export', recogniser, '--to', 'sherpa-onnx', '--out', scratch / 'out'):.1f} | | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recogniser")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first-use", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
