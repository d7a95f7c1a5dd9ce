"""Lay out the splits behind the figures of `parakeet` in docs/results.md, as folders of links.

    python benchmarks/prepare_conversion.py SPEECH OUT

SPEECH holds common_voice, noise and rooms, in their publishers' layouts.
"""

import argparse
from pathlib import Path

from prepare_keywords import link, prepare_noise

HELD_OUT = {"fr": 10, "de": 5, "es": 5}
"""The clips of each tested language that validate."""
TEST_BUILDINGS = {"Arroyo House", "Ranch House", "Tall Coffee Shop", "Missouri State University"}


def with_transcripts(clips: list[Path]) -> list[Path]:
    return [*clips, *(clip.with_suffix(".txt") for clip in clips)]


def prepare_voices(speech: Path, out: Path) -> None:
    for folder in sorted((speech / "common_voice/languages-train").iterdir()):
        clips, held = sorted(folder.glob("*.flac")), HELD_OUT.get(folder.name, 0)
        link(with_transcripts(clips[held:]), out / "languages-train" / folder.name)
        if held:
            link(with_transcripts(clips[:held]), out / "languages-dev" / folder.name)


def prepare_rooms(speech: Path, out: Path) -> None:
    """By building, so that no test room is heard in training."""
    for file in sorted((speech / "rooms").glob("*/**/*.*")):
        link([file], out / "rooms" / ("test" if file.parent.name in TEST_BUILDINGS else "train") / file.parent.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for prepare in prepare_noise, prepare_voices, prepare_rooms:
        prepare(arguments.speech, arguments.out)
