"""The manifest of a converted model's bundle."""

from __future__ import annotations

from typing import Any

import torch

from firstword.asr.convert.families.parakeet import ParakeetTeacher
from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.export.graphs import describe_states
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.runtime import bundle


def describe(
    network: StreamingParakeet,
    teacher: ParakeetTeacher,
    recipe: ConvertRecipe,
    made: dict[str, Any],
) -> bundle.ConvertedManifest:
    """The manifest for a bundle of `network`."""
    config = network.config
    chunk, left, lookahead, revises = network.chunking
    with torch.device("meta"):
        plain = StreamingParakeet(config, network.chunking)  # what adapters left frozen is no parameter of `network`
    statistics = bundle.State(name=bundle.STATISTICS, layers=1, shape=[network.norm.state_size], ring=False)
    return bundle.ConvertedManifest(
        parameters=sum(parameter.numel() for parameter in plain.parameters()),
        front_end=bundle.FrontEnd(
            features=f"nemo-fbank-{config.mels}",
            left_samples=network.left_samples,
            right_samples=network.right_samples,
            start="zeros",
        ),
        timing=bundle.Timing(
            frame_ms=config.frame_ms,
            chunk_ms=chunk * config.frame_ms,
            left_context_ms=left * config.frame_ms,
            lookahead_frames=lookahead,
            flush_ms=recipe.flush_ms(config),
            revises=revises,
        ),
        states=[*describe_states(network.encoder, left), statistics],
        precision="int8",
        rescoring=False,
        decoding=recipe.decoding,
        network=config,
        adapter_rank=recipe.rank,
        teacher_fingerprint=teacher.fingerprint,
        made=made,
        licences=recipe.licences,
        tokens=teacher.tokenizer.tokens,
    )
