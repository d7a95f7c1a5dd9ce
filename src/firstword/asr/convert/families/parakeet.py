"""A Parakeet CTC checkpoint in transformers' format, loaded into our Conformer."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from firstword.asr.models.frontend import HOP, WINDOW
from firstword.asr.models.parakeet import FFT, OfflineParakeet
from firstword.asr.teachers.pretrained import PretrainedTokenizer, load_ctc_model
from firstword.files import user_path
from firstword.loading import is_hub_name
from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.networks import EncoderConfig, ParakeetConfig
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.training import processes
from firstword.training.fingerprint import fingerprint, unused_fields
from firstword.training.precision import use_bfloat16

_SHORTEST_SAMPLES = 3200
_OTHER_RECIPES = "to train a new student from it, use --recipe wav2vec2, parakeet or small"

_LAYERS = {
    "before.norm": "norm_feed_forward1",
    "before.expand": "feed_forward1.linear1",
    "before.output": "feed_forward1.linear2",
    "attention_norm": "norm_self_att",
    "attention.output": "self_attn.o_proj",
    "convolution_norm": "norm_conv",
    "convolution.expand": "conv.pointwise_conv1",
    "convolution.output": "conv.pointwise_conv2",
    "after.norm": "norm_feed_forward2",
    "after.expand": "feed_forward2.linear1",
    "after.output": "feed_forward2.linear2",
    "norm": "norm_out",
}


class ParakeetTeacher:
    """A Parakeet CTC checkpoint as a frozen teacher.

    Its network starts as float32 on the CPU.
    """

    def __init__(self, name: str) -> None:
        source = name if is_hub_name(name) else str(user_path(name))
        _check_architecture(source)
        model, extractor, tokenizer = load_ctc_model(source)
        self.name = name if is_hub_name(name) else Path(source).resolve().name
        self.tokenizer = PretrainedTokenizer(tokenizer, model.config.vocab_size, model.config.pad_token_id)
        with torch.device("meta"):
            self.network = OfflineParakeet(_translate_config(name, model.config, extractor))
        weights = _translate_weights(model, self.tokenizer.order)
        weights["filterbank.mel_weights"] = extractor.mel_filters.T[: FFT // 2].contiguous()
        self.network.load_state_dict(weights, assign=True)
        self.network.eval().requires_grad_(False)
        self.frame_samples = self.network.frame_samples
        sizes = self.network.config.model_dump(exclude=unused_fields(self.network.config))
        self.fingerprint = fingerprint(model, json.dumps([sizes, self.tokenizer.tokens]))

    def ready(self, precision: str) -> None:
        """Move to the training device, with the matrices in the type that they will be multiplied in."""
        device = processes.state().device
        in_bfloat16 = use_bfloat16(precision, device.type)
        for layer in self.network.modules():
            for name, weight in layer.named_parameters(recurse=False):
                is_matrix = isinstance(layer, torch.nn.Linear) and name == "weight"
                # Copied even where nothing changes: one view would keep all of the mapped checkpoint in memory.
                weight.data = weight.data.to(device, torch.bfloat16 if in_bfloat16 and is_matrix else None, copy=True)
        self.network.to(device)

    @torch.no_grad()
    def log_probs(self, samples: Samples) -> Tensor:
        weight = self.network.head.weight
        clip = torch.from_numpy(np.pad(samples, (0, max(_SHORTEST_SAMPLES - len(samples), 0)))).to(weight.device)
        with torch.autocast(weight.device.type, torch.bfloat16, enabled=weight.dtype == torch.bfloat16):
            return self.network(self.network.features(clip[None])).log_probs[0].cpu()


def _check_architecture(name: str) -> None:
    """Refuse any model but a Parakeet CTC one, before any weights are downloaded."""
    if not is_hub_name(name) and not (Path(name) / "config.json").is_file():
        raise FirstwordError(
            f"{name}: only a Parakeet CTC model in transformers' format can be converted, by its folder or hub name "
            f"(nvidia/parakeet-ctc-0.6b); if this is another teacher, {_OTHER_RECIPES}"
        )
    try:
        kind = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
    except Exception as error:  # transformers passes on the errors of the hub client and of each file format
        raise FirstwordError(f"{name}: not a model that transformers loads ({first_line(error)})") from error
    if kind != "parakeet_ctc":
        raise FirstwordError(
            f"{name}: a {kind} model, and only Parakeet CTC models can be converted; "
            f"if it has a CTC head, {_OTHER_RECIPES}"
        )


def _translate_config(name: str, config: Any, extractor: Any) -> ParakeetConfig:
    theirs = config.encoder_config
    for key, value, usual in [
        ("hop_length", extractor.hop_length, HOP),
        ("win_length", extractor.win_length, WINDOW),
        ("n_fft", extractor.n_fft, FFT),
        ("sampling_rate", extractor.sampling_rate, SAMPLE_RATE),
        ("hidden_act", theirs.hidden_act, "silu"),
        ("subsampler_hidden_act", getattr(theirs, "subsampler_hidden_act", "relu"), "relu"),
        ("subsampling_conv_kernel_size", theirs.subsampling_conv_kernel_size, 3),
        ("subsampling_conv_stride", theirs.subsampling_conv_stride, 2),
        ("num_key_value_heads", theirs.num_key_value_heads, theirs.num_attention_heads),
    ]:
        if value != usual:
            raise FirstwordError(f"{name}: its {key} is {value}, and conversion needs {usual}; {_OTHER_RECIPES}")
    encoder = EncoderConfig(
        blocks=theirs.num_hidden_layers,
        width=theirs.hidden_size,
        heads=theirs.num_attention_heads,
        feed_forward=theirs.intermediate_size,
        subsampling_channels=theirs.subsampling_conv_channels,
        kernel=theirs.conv_kernel_size,
        convolution="centred",
        convolution_norm="none",  # the batch norm is folded into the kernel
        dropout=0,
    )
    return ParakeetConfig(
        classes=config.vocab_size,
        encoder=encoder,
        mels=theirs.num_mel_bins,
        preemphasis=extractor.preemphasis or 0,
        subsampling=theirs.subsampling_factor,
    )


@torch.no_grad()
def _translate_weights(model: Any, order: list[int]) -> dict[str, Tensor]:
    """The checkpoint's weights by our names. All but the few that are rearranged share their memory with `model`."""
    weights: dict[str, Tensor] = {}

    def put(name: str, weight: Tensor, bias: Tensor | None) -> None:
        weights[f"{name}.weight"] = weight.detach()
        weights[f"{name}.bias"] = torch.zeros(len(weight)) if bias is None else bias.detach()

    subsampling = model.encoder.subsampling
    scale = model.encoder.input_scale
    first, *later = (layer for layer in subsampling.layers if isinstance(layer, torch.nn.Conv2d))
    put("subsampling.first", first.weight, first.bias)
    for index, (depthwise, pointwise) in enumerate(zip(later[::2], later[1::2], strict=True)):
        put(f"subsampling.depthwise.{index}", depthwise.weight, depthwise.bias)
        put(f"subsampling.pointwise.{index}", pointwise.weight.flatten(1), pointwise.bias)
    channels_last = subsampling.linear.weight.unflatten(1, (first.out_channels, -1)).transpose(1, 2).flatten(1)
    put("subsampling.project", channels_last * scale, subsampling.linear.bias * scale)

    for index, layer in enumerate(model.encoder.layers):
        block = f"encoder.blocks.{index}"
        attention = layer.self_attn
        norm = layer.conv.norm
        for ours, theirs in _LAYERS.items():
            part = layer.get_submodule(theirs)
            put(f"{block}.{ours}", part.weight.flatten(1) if part.weight.ndim == 3 else part.weight, part.bias)
        parts = attention.q_proj, attention.k_proj, attention.v_proj
        biases = None if parts[0].bias is None else torch.cat([part.bias for part in parts])
        put(f"{block}.attention.query_key_value", torch.cat([part.weight for part in parts]), biases)
        weights[f"{block}.attention.positions.project.weight"] = attention.relative_k_proj.weight.detach()
        weights[f"{block}.attention.content_bias"] = attention.bias_u[:, None]
        weights[f"{block}.attention.positions.bias"] = attention.bias_v[:, None]
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        kernel, bias = layer.conv.depthwise_conv.weight.flatten(1), layer.conv.depthwise_conv.bias
        shift = -norm.running_mean if bias is None else bias - norm.running_mean
        put(f"{block}.convolution.depthwise", kernel * gain[:, None], shift * gain + norm.bias)

    put("head", model.ctc_head.weight.flatten(1)[order], model.ctc_head.bias[order])
    return weights
