"""The manifest of a converted model's bundle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from firstword.export.graphs import describe_states
from firstword.models.parakeet import Streaming
from firstword.runtime import bundle


def describe(
    network: Streaming,
    tokens: list[str],
    flush_ms: int,
    decoding: bundle.Decoding,
    made: dict[str, Any],
    licences: Sequence[str] = (),
) -> bundle.AsrManifest:
    config, (chunk, left, _) = network.config, network.chunking
    with torch.device("meta"):
        plain = Streaming(config, network.chunking)  # what adapters left frozen is no parameter of `network`
    statistics = bundle.State(name=bundle.STATISTICS, layers=1, shape=[2 + config.mels], ring=False)
    return bundle.AsrManifest(
        parameters=sum(parameter.numel() for parameter in plain.parameters()),
        front_end=bundle.FrontEnd(
            features=f"nemo-fbank-{config.mels}",
            left_samples=network.left_samples,
            right_samples=network.right_samples,
        ),
        timing=bundle.Timing(
            frame_ms=config.frame_ms,
            chunk_ms=chunk * config.frame_ms,
            left_context_ms=left * config.frame_ms,
            flush_ms=flush_ms,
        ),
        states=[*describe_states(network.encoder, left), statistics],
        precision="int8",
        rescoring=False,
        decoding=decoding,
        network=config.model_dump(),
        made=made,
        licences=list(licences),
        tokens=tokens,
    )
