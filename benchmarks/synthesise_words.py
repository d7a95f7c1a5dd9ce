"""Speaks the commonest short words of some transcripts in the demo's three voices, into a folder for each word.

They give the `commands` model other words to tell its own from. The commands are spoken too, or it would learn that a
synthetic voice never gives one. It runs in the environment that src/firstword/demo/corpus/synthesise.py describes:

    python benchmarks/synthesise_words.py LibriSpeech/train-clean-5 OUT
"""

import argparse
import random
import wave
from collections import Counter
from pathlib import Path

from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICES = {
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx": 2,
    "en/en_US/john/medium/en_US-john-medium.onnx": 2,
    "en/en_GB/cori/high/en_GB-cori-high.onnx": 1,
}
"""With how often each says a word."""
COMMANDS = ["yes", "no", "up", "down", "left", "right", "stop", "go"]
HOMOPHONES = ["know", "write"]
WORDS, MOST_LETTERS, COMMAND_REPEATS = 500, 5, 12


def main(corpus: Path, out: Path) -> None:
    counts = Counter(word for file in sorted(corpus.rglob("*.trans.txt")) for word in file.read_text().lower().split())
    short = [word for word, _ in counts.most_common() if word.isalpha() and 1 < len(word) <= MOST_LETTERS]
    words = [word for word in short if word not in COMMANDS + HOMOPHONES][:WORDS] + COMMANDS * COMMAND_REPEATS
    rng = random.Random(0)
    for name, times in VOICES.items():
        hf_hub_download("rhasspy/piper-voices", f"{name}.json")
        voice = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", name))
        for index, word in enumerate(words * times):
            (out / word).mkdir(parents=True, exist_ok=True)
            with wave.open(str(out / word / f"{Path(name).stem}-{index}.wav"), "wb") as file:
                settings = SynthesisConfig(length_scale=rng.uniform(0.9, 1.3))
                voice.synthesize_wav(word + rng.choice("..!?"), file, settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    main(**vars(parser.parse_args()))
