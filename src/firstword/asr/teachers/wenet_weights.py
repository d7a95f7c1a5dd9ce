"""WeNet's names and layouts of weights, turned into ours."""

from __future__ import annotations

import torch
from torch import Tensor

State = dict[str, Tensor]

_BLOCK = {
    "before.norm": "norm_ff_macaron",
    "before.expand": "feed_forward_macaron.w_1",
    "before.output": "feed_forward_macaron.w_2",
    "attention_norm": "norm_mha",
    "attention.query_key_value": "self_attn.linear_q self_attn.linear_k self_attn.linear_v",
    "attention.output": "self_attn.linear_out",
    "convolution_norm": "norm_conv",
    "convolution.expand": "conv_module.pointwise_conv1",
    "convolution.depthwise": "conv_module.depthwise_conv",
    "convolution.norm": "conv_module.norm",
    "convolution.output": "conv_module.pointwise_conv2",
    "after.norm": "norm_ff",
    "after.expand": "feed_forward.w_1",
    "after.output": "feed_forward.w_2",
    "norm": "norm_final",
}
_OUTER = {
    "subsampling.first": "encoder.embed.conv.0",
    "subsampling.second": "encoder.embed.conv.2",
    "subsampling.project": "encoder.embed.out.0",
    "norm": "encoder.after_norm",
    "head": "ctc.ctc_lo",
}
_DECODER_BLOCK = {
    "own.norm": "norm1",
    "own.query": "self_attn.linear_q",
    "own.key_value": "self_attn.linear_k self_attn.linear_v",
    "own.output": "self_attn.linear_out",
    "cross.norm": "norm2",
    "cross.query": "src_attn.linear_q",
    "cross.key_value": "src_attn.linear_k src_attn.linear_v",
    "cross.output": "src_attn.linear_out",
    "feed_forward.norm": "norm3",
    "feed_forward.expand": "feed_forward.w_1",
    "feed_forward.output": "feed_forward.w_2",
}
_UNUSED = ("concat_linear.weight", "concat_linear.bias", "pos_enc.pe", "num_batches_tracked")
_BATCH_NORM_EPS = 1e-5


def encoder_state(theirs: State, blocks: int) -> State:
    """WeNet's weights as the state dict of `asr.models.wenet.Wenet`, all but the features' normalisation.

    A KeyError names a weight that is missing or unknown.
    """
    theirs = {key: value for key, value in theirs.items() if not key.endswith(_UNUSED)}
    ours = _take_renamed(theirs, _OUTER, "", "")
    project = ours["subsampling.project.weight"]
    channels = len(ours["subsampling.second.weight"])
    ours["subsampling.project.weight"] = project.unflatten(1, (channels, -1)).mT.flatten(1)  # we have channels last
    for index in range(blocks):
        our_prefix, their_prefix = f"encoder.blocks.{index}.", f"encoder.encoders.{index}."
        ours |= _take_renamed(theirs, _BLOCK, our_prefix, their_prefix)
        ours[f"{our_prefix}attention.content_bias"] = theirs.pop(f"{their_prefix}self_attn.pos_bias_u")[:, None]
        ours[f"{our_prefix}attention.positions.bias"] = theirs.pop(f"{their_prefix}self_attn.pos_bias_v")[:, None]
        ours[f"{our_prefix}attention.positions.project.weight"] = theirs.pop(
            f"{their_prefix}self_attn.linear_pos.weight"
        )
        if (variance := theirs.pop(f"{their_prefix}conv_module.norm.running_var", None)) is not None:
            weight = ours[f"{our_prefix}convolution.norm.weight"]
            mean = theirs.pop(f"{their_prefix}conv_module.norm.running_mean")
            weight /= (variance + _BATCH_NORM_EPS).sqrt()
            ours[f"{our_prefix}convolution.norm.bias"] -= weight * mean
    if unknown := [key for key in theirs if key.startswith("encoder.") and ".global_cmvn." not in key]:
        raise KeyError(unknown[0])
    return ours


def decoder_state(theirs: State, prefix: str, edge: int) -> State:
    """The WeNet decoder under `prefix`, as the state dict of `asr.models.decoder.OneWayDecoder`.

    Our start and end token is class 0, where WeNet's is `edge`.
    """
    theirs = dict(theirs)
    ours = _take_renamed(theirs, {"norm": "after_norm", "output": "output_layer"}, "", prefix)
    embedding = theirs[f"{prefix}embed.0.weight"]
    ours["embedding.weight"] = embedding * embedding.shape[1] ** 0.5
    for key in "embedding.weight", "output.weight", "output.bias":
        ours[key][[0, edge]] = ours[key][[edge, 0]]
    for index in range(decoder_blocks(theirs, prefix)):
        ours |= _take_renamed(theirs, _DECODER_BLOCK, f"blocks.{index}.", f"{prefix}decoders.{index}.")
    return ours


def decoder_blocks(theirs: State, prefix: str) -> int:
    """How many blocks the decoder under `prefix` has; 0 if there is none."""
    return sum(key.startswith(f"{prefix}decoders.") and key.endswith(".norm1.weight") for key in theirs)


def _take_renamed(theirs: State, names: dict[str, str], our_prefix: str, their_prefix: str) -> State:
    """Move weights out of `theirs`, as copies under our names.

    Several layers become one, and a one-dimensional convolution a matrix.
    """
    ours = {}
    for name, parts in names.items():
        for kind in "weight", "bias":
            tensor = torch.cat([theirs.pop(f"{their_prefix}{part}.{kind}") for part in parts.split()]).float()
            ours[f"{our_prefix}{name}.{kind}"] = tensor.flatten(1) if tensor.ndim == 3 else tensor
    return ours
