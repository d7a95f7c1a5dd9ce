"""Writes AN4 as three WeNet lists. Every seventh training speaker is held out for validation.

python benchmarks/prepare_an4.py AN4_FOLDER OUT_FOLDER
"""

import argparse
import json
import re
from pathlib import Path


def read_split(an4: Path, split: str) -> list[dict[str, str]]:
    files = {file.stem: file for file in an4.resolve().glob("wav/*/*/*")}
    lines = []
    for line in (an4 / "etc" / f"an4_{split}.transcription").read_text().splitlines():
        text, _, key = re.sub("</?s>", "", line).strip().removesuffix(")").rpartition("(")
        lines.append({"key": key, "wav": str(files[key]), "txt": text.strip(), "speaker": files[key].parent.name})
    return lines


def prepare(an4: Path, out: Path) -> None:
    train = read_split(an4, "train")
    held_out = sorted({line["speaker"] for line in train})[3::7]
    splits = {
        "train": [line for line in train if line["speaker"] not in held_out],
        "valid": [line for line in train if line["speaker"] in held_out],
        "test": read_split(an4, "test"),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, lines in splits.items():
        (out / f"{name}.list").write_text("".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("an4", type=Path)
    parser.add_argument("out", type=Path)
    prepare(**vars(parser.parse_args()))
