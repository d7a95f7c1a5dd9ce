"""Starts a student from a WeNet model. What a student cannot have gets its nearest form, and training does the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from firstword.asr.models.attention import Chunking, sinusoids
from firstword.asr.models.frontend import HIGH_HZ, LOW_HZ, MELS
from firstword.asr.models.network import Network
from firstword.asr.models.wenet import NYQUIST_HZ
from firstword.asr.student.recipe import StudentRecipe
from firstword.asr.teachers.wenet import WenetTeacher
from firstword.asr.teachers.wenet_weights import State, decoder_blocks, decoder_state
from firstword.progress import note

_FORWARD, _BACKWARD = ("decoder.left_decoder.", "decoder."), ("decoder.right_decoder.",)


def with_sizes_of(source: WenetTeacher, recipe: StudentRecipe) -> StudentRecipe:
    """The recipe with the sizes of a WeNet model. A centred convolution keeps its past and its centre."""
    theirs = source.network.config
    decoder = recipe.decoder
    changes = {"convolution": "causal", "kernel": theirs.history + 1, "dropout": recipe.encoder.dropout}
    if decoder.blocks and (prefix := _find_decoder(source, _FORWARD)):
        hidden = len(source.weights[f"{prefix}decoders.0.feed_forward.w_1.weight"])
        decoder = decoder.model_copy(update={"blocks": decoder_blocks(source.weights, prefix), "feed_forward": hidden})
    note(f"the student has the sizes of --init, not the recipe's: {theirs.blocks} blocks of width {theirs.width}")
    return recipe.model_copy(update={"encoder": theirs.model_copy(update=changes), "decoder": decoder})


@torch.no_grad()
def start_from(source: WenetTeacher, tokens: Sequence[str], chunking: Chunking, student: Network) -> None:
    """Load a WeNet model's weights into `student`.

    With other tokens than the source's, the head and the decoder stay as they are.
    """
    state = {key: value.cpu() for key, value in source.network.state_dict().items()}
    state["norm.mean"], state["norm.scale"] = _in_our_bands(state.pop("mean")), _in_our_bands(state.pop("scale"))
    _fold_last_norm(state, f"encoder.blocks.{student.config.encoder.blocks - 1}.norm.")
    for key, value in state.items():
        if key.endswith("depthwise.weight"):
            state[key] = value[:, : student.config.encoder.kernel]
        elif key.endswith("positions.project.weight"):
            state[key] = by_distance(value, chunking.left_frames)
    if student.decoder is not None and (forward := _find_decoder(source, _FORWARD)):
        source_tokens = source.tokenizer.tokens
        edge = source_tokens.index("<sos/eos>") if "<sos/eos>" in source_tokens else len(source_tokens) - 1
        for name, prefix in ("left_to_right", forward), ("right_to_left", _find_decoder(source, _BACKWARD) or forward):
            state |= {f"decoder.{name}.{k}": v for k, v in decoder_state(source.weights, prefix, edge).items()}
    if list(tokens) != source.tokenizer.tokens:
        note("the teacher has other tokens than --init, so only the encoder is taken from that")
        state = {key: value for key, value in state.items() if not key.startswith(("head.", "decoder."))}
    student.load_state_dict(state, strict=False)


def by_distance(project: Tensor, frame: int) -> Tensor:
    """A projection of a key's place, as one of its distance. The two agree exactly for a query at `frame`."""
    sine, cosine = sinusoids(torch.tensor([frame]), project.shape[1]).view(-1, 2).T
    of_sine, of_cosine = project[:, 0::2], project[:, 1::2]
    return torch.stack([of_cosine * sine - of_sine * cosine, of_sine * sine + of_cosine * cosine], 2).flatten(1)


def _fold_last_norm(state: State, last: str) -> None:
    """WeNet ends in two layer norms. The second's mean and variance hardly vary, so they are taken as fixed."""
    weight = state[f"{last}weight"]
    bias = state[f"{last}bias"]
    outer = state.pop("norm.weight")
    gain = outer / (weight.square().mean() + bias.var(correction=0)).sqrt()
    state[f"{last}weight"] = weight * gain
    state[f"{last}bias"] = (bias - bias.mean()) * gain + state.pop("norm.bias")


def _in_our_bands(values: Tensor) -> Tensor:
    """WeNet's bands reach to 8,000 Hz, and ours to 7,600."""
    low, ours, theirs = (math.log1p(hertz / 700) for hertz in (LOW_HZ, HIGH_HZ, NYQUIST_HZ))
    centres = np.arange(1, MELS + 1)
    return torch.from_numpy(np.interp(centres * (ours - low) / (theirs - low), centres, values.numpy()))


def _find_decoder(source: WenetTeacher, prefixes: Sequence[str]) -> str | None:
    return next((prefix for prefix in prefixes if decoder_blocks(source.weights, prefix)), None)
