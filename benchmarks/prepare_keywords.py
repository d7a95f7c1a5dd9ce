"""Lays out the keyword data of docs/results.md as folders of links, with training, validation and test apart.

    python benchmarks/prepare_keywords.py SPEECH OUT

SPEECH holds speech_commands, speech_commands_test, wake_words, noise and an4, in their publishers' layouts.
"""

import argparse
import random
from collections.abc import Iterable
from pathlib import Path

from prepare_an4 import prepare as prepare_an4

COMMANDS = ["yes", "no", "up", "down", "left", "right", "stop", "go"]
TRAINED_OTHERS = ["bed", "cat", "happy"]
WAKE_TEST, WAKE_VALID, FEW = 100, 30, (100, 30, 10)


def link(files: Iterable[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.name).unlink(missing_ok=True)
        (folder / file.name).symlink_to(file.resolve())


def prepare_noise(speech: Path, out: Path) -> None:
    """By ESC-10's folds."""
    for split, folds in {"train": "12", "valid": "3", "test": "4"}.items():
        link((file for file in speech.glob("noise/*/*.wav") if file.name[0] in folds), out / "noise" / split)


def prepare_commands(speech: Path, out: Path) -> None:
    """The official splits. Words with only a handful of clips all validate: they stand for words never trained on."""
    corpus, official = speech / "speech_commands", speech / "speech_commands_test"
    valid, test = (set((corpus / f"{name}_list.txt").read_text().split()) for name in ("validation", "testing"))
    for folder in sorted(path for path in corpus.iterdir() if path.is_dir() and not path.name.startswith("_")):
        for file in sorted(folder.iterdir()):
            name, is_trained = f"{folder.name}/{file.name}", folder.name in COMMANDS + TRAINED_OTHERS
            split = "stream-test" if name in test else "train" if is_trained and name not in valid else "valid"
            link([file], out / "commands" / split / folder.name)
    link(corpus.glob("_background_noise_/*.wav"), out / "commands/train/_background_noise_")
    for folder in (path for path in official.iterdir() if path.is_dir()):
        link(folder.iterdir(), out / "commands/stream-test" / folder.name)
        if folder.name not in ("on", "off"):
            link(folder.iterdir(), out / "commands/test" / folder.name)


def prepare_wake_words(speech: Path, out: Path) -> None:
    """The clips have no speaker labels, so a seeded shuffle splits them. `others` must not wake the model."""
    for folder in sorted(speech.glob("wake_words/*/")):
        files = sorted(folder.iterdir())
        random.Random(0).shuffle(files)
        rest = files[WAKE_TEST + WAKE_VALID :]
        splits = {"test": files[:WAKE_TEST], "valid": files[WAKE_TEST : WAKE_TEST + WAKE_VALID], "train": rest}
        for split, chosen in (splits | {f"train-{count}": rest[:count] for count in FEW}).items():
            link(chosen, out / folder.name / split / folder.name)
        for other in (path for path in speech.glob("wake_words/*/") if path != folder):
            link(other.iterdir(), out / folder.name / "others" / other.name)
        for word in COMMANDS:
            link((speech / "speech_commands_test" / word).iterdir(), out / folder.name / "others" / word)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for prepare in prepare_noise, prepare_commands, prepare_wake_words:
        prepare(arguments.speech, arguments.out)
    prepare_an4(arguments.speech / "an4", arguments.out / "an4")
