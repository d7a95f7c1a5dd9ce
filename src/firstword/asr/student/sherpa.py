"""A bundle's first pass in the form that sherpa-onnx loads as a streaming WeNet CTC model."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxscript import ir
from torch import Tensor, nn

from firstword.asr.export.graphs import chunking_of
from firstword.asr.export.lowering import lowered
from firstword.asr.models.attention import Chunking
from firstword.asr.models.conformer import BlockState, EncoderState
from firstword.asr.models.frontend import FRAME_SAMPLES, MELS, SUBSAMPLING, SUBSAMPLING_WINDOW, with_margins
from firstword.asr.models.network import Network
from firstword.asr.weights import load_network
from firstword.export.parity import STEPS, TOLERANCE, probe_audio, require_close
from firstword.export.tracing import trace
from firstword.files import staged
from firstword.runtime import bundle
from firstword.runtime.checksums import check_files
from firstword.runtime.errors import FirstwordError

_FILES: dict[bundle.Precision, str] = {"float32": "model.onnx", "int8": "model.int8.onnx"}
_SMALLEST_DEPTH = 32  # below this many inputs, scaling the outputs costs more than the product saves


class _Step(nn.Module):
    """One streaming step of a student, with the inputs and outputs of WeNet's ONNX export."""

    def __init__(self, network: Network, chunking: Chunking) -> None:
        super().__init__()
        self.network, self.chunking = network, chunking

    def forward(
        self,
        x: Tensor,
        offset: Tensor,
        required_cache_size: Tensor,
        attn_cache: Tensor,
        conv_cache: Tensor,
        attn_mask: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Positions are relative, so the offset and the size go unused; sherpa-onnx binds inputs by position."""
        slots = self.chunking.left_frames
        blocks = []
        for memory, history in zip(attn_cache.split(1), conv_cache.split(1), strict=True):
            keys, values = memory.chunk(2, -1)
            blocks.append(BlockState(keys, values, history[0].transpose(1, 2)))
        state = EncoderState(torch.arange(slots, 0, -1) * attn_mask[0, :, :slots], blocks)
        log_probs, _, added = self.network(self.network.norm(x), self.chunking, state=state)
        # One shift of the stacked cache copies less than `state.after` would, block by block.
        newest = torch.cat([torch.cat([block.keys, block.values], -1) for block in added])
        memory = torch.cat([attn_cache[:, :, self.chunking.chunk_frames :], newest], 2)
        return log_probs, memory, torch.stack([block.convolution for block in added]).transpose(2, 3)


def export_sherpa(folder: Path, out: Path) -> Chunking:
    """Write model.onnx, model.int8.onnx and tokens.txt; return the chunking that sherpa-onnx must be given."""
    manifest = bundle.read_manifest(folder, bundle.AsrManifest)
    if not isinstance(manifest, bundle.StudentManifest):
        raise FirstwordError(
            f"{folder}: a converted model has look-ahead and a front end that sherpa-onnx's WeNet form cannot hold; "
            "its own ONNX graph is described in docs/bundles.md"
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FirstwordError(f"{out}: it exists and is not an empty folder; choose another --out")
    check_files(folder)
    network = load_network(manifest.network, folder / bundle.WEIGHTS)
    encoder = network.config.encoder
    chunking = chunking_of(manifest)
    feed = _first_inputs(network, chunking)
    example = tuple(torch.from_numpy(value) for value in feed.values())
    outputs = ["log_probs", "next_attn_cache", "next_conv_cache"]
    model = trace(_Step(lowered(network, chunking), chunking), example, list(feed), outputs)
    metadata = {
        "model_type": "wenet_ctc",
        "head": encoder.heads,
        "num_blocks": encoder.blocks,
        "output_size": encoder.width,
        "cnn_module_kernel": encoder.kernel,
        "right_context": SUBSAMPLING_WINDOW - 1,
        "subsampling_factor": SUBSAMPLING,
        "vocab_size": len(manifest.tokens),
    }
    model.metadata_props.update({key: str(value) for key, value in metadata.items()})
    with staged(out) as stage:
        stage.mkdir()
        ir.save(model, stage / _FILES["float32"])
        _write_int8(model, stage / _FILES["int8"])
        lines = (f"{token} {index}\n" for index, token in enumerate(manifest.tokens))
        (stage / "tokens.txt").write_text("".join(lines), encoding="utf-8")
        _check(stage, network, chunking)
    return chunking


def _write_int8(model: ir.Model, path: Path) -> None:
    """ONNX Runtime's dynamic int8, as sherpa-onnx's own models have it. It is right only for a batch of one."""
    products = []
    for node in model.graph:
        weight = node.inputs[1] if node.op_type == "MatMul" else None
        if not (weight and str(weight.name).endswith(".matrix") and weight.shape):
            continue
        if weight.shape.numpy()[0] >= _SMALLEST_DEPTH:
            products.append(node.name)
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises a step that a traced graph does not need
    try:
        # Without VNNI, x86 adds two byte products into 16 bits, where weights of the full range would saturate.
        quantize_dynamic(
            ir.to_proto(model), path, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=products
        )
    finally:
        logging.disable(disabled)


def _first_inputs(network: Network, chunking: Chunking) -> dict[str, np.ndarray]:
    encoder = network.config.encoder
    chunk, slots, *_ = chunking
    return {
        "x": np.zeros((1, (chunk - 1) * SUBSAMPLING + SUBSAMPLING_WINDOW, MELS), np.float32),
        "offset": np.array([slots], np.int64),
        "required_cache_size": np.array([slots], np.int64),
        "attn_cache": np.zeros((encoder.blocks, encoder.heads, slots, 2 * encoder.width // encoder.heads), np.float32),
        "conv_cache": np.zeros((encoder.blocks, 1, encoder.width, encoder.kernel - 1), np.float32),
        "attn_mask": np.zeros((1, 1, slots + chunk), bool),
    }


@torch.no_grad()
def _check(folder: Path, network: Network, chunking: Chunking) -> None:
    chunk = chunking.chunk_frames
    features = network.filterbank(with_margins(torch.from_numpy(probe_audio(1, STEPS * chunk * FRAME_SAMPLES))))
    expected = network(network.norm(features), chunking).log_probs
    for precision, name in _FILES.items():
        session = bundle.open_graph(folder / name, threads=1)
        feed = _first_inputs(network, chunking)
        outputs = []
        for frame in range(0, STEPS * chunk, chunk):
            feed["x"] = features[:, frame * SUBSAMPLING :][:, : feed["x"].shape[1]].numpy()
            feed["attn_mask"][..., -frame - chunk :] = True
            log_probs, feed["attn_cache"], feed["conv_cache"] = session.run(None, feed)
            outputs.append(log_probs)
        require_close(name, np.concatenate(outputs, 1), expected, TOLERANCE[precision])
