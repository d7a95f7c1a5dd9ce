"""Writes a trained recogniser, new or converted, as a bundle."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from onnxscript import ir

from firstword.asr.export.graphs import chunking_of, front_graph, rescoring_graph, step_graph
from firstword.asr.export.lowering import Recogniser, lowered
from firstword.asr.export.offline import LONGEST_MS, RoundedOffline, offline_graphs, offline_tensors
from firstword.asr.export.packed import packed_tensors
from firstword.asr.export.parity import check_bundle
from firstword.asr.export.transducer import joint_graph, predictor_graph
from firstword.asr.models.network import Network
from firstword.asr.models.parakeet import OfflineParakeet
from firstword.asr.weights import load_network
from firstword.export.rounding import default_weight_bits
from firstword.export.tracing import places_in, save_sharing
from firstword.runtime import bundle
from firstword.runtime.bundle import write_manifest
from firstword.runtime.checksums import write_checksums
from firstword.runtime.packed import WeightBits, write_packed
from firstword.training.weights import save_network


def write_bundle(
    folder: Path,
    network: Recogniser,
    manifest: bundle.AsrManifest,
    weight_bits: WeightBits | None = None,
    float32: bool = True,
    offline: OfflineParakeet | None = None,
) -> None:
    """Fill a folder, and check it against `network`. Call it inside `staged`, so a failure leaves nothing.

    `offline` is for the second pass: the model that `network` was converted from, as `converted_network` left it.
    """
    folder.mkdir(exist_ok=True)
    if isinstance(manifest, bundle.ConvertedManifest):
        manifest = manifest.model_copy(
            update={"offline_frames": LONGEST_MS // manifest.timing.frame_ms if offline else 0}
        )
    write_manifest(folder, manifest)
    _write_int8(folder, network, manifest, weight_bits or default_weight_bits(manifest.parameters), offline)
    if float32:
        name = bundle.ENCODERS["float32"]
        data_file = None if isinstance(network, Network) else f"{name}.data"  # a converted model may pass ONNX's 2 GB
        ir.save(step_graph(lowered(network, chunking_of(manifest)), manifest), folder / name, external_data=data_file)
        if not isinstance(network, Network) and network.transducer:
            ir.save(predictor_graph(network.transducer), folder / bundle.PREDICTORS["float32"])
            ir.save(joint_graph(network.transducer), folder / bundle.JOINTS["float32"])
    if isinstance(network, Network):
        save_network(network, folder / bundle.WEIGHTS)
        if network.decoder is not None:
            ir.save(rescoring_graph(network.decoder, network.config.encoder.width), folder / bundle.DECODER)
    write_checksums(folder)
    check_bundle(folder, network.eval(), offline)


def _write_int8(
    folder: Path,
    network: Recogniser,
    manifest: bundle.AsrManifest,
    weight_bits: WeightBits,
    offline: OfflineParakeet | None,
) -> None:
    """Write the packed weights and the int8 graphs, which share them with the compiled engine."""
    quantised = lowered(network, chunking_of(manifest), weight_bits)
    packed, tensors = folder / bundle.PACKED, packed_tensors(quantised)
    if offline:
        rounded = RoundedOffline(offline, LONGEST_MS // manifest.timing.frame_ms, weight_bits)
        tensors |= offline_tensors(rounded, offline)
    write_packed(packed, {name: tensor.numpy() for name, tensor in tensors.items()}, weight_bits)
    places = places_in(packed)
    if offline:
        for name, graph in offline_graphs(rounded, offline.config):
            save_sharing(graph, folder / name, packed, places)
        del rounded, tensors, graph
    for name, graph in _streaming_graphs(quantised, manifest):
        save_sharing(graph, folder / name, packed, places)


def _streaming_graphs(quantised: Recogniser, manifest: bundle.AsrManifest) -> Iterator[tuple[str, ir.Model]]:
    yield bundle.ENCODERS["int8"], step_graph(quantised, manifest)
    if not isinstance(quantised, Network):
        yield bundle.FRONT, front_graph(quantised, manifest)
        if quantised.transducer:
            yield bundle.PREDICTORS["int8"], predictor_graph(quantised.transducer)
            yield bundle.JOINTS["int8"], joint_graph(quantised.transducer)


def write_rechunked(folder: Path, source: Path, chunk_ms: int, weight_bits: WeightBits | None) -> None:
    """As `write_bundle`, with the weights of the bundle `source`, for another chunk."""
    original = bundle.read_manifest(source, bundle.AsrManifest)
    assert isinstance(original, bundle.StudentManifest)
    network = load_network(original.network, source / bundle.WEIGHTS)
    timing = original.timing.model_copy(update={"chunk_ms": chunk_ms})
    made = {key: value for key, value in original.made.items() if key != "precisions"}
    manifest = original.model_copy(update={"timing": timing, "made": made, "precision": "int8"})
    write_bundle(folder, network, manifest, weight_bits)
