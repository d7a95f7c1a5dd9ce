"""The manifest of a new student's bundle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from firstword.asr.export.graphs import describe_states
from firstword.asr.models import frontend
from firstword.asr.models.attention import Chunking
from firstword.asr.models.network import Network
from firstword.runtime import bundle
from firstword.runtime.asr.text import is_special


def describe(
    network: Network,
    tokens: list[str],
    chunking: Chunking,
    flush_ms: int,
    decoding: bundle.Decoding,
    made: dict[str, Any],
    licences: Sequence[str] = (),
    teacher_fingerprint: str | None = None,
) -> bundle.StudentManifest:
    """The manifest for a bundle of `network`."""
    return bundle.StudentManifest(
        parameters=sum(p.numel() for name, p in network.named_parameters() if not name.startswith("decoder.")),
        front_end=bundle.FrontEnd(
            features="kaldi-fbank-80",
            left_samples=frontend.LEFT_SAMPLES,
            right_samples=frontend.RIGHT_SAMPLES,
            start="mirror",
        ),
        timing=bundle.Timing(
            frame_ms=frontend.FRAME_MS,
            chunk_ms=chunking.chunk_frames * frontend.FRAME_MS,
            left_context_ms=chunking.left_frames * frontend.FRAME_MS,
            flush_ms=flush_ms,
        ),
        states=describe_states(network.encoder, chunking.left_frames),
        precision="int8",
        rescoring=network.decoder is not None,
        decoding=decoding,
        network=network.config,
        teacher_fingerprint=teacher_fingerprint,
        made=made,
        licences=list(licences),
        tokens=_without_capitals_alone(tokens),
    )


def _without_capitals_alone(tokens: list[str]) -> list[str]:
    """A vocabulary that has only capitals, as wav2vec2's, in lower case."""
    is_upper = "".join(token for token in tokens if not is_special(token)).isupper()
    return [token.lower() if is_upper and not is_special(token) else token for token in tokens]
