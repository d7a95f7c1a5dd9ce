"""What several test files need."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from typer.testing import CliRunner

from firstword import Final
from firstword.asr.export.bundle import write_bundle
from firstword.asr.export.lowering import lowered
from firstword.asr.export.packed import packed_tensors
from firstword.asr.models.attention import Chunking
from firstword.asr.models.frontend import with_margins
from firstword.asr.models.network import Network
from firstword.asr.student.manifest import describe
from firstword.cli.main import app
from firstword.data.corpus import read_corpus
from firstword.demo import TRAIN
from firstword.demo.keywords import cut_words
from firstword.kws.models.causal_cnn import make_student
from firstword.kws.recipe import load_kws_recipe
from firstword.runtime.bundle import PACKED, Decoding, write_manifest
from firstword.runtime.networks import DecoderConfig, EncoderConfig, NetworkConfig
from firstword.runtime.packed import write_packed

ROOT = Path(__file__).parents[1]
FIRSTWORD = str(Path(sys.executable).with_name("firstword"))

MINIATURE = [
    *("encoder.blocks=1", "encoder.width=32", "encoder.feed_forward=32", "encoder.subsampling_channels=4"),
    *("decoder.feed_forward=32", "train.batch_seconds=8", "train.validations=2", "train.precision=float32"),
]
"""Settings for runs that test the machinery, not accuracy."""


KWS_MINIATURE = [
    *("teacher.model=null", "teacher.batch_seconds=6", "train.batch_seconds=8", "train.validations=2"),
    *("train.precision=float32", "data.mining_rounds=2", "student.blocks=2", "student.width=16"),
]


def as_options(settings):
    return [part for setting in settings for part in ("--set", setting)]


def run_firstword(*arguments, **options):
    return subprocess.run([FIRSTWORD, *map(str, arguments)], capture_output=True, check=False, **options)


def invoke(*arguments):
    """The command in this process, where it must succeed."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done


def random_network(classes=12, decoder_blocks=1, **changes):
    torch.manual_seed(0)
    sizes = {"blocks": 2, "width": 32, "heads": 2, "feed_forward": 48, "subsampling_channels": 4, "kernel": 5}
    decoder = DecoderConfig(blocks=decoder_blocks, feed_forward=32)
    network = Network(NetworkConfig(classes=classes, encoder=EncoderConfig(**sizes | changes), decoder=decoder))
    for parameter in network.parameters():  # biases start at zero, which would hide a mistake in their use
        parameter.data += 0.05 * torch.randn_like(parameter)
    network.norm.mean.fill_(15)
    network.norm.scale.fill_(0.25)
    return network.eval()


def write_random_bundle(folder):
    network = random_network(decoder_blocks=0)
    network.head.bias.data -= torch.from_numpy(masked_pass(network, noise(32000), Chunking(4, 8)).mean(0))
    network.head.bias.data -= network.head.bias.data.mean()  # no token leads, so the best one keeps changing
    tokens = ["<blk>", "<unk>", "▁", *"abcdef", *"你好吗"]
    write_bundle(folder, network, describe(network, tokens, Chunking(4, 8), 160, Decoding(), {}))
    return network


def write_packed_student(folder, chunking, weight_bits=8, **sizes):
    """A bundle with no graphs, which only the compiled engine can run."""
    network = random_network(classes=131, decoder_blocks=0, **sizes)
    tokens = ["<blk>", *(chr(0x4E00 + index) for index in range(130))]
    folder.mkdir(exist_ok=True)
    write_manifest(folder, describe(network, tokens, chunking, 0, Decoding(), {}))
    tensors = packed_tensors(lowered(network, chunking, weight_bits))
    write_packed(folder / PACKED, {name: tensor.numpy() for name, tensor in tensors.items()}, weight_bits)
    return network


def relative_error(got, expected):
    """The worst frame's."""
    centred = expected - expected.mean(1, keepdims=True)
    return (np.linalg.norm(got - expected, axis=1) / np.linalg.norm(centred, axis=1)).max()


def random_student(kind, past_ms=1200):
    torch.manual_seed(0)
    student = make_student(load_kws_recipe("plain" if kind == "plain" else "spotter").student, 4, past_ms)
    student.head.weight.data *= 4
    return student.eval()


@torch.no_grad()
def masked_pass(network, samples, chunking=None):
    return network(network.features(with_margins(torch.tensor(samples)[None])), chunking).log_probs[0].numpy()


def noise(samples, seed=0, level=0.1):
    return (np.random.default_rng(seed).standard_normal(samples) * level).astype(np.float32)


def play(model, samples, block=None, sample_rate=16000, **options):
    """Every event of one stream."""
    stream, block = model.stream(**options), block or max(len(samples), 1)
    starts = range(0, len(samples), block)
    return [e for start in starts for e in stream.accept(samples[start : start + block], sample_rate)] + stream.finish()


def hear_frame(transcript, log_probs, now_s, encoded=None):
    """Take a transcript and its CTC search past one frame, as a stream does."""
    likeliest = int(log_probs.argmax())
    transcript._search.advance(transcript.frames, log_probs, likeliest)
    transcript.advance(transcript.is_speech(likeliest), now_s, encoded)
    return transcript.events()


def finals(events):
    return [event for event in events if isinstance(event, Final)]


def words_of(events):
    return [word for final in finals(events) for word in final.words]


def text_of(events):
    return " ".join(word.text for word in words_of(events))


def write_folder(folder, count=12, transcripts=True):
    """The first demo sentences as a folder of WAV files."""
    folder.mkdir(parents=True, exist_ok=True)
    for utterance in read_corpus(TRAIN, "train")[:count]:
        soundfile.write(folder / f"{utterance.id}.wav", utterance.load().samples, 16000)
        if transcripts:
            (folder / f"{utterance.id}.txt").write_text(utterance.text)
    return folder


def write_word_folders(folder, each=8):
    """A folder of clips for each of the demo's keywords and other words."""
    for word, clips in itertools.groupby(sorted(cut_words(read_corpus(TRAIN, "train")), key=_text), _text):
        (folder / word).mkdir(parents=True)
        for index, clip in enumerate(list(clips)[:each]):
            soundfile.write(folder / word / f"{index}.wav", np.pad(clip.load().samples, (8000, 4000)), 16000)
    return folder


def _text(utterance):
    return utterance.text


def write_list(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def state_bytes(model):
    """Of the arrays in which the model's engine keeps its streams' state."""
    if model.engine.name == "onnx":
        return sum(pool.nbytes for pool in model.engine._pools)
    memories = list(model.engine._memories.values())
    return sum(array.nbytes for memory in memories for array in getattr(memory, "arrays", [memory]))
