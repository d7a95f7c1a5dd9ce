"""Time and peak memory of `transcribe` and `spot` on a minute and on ten hours, and the time of `--help`. For Linux.

    python benchmarks/long_file.py RECOGNISER [--hours 10]

It needs 115 MB of temporary space for each hour, and exits with 1 if a target is missed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from firstword.demo import CORPUS
from firstword.runtime.audio import load_audio

MOST_GROWTH, MOST_SLOWING, MOST_HELP_S = 0.05, 0.25, 0.3
# A child's ru_maxrss starts from its parent's, so the child reports its own peak.
MEASURED = """import atexit, sys, time
peak_kb = lambda: open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
atexit.register(lambda: print(time.process_time(), peak_kb(), file=sys.stderr))
from firstword.cli.main import main
main()"""


def run(*arguments: object) -> tuple[float, float]:
    """Seconds of CPU, and peak MB."""
    command = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    seconds, peak_kb = map(float, done.stderr.split()[-2:])
    return seconds, peak_kb * 1024 / 1e6


def main(recogniser: str, hours: int, scratch: Path) -> bool:
    minute, lengths, met = np.resize(load_audio(CORPUS / "test.opus"), 60 * 16000), (1, 6 * hours, 60 * hours), True
    for minutes in lengths:
        with soundfile.SoundFile(scratch / f"{minutes}.wav", "w", 16000, 1) as file:
            for _ in range(minutes):
                file.write(minute)
    for command, model in ("transcribe", recogniser), ("spot", "computer"):
        runs = [run(command, scratch / f"{minutes}.wav", "--model", model, "--json") for minutes in (1, *lengths)][1:]
        print(
            command,
            *(f"{minutes} min: {s:.1f} s, {mb:.0f} MB;" for minutes, (s, mb) in zip(lengths, runs, strict=True)),
        )
        (start_s, short_mb), (tenth_s, _), (whole_s, long_mb) = runs
        paces = (tenth_s - start_s) / (lengths[1] - 1), (whole_s - start_s) / (lengths[2] - 1)
        met &= long_mb <= (1 + MOST_GROWTH) * short_mb and paces[1] <= (1 + MOST_SLOWING) * paces[0]
    times = []
    for _ in range(9):
        start = time.perf_counter()
        run("--help")
        times.append(time.perf_counter() - start)
    print(f"--help: {np.median(times):.2f} s")
    return met and np.median(times) < MOST_HELP_S


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recogniser")
    parser.add_argument("--hours", type=int, default=10)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(**vars(parser.parse_args()), scratch=Path(folder)))
