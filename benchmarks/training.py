"""Training's pace at `u2pp` size with 4,233 tokens: audio per hour, waiting for data, and the distillation loss's cost.

    python benchmarks/training.py CORPUS [--batch-seconds 40] [--steps 10] [--workers 0]

It takes a GPU if there is one; give that 576 s and 8 workers. The teacher is random, and its cache is filled first.
Run it on an idle machine. It exits with 1 if a target is missed.
"""

import argparse
import itertools
import random
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from firstword.asr.models.frontend import FRAME_MS, frame_count
from firstword.asr.models.network import Network
from firstword.asr.recipe_files import load_recipe
from firstword.asr.selection import usable
from firstword.asr.student.batches import Batch
from firstword.asr.student.objective import Objective
from firstword.asr.student.task import RecognitionTask
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.tokens import CharacterTokenizer
from firstword.data.corpus import read_corpus
from firstword.data.index import Entry
from firstword.data.left_out import LeftOut
from firstword.runtime.networks import NetworkConfig
from firstword.training.loop import Trainer
from firstword.training.precision import use_bfloat16

TOKENS = ["<blk>", "<unk>", *(chr(0x4E00 + index) for index in range(4231))]
MOST_WAITING, MOST_ADDED = 0.1, 0.1


class RandomTeacher:
    name, fingerprint, frame_samples, tokenizer = "random", "random", 640, CharacterTokenizer(TOKENS)

    def log_probs(self, samples):
        logits = torch.randn(frame_count(len(samples)), len(TOKENS))
        logits[torch.arange(len(logits)) % 8 > 0, 0] = 12
        return logits.log_softmax(1)


def as_mandarin(entry: Entry) -> Entry:
    """With AISHELL-1's three characters a second."""
    text = "".join(random.choices(TOKENS[2:], k=round(3 * entry.seconds)))
    return entry._replace(utterance=replace(entry.utterance, text=text))


def pass_seconds(objective: torch.nn.Module, batch: Batch) -> float:
    device, start = next(objective.parameters()).device.type, time.perf_counter()
    objective.zero_grad()
    with torch.autocast(device, torch.bfloat16, enabled=use_bfloat16("auto", device)):
        loss = objective(batch)["loss"]
    loss.backward()
    next(objective.parameters()).grad.sum().item()  # waits for a GPU
    return time.perf_counter() - start


def gigaflops_a_second(name: str, batch: Batch) -> float:
    """Of a forward and backward pass, for each second of audio."""
    recipe = load_recipe(name)
    network = Network(NetworkConfig(classes=len(TOKENS), encoder=recipe.encoder, decoder=recipe.decoder))
    with FlopCounterMode(display=False) as counter:
        Objective(network, recipe, TOKENS, streaming=True)(batch)["loss"].backward()
    return counter.get_total_flops() / 1e9 / (batch.size * FRAME_MS / 1000)


def main(corpus: Path, batch_seconds: float, steps: int, workers: int, scratch: Path) -> bool:
    random.seed(0)
    settings = [f"train.batch_seconds={batch_seconds}", f"data.workers={workers}", "train.validations=1"]
    recipe = load_recipe("aishell1", settings, steps)
    short = recipe.data.model_copy(update={"max_seconds": 8})
    entries = list(map(as_mandarin, usable(read_corpus(corpus, "train"), LeftOut("listed", 0), short, True)))
    teacher = TeacherOutputs(RandomTeacher(), scratch / "cache")
    task = RecognitionTask(
        recipe, entries, {entries[0].utterance: entries[0].seconds}, CharacterTokenizer(TOKENS), teacher
    )
    batches = [parts[0] for _, _, parts in itertools.islice(task.batches(0, 0), steps)]

    points = Trainer("student", task, recipe.train, recipe.seed, scratch).run().curves[2:]  # the first two warm up
    step_s, waiting_s = (statistics.fmean(point[key] for point in points) for key in ("step_s", "waiting_for_data_s"))
    audio_s = statistics.fmean(batch.size * FRAME_MS / 1000 for batch in batches[2:])
    objective = task.objective.to("cuda" if torch.cuda.is_available() else "cpu").train()
    added_s = statistics.median(
        min(times[0::2]) - min(times[1::2])
        for batch in batches[:3]
        for times in [[pass_seconds(objective, each) for each in [batch, batch._replace(targets=None)] * 3]]
    )
    waiting, added = waiting_s / step_s, added_s / (step_s - added_s)
    print(f"{audio_s / step_s:.1f} hours of audio an hour: {step_s:.2f} s for a step of {audio_s:.0f} s")
    print(f"Waiting for data: {waiting:.1%} of the time. The distillation loss adds {added:.1%} to a step")
    if not workers:
        print(f"One loading process would supply {audio_s / waiting_s:.0f} hours of audio an hour")
    for name in "aishell1", "wenetspeech":
        print(f"{name}: {gigaflops_a_second(name, batches[0]):.1f} GFLOP for each second of audio")
    return waiting <= MOST_WAITING and added <= MOST_ADDED


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--batch-seconds", type=float, default=40)
    parser.add_argument("--steps", type=int, default=10, choices=range(4, 101), metavar="4..100")
    parser.add_argument("--workers", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(**vars(parser.parse_args()), scratch=Path(folder)))
