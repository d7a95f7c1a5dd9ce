"""Time and memory for a corpus of WenetSpeech's size, and for a tenth of it. For Linux.

    python benchmarks/corpus_scale.py FOLDER [--utterances 15000000]

FOLDER gets the generated manifests and their indexes: 5 GB. The audio is one recording under many names, with 250
segments to a name. The model is a miniature, so nearly all that is measured beyond the imports is data.
It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile

SEGMENTS, MOST_START_S, MOST_GB, MOST_GROWTH = 250, 60, 4, 0.1
MINIATURE = """encoder.blocks=1 encoder.width=32 encoder.feed_forward=32 encoder.subsampling_channels=4 decoder.blocks=0
train.precision=float32 train.batch_seconds=30 data.valid_utterances=20 train.validations=1000000"""


def generate(folder: Path, count: int) -> Path:
    manifest, rng = folder / f"{count}.list", random.Random(0)
    if manifest.exists():
        return manifest
    if not (audio := folder / "audio.wav").exists():
        soundfile.write(audio, np.random.default_rng(0).normal(0, 0.05, 16000 * 4 * SEGMENTS), 16000)
    letters = "".join(chr(0x4E00 + rng.randrange(5000)) for _ in range(100_000))
    with manifest.open("w", encoding="utf-8") as file:
        for name in range(count // SEGMENTS):
            if not (link := folder / f"audio/{name // 1000}/Y{name:010d}.wav").exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(audio.resolve())
            wav = json.dumps(link.relative_to(folder).as_posix())
            for index in range(SEGMENTS):
                seconds, at = rng.uniform(1, 4), rng.randrange(99_000)
                span = f'"start": {4 * index}, "end": {4 * index + seconds:.2f}'
                text = letters[at : at + int(5 * seconds)]
                file.write(f'{{"key": "Y{name:010d}_S{index:05d}", "wav": {wav}, {span}, "txt": "{text}"}}\n')
    return manifest


def run(manifest: Path, steps: int) -> tuple[float, float, float]:
    """The seconds until the first step is done, those of them on a CPU, and the peak GB after `steps`."""
    settings = [part for setting in MINIATURE.split() for part in ("--set", setting)]
    out = manifest.with_name(f"run-{time.time_ns()}")
    command = [sys.executable, "-m", "firstword", "teacher", "asr", "--train", manifest, "--out", out, *settings]
    start, environment = time.perf_counter(), os.environ | {"HF_ASSETS_CACHE": str(manifest.parent / "cache")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            if "step 1/" in line:
                ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
                times = time.perf_counter() - start, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            if f"step {steps}/" in line:
                peak_kb = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
                process.kill()
                return *times, int(peak_kb) * 1024 / 1e9
    sys.exit(line)


def main(folder: Path, utterances: int) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    print("| utterances | first start, s of CPU | its peak, GB | next start, s | its peak over 50 steps, GB |")
    print("|---|---|---|---|---|")
    peaks = []
    for count in utterances // 10, utterances:
        manifest = generate(folder, count)
        manifest.touch()  # so that it is prepared afresh
        (_, preparing_s, preparing_gb), (start_s, _, training_gb) = run(manifest, 1), run(manifest, 50)
        print(f"| {count:,} | {preparing_s:.0f} | {preparing_gb:.2f} | {start_s:.0f} | {training_gb:.2f} |", flush=True)
        peaks.append(max(preparing_gb, training_gb))
    return start_s <= MOST_START_S and peaks[1] <= min(MOST_GB, (1 + MOST_GROWTH) * peaks[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--utterances", type=int, default=15_000_000)
    sys.exit(not main(**vars(parser.parse_args())))
