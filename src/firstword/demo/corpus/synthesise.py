"""Makes the demo corpus beside this file: home commands, spoken by three public-domain Piper voices.

It runs once, in an environment of its own; firstword does not depend on Piper:

    pip install piper-tts==1.8.0 onnx av huggingface_hub
    python synthesise.py

The sentences are seeded. Piper's sampling is not, so each run sounds a little different.
"""

import itertools
import json
import random
from pathlib import Path
from typing import Any

import av
import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
SIZES = {"test": 60, "train": 540}
RATE, BIT_RATE = 22050, 14000

ROOMS = ["kitchen", "bedroom", "office", "garden", "hall"]
NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
DEVICES = ["light", "fan", "heater", "radio"]
DOORS = ["door", "window", "blinds"]
PATTERNS = [
    [["turn", "switch"], ["on the", "off the"], ROOMS, DEVICES, ["", "please", "now"]],
    [["open the", "close the"], DOORS, ["in the"], ROOMS, ["", "please", "now"]],
    [["set the"], ["", *ROOMS], DEVICES, ["to"], NUMBERS],
    [["call", "play"], NUMBERS, NUMBERS, NUMBERS],
    [["wake me", "call me", "stop"], ["in"], NUMBERS, ["minutes", "hours"], ["", "please"]],
]


def sentences(rng: random.Random) -> list[str]:
    """Distinct sentences, taking the patterns in turn."""
    pools = [[" ".join(filter(None, parts)) for parts in itertools.product(*pattern)] for pattern in PATTERNS]
    for pool in pools:
        rng.shuffle(pool)
    return [text for turn in itertools.zip_longest(*pools) for text in turn if text]


def load_voice(name: str) -> Any:
    """A voice that also gives the duration it chose for each phoneme."""
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    path = hf_hub_download("rhasspy/piper-voices", name)
    graph = onnx.load(path)
    durations = next(node.output[0] for node in graph.graph.node if node.op_type == "Ceil")
    graph.graph.output.append(onnx.ValueInfoProto(name=durations))
    voice = PiperVoice.load(path)
    voice.session = onnxruntime.InferenceSession(graph.SerializeToString())
    return voice


def speak(voice: Any, text: str, rng: random.Random) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """Synthesise `text`. Return the samples, and each word's start and end."""
    phonemes = voice.phonemize(text)[0]
    if phonemes.count(" ") != text.count(" "):  # eSpeak runs "in the" together
        phonemes = list(" ".join("".join(voice.phonemize(word)[0]) for word in text.split()))
    settings = SynthesisConfig(length_scale=rng.uniform(0.9, 1.15))
    ids = voice.phonemes_to_ids([*phonemes, "."])
    samples, lengths = voice.phoneme_ids_to_audio(ids, settings, include_alignments=True)
    # The ids are a start mark and then the phonemes, each followed by a pad.
    starts = np.cumsum(lengths)[1::2] / RATE
    gaps = [-1, *(index for index, phoneme in enumerate(phonemes) if phoneme == " "), len(phonemes)]
    spans = [(starts[before + 1], starts[after]) for before, after in itertools.pairwise(gaps)]
    return samples * (rng.uniform(0.3, 0.8) / np.abs(samples).max()), spans


def write_opus(path: Path, samples: np.ndarray) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libopus", rate=16000, layout="mono", options={"application": "voip"})
        stream.bit_rate = BIT_RATE
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], format="flt", layout="mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])


def main() -> None:
    here = Path(__file__).parent
    rng = random.Random(0)
    voices = {name: load_voice(path) for name, path in VOICES.items()}
    texts = iter(sentences(rng))
    alignments = []
    for split, size in SIZES.items():
        audio = []
        lines = []
        position = 0
        for index, (speaker, voice) in zip(range(size), itertools.cycle(voices.items())):
            key = f"{split}-{index:03d}"
            text = next(texts)
            samples, spans = speak(voice, text, rng)
            start, end = round(position / RATE, 3), round((position + len(samples)) / RATE, 3)
            line = {"key": key, "wav": f"{split}.opus", "start": start, "end": end, "txt": text, "speaker": speaker}
            lines.append(json.dumps(line) + "\n")
            for word, (begin, finish) in zip(text.split(), spans, strict=True):
                alignments.append(f"{key} 1 {begin:.2f} {finish - begin:.2f} {word}\n")
            audio += [samples, np.zeros(RATE // 20)]
            position += len(samples) + RATE // 20
        write_opus(here / f"{split}.opus", np.concatenate(audio))
        (here / f"{split}.list").write_text("".join(lines))
    (here / "words.ctm").write_text("".join(alignments))


if __name__ == "__main__":
    main()
