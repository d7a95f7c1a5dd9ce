"""How fast a file is transcribed, beside ONNX Runtime on the same weights and beside faster-whisper.

    pip install '.[train,peers]'
    python benchmarks/file_speed.py MODEL TEACHER CORPUS FOLDER [--minutes 5]

The file is the corpus's utterances, joined. ONNX Runtime runs a plain export of the teacher with dynamic int8, as
onnx-asr and sherpa-onnx do; only its encoder is timed, on clips of 20 s. FOLDER keeps the peers' models, 1 GB.
Run it on an idle machine. It exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from cpu import describe_cpu
from onnxruntime.quantization import quantize_dynamic

import firstword
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.evaluation.scoring import standardised, word_errors
from firstword.data.corpus import read_corpus
from firstword.export.tracing import trace

LEAST_AHEAD, LEAST_GAIN, CLIP_FRAMES, ROUNDS = 2.0, 1.7, 2000, 3


class Encoder(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.network(features).frames


def prepare(teacher: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from onnxscript import ir

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "whisper").exists():
        converter = TransformersConverter("openai/whisper-small", copy_files=["tokenizer.json"])
        converter.convert(str(folder / "whisper"), quantization="int8")
    if not (folder / "plain.onnx").exists():
        network = open_checkpoint(teacher).network
        with tempfile.TemporaryDirectory() as scratch:
            graph = trace(Encoder(network), (torch.zeros(1, CLIP_FRAMES, network.config.mels),), ["features"], ["out"])
            ir.save(graph, whole := Path(scratch, "float32.onnx"), external_data="float32.data")
            del graph, network
            quantize_dynamic(whole, folder / "plain.onnx", op_types_to_quantize=["MatMul", "Gemm"])


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main(model: str, teacher: str, corpus: Path, folder: Path, minutes: float) -> bool:
    from faster_whisper import WhisperModel

    prepare(teacher, folder)
    texts, clips = [], []
    for utterance in read_corpus(corpus, "dev")[::13]:
        if sum(map(len, clips)) < minutes * 60 * 16000:
            texts.append(utterance.text)
            clips.append(utterance.samples())
    audio = np.concatenate(clips)
    seconds = len(audio) / 16000

    def row(name: str, speed: float, heard: list | None = None) -> None:
        text = " ".join(part.text for part in heard or [])
        errors = word_errors(standardised([" ".join(texts)], "en"), standardised([text], "en"))
        print(
            f"| {name} | {speed:.1f} | {f'{errors.rate:.1%} of {errors.lengths.sum()}' if heard else ''} |", flush=True
        )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    plain = onnxruntime.InferenceSession(folder / "plain.onnx", options)
    feed = {"features": np.random.default_rng(0).normal(size=plain.get_inputs()[0].shape).astype(np.float32)}
    one, two = (firstword.load(model, threads=threads) for threads in (1, 2))
    for each in one, two:
        each.transcribe(audio[:48000])
    print(describe_cpu(), "\n| runtime | times real time | WER |\n|---|---|---|")
    peer_s = [timed(lambda: plain.run(None, feed))[0] for _ in range(ROUNDS)]
    one_s, heard = timed(lambda: one.transcribe(audio))
    peer_s += [timed(lambda: plain.run(None, feed))[0] for _ in range(ROUNDS)]
    two_s, _ = timed(lambda: two.transcribe(audio))
    peer = CLIP_FRAMES / 100 / float(np.median(peer_s))
    row("firstword, one thread", seconds / one_s, heard)
    row("firstword, two threads", seconds / two_s)
    row("ONNX Runtime, dynamic int8, encoder alone", peer)
    whisper = WhisperModel(str(folder / "whisper"), device="cpu", compute_type="int8", cpu_threads=1)
    whisper_s, heard = timed(lambda: list(whisper.transcribe(audio, language="en", beam_size=1)[0]))
    row("faster-whisper small, int8, greedy", seconds / whisper_s, heard)
    print(f"{seconds / one_s / peer:.2f} times ONNX Runtime's speed, and {one_s / two_s:.2f} times that on two threads")
    return seconds / one_s >= LEAST_AHEAD * peer and one_s >= LEAST_GAIN * two_s


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("teacher")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    sys.exit(not main(**vars(parser.parse_args())))
