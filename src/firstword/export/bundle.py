"""Writes a trained recogniser, new or converted, as a bundle."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onnxscript import ir

from firstword.export.graphs import chunking_of, describe_states, front_graph, second_pass_graph, step_graph
from firstword.export.lowering import Recogniser, lowered
from firstword.export.packed import packed_tensors
from firstword.export.parity import check_bundle
from firstword.export.rounding import default_weight_bits
from firstword.export.tracing import save_sharing
from firstword.models import frontend
from firstword.models.attention import Chunking
from firstword.models.config import NetworkConfig
from firstword.models.network import Network
from firstword.runtime import bundle
from firstword.runtime.checksums import write_checksums
from firstword.runtime.packed import WeightBits, write_packed
from firstword.weights import load_network, save_network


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


def write_bundle(
    folder: Path,
    network: Recogniser,
    manifest: bundle.AsrManifest,
    weight_bits: WeightBits | None = None,
    float32: bool = True,
) -> None:
    """Fill a folder, and check it against `network`. Call it inside `staged`, so a failure leaves nothing."""
    folder.mkdir(exist_ok=True)
    write_manifest(folder, manifest)
    _write_int8(folder, network, manifest, weight_bits or default_weight_bits(manifest.parameters))
    if float32:
        name = bundle.ENCODERS["float32"]
        beside = f"{name}.data" if manifest.is_converted else None  # its weights may pass ONNX's 2 GB
        ir.save(step_graph(lowered(network, chunking_of(manifest)), manifest), folder / name, external_data=beside)
    if isinstance(network, Network):
        save_network(network, folder / bundle.WEIGHTS)
        if network.decoder is not None:
            ir.save(second_pass_graph(network.decoder, network.config.encoder.width), folder / bundle.DECODER)
    write_checksums(folder)
    check_bundle(folder, network.eval())


def _write_int8(folder: Path, network: Recogniser, manifest: bundle.AsrManifest, weight_bits: WeightBits) -> None:
    """One set of whole numbers, for the graph and the compiled engine alike."""
    step, packed = lowered(network, chunking_of(manifest), weight_bits), folder / bundle.PACKED
    write_packed(packed, {name: tensor.numpy() for name, tensor in packed_tensors(step).items()}, weight_bits)
    save_sharing(step_graph(step, manifest), folder / bundle.ENCODERS["int8"], packed)
    if not isinstance(step, Network):
        ir.save(front_graph(step, manifest), folder / bundle.FRONT)


def write_rechunked(folder: Path, source: Path, chunk_ms: int, weight_bits: WeightBits | None) -> None:
    """As `write_bundle`, with the weights of the bundle `source`, for another chunk."""
    own = bundle.read_manifest(source, bundle.AsrManifest)
    network = load_network(NetworkConfig.model_validate(own.network), source / bundle.WEIGHTS)
    timing = own.timing.model_copy(update={"chunk_ms": chunk_ms})
    made = {key: value for key, value in own.made.items() if key != "precisions"}
    manifest = own.model_copy(update={"timing": timing, "made": made, "precision": "int8"})
    write_bundle(folder, network, manifest, weight_bits)


def write_manifest(folder: Path, manifest: bundle.Manifest) -> None:
    (folder / bundle.MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
