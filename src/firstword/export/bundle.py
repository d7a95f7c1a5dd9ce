"""Writes a trained network as a bundle."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from firstword.export.graphs import chunking_of, describe_states, second_pass_graph, step_graph
from firstword.export.lowering import lowered
from firstword.export.packed import packed_student
from firstword.export.parity import check_bundle, probe_audio
from firstword.export.quantise import input_ranges, quantise
from firstword.models import frontend
from firstword.models.attention import Chunking
from firstword.models.config import NetworkConfig
from firstword.models.network import Network
from firstword.runtime import bundle
from firstword.runtime.checksums import write_checksums
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.weights import load_network, save_network

_CALIBRATION_SAMPLES = 8 * SAMPLE_RATE


def describe(
    network: Network,
    tokens: list[str],
    chunking: Chunking,
    flush_ms: int,
    decoding: bundle.Decoding,
    made: dict[str, Any],
    licences: Sequence[str] = (),
) -> bundle.AsrManifest:
    return bundle.AsrManifest(
        parameters=sum(p.numel() for name, p in network.named_parameters() if not name.startswith("decoder.")),
        front_end=bundle.FrontEnd(
            features="kaldi-fbank-80", left_samples=frontend.LEFT_SAMPLES, right_samples=frontend.RIGHT_SAMPLES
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
        network=network.config.model_dump(),
        made=made,
        licences=list(licences),
        tokens=tokens,
    )


def write_bundle(folder: Path, network: Network, manifest: bundle.Manifest, speech: Sequence[Samples]) -> None:
    """Fill a new folder, and check it against `network`. Call it inside `staged`, so a failure leaves nothing.

    int8 is calibrated on `speech`, on noise and on silence.
    """
    folder.mkdir()
    portable = lowered(network)
    step = step_graph(portable, manifest)
    onnx.save(step, folder / bundle.ENCODERS["float32"])
    audio = [clip[:_CALIBRATION_SAMPLES] for clip in speech] + list(probe_audio(3, _CALIBRATION_SAMPLES))
    ranges = input_ranges(portable, chunking_of(manifest), [np.pad(clip, (0, SAMPLE_RATE)) for clip in audio])
    onnx.save(quantise(step, ranges), folder / bundle.ENCODERS["int8"])
    save_network(packed_student(network, chunking_of(manifest)), folder / bundle.PACKED)
    if portable.decoder is not None:
        onnx.save(second_pass_graph(portable.decoder, network.config.encoder.width), folder / bundle.DECODER)
    save_network(network, folder / bundle.WEIGHTS)
    write_manifest(folder, manifest)
    write_checksums(folder)
    check_bundle(folder, network.eval())


def write_rechunked(folder: Path, source: Path, chunk_ms: int, speech: Sequence[Samples]) -> None:
    """As `write_bundle`, with the weights of the bundle `source`, for another chunk."""
    own = bundle.read_manifest(source, bundle.AsrManifest)
    network = load_network(NetworkConfig.model_validate(own.network), source / bundle.WEIGHTS)
    timing = own.timing.model_copy(update={"chunk_ms": chunk_ms})
    made = {key: value for key, value in own.made.items() if key != "precisions"}
    write_bundle(folder, network, own.model_copy(update={"timing": timing, "made": made, "precision": "int8"}), speech)


def write_manifest(folder: Path, manifest: bundle.Manifest) -> None:
    (folder / bundle.MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
