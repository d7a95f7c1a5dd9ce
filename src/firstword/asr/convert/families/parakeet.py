"""What the families of Parakeet checkpoints share: transformers' FastConformer, loaded into our Conformer."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from firstword.asr.convert.recipe import ConvertDistillSettings
from firstword.asr.models.frontend import HOP, WINDOW
from firstword.asr.models.parakeet import FFT, OfflineParakeet, StreamingParakeet
from firstword.asr.teachers.pretrained import PretrainedTokenizer, load_pretrained
from firstword.files import user_path
from firstword.loading import is_hub_name
from firstword.runtime.errors import FirstwordError
from firstword.runtime.networks import EncoderConfig, ParakeetConfig, TransducerConfig
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.training import processes
from firstword.training.fingerprint import fingerprint, unused_fields
from firstword.training.precision import use_bfloat16

OTHER_RECIPES = "to train a new student from it, use --recipe wav2vec2, parakeet or small"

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


class ParakeetTeacher(ABC):
    """A Parakeet checkpoint as a frozen teacher. A subclass is one family: a kind of head, and how it is converted.

    Its network starts as float32 on the CPU.
    """

    auto_class: ClassVar[str]
    """The name of the class in transformers that loads it."""
    recipe_defaults: ClassVar[dict[str, Any]] = {}
    """Where a conversion's defaults differ for this family."""

    def __init__(self, name: str) -> None:
        source = source_of(name)
        model, extractor, tokenizer = load_pretrained(source, self.auto_class)
        self.name = name if is_hub_name(name) else Path(source).resolve().name
        self.tokenizer = PretrainedTokenizer(tokenizer, model.config.vocab_size, self._blank(model.config))
        config = _translate_config(name, model.config, extractor, self._transducer_config(name, model.config))
        with torch.device("meta"):
            self.network = OfflineParakeet(config)
        with torch.no_grad():
            weights = _encoder_weights(model) | self._head_weights(model)
        weights["filterbank.mel_weights"] = extractor.mel_filters.T[: FFT // 2].contiguous()
        self.network.load_state_dict(weights, assign=True)
        self.network.eval().requires_grad_(False)
        self._in_bfloat16 = False
        self.frame_samples = self.network.frame_samples
        sizes = config.model_dump(exclude=unused_fields(config))
        self.fingerprint = fingerprint(model, json.dumps([sizes, self.tokenizer.tokens]))

    @abstractmethod
    def _blank(self, config: Any) -> int:
        """The blank's number in the checkpoint."""

    def _transducer_config(self, name: str, config: Any) -> TransducerConfig | None:
        return None

    @abstractmethod
    def _head_weights(self, model: Any) -> dict[str, Tensor]:
        """The weights that follow the encoder, by our names and in our order of tokens."""

    @abstractmethod
    def log_probs(self, samples: Samples) -> Tensor:
        """As `Teacher.log_probs`."""

    @abstractmethod
    def objective(self, student: StreamingParakeet, settings: ConvertDistillSettings) -> nn.Module:
        """The loss that makes `student` follow this teacher."""

    @abstractmethod
    def greedy(self, network: OfflineParakeet | StreamingParakeet, frames: Tensor) -> list[int]:
        """The tokens that a network of this family writes, from its head's (T, size) frames of one clip."""

    def ready(self, precision: str, to_be_rounded: bool = False) -> None:
        """Move to the training device, with the matrices in the type that they will be multiplied in.

        Matrices that are `to_be_rounded` to int8 stay where they are until then.
        """
        device = processes.state().device
        in_bfloat16 = use_bfloat16(precision, device.type)
        for layer in self.network.modules():
            for name, weight in layer.named_parameters(recurse=False):
                is_matrix = isinstance(layer, torch.nn.Linear) and name == "weight"
                if is_matrix and to_be_rounded:
                    continue
                # Copied even where nothing changes: one view would keep all of the mapped checkpoint in memory.
                weight.data = weight.data.to(device, torch.bfloat16 if in_bfloat16 and is_matrix else None, copy=True)
        self.network.to(device)
        self._in_bfloat16 = in_bfloat16

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.network.device.type, torch.bfloat16, enabled=self._in_bfloat16)

    @torch.no_grad()
    def frames(self, samples: Samples) -> Tensor:
        """The head's (T, size) frames of one whole clip."""
        with self._autocast():
            return self.network.whole(torch.from_numpy(samples).to(self.network.device))


def source_of(name: str) -> str:
    """What transformers is to load: a hub name, or a folder's path."""
    return name if is_hub_name(name) else str(user_path(name))


def require(name: str, settings: list[tuple[str, Any, Any]]) -> None:
    """Refuse a checkpoint unless each of its settings, as (key, its value, ours), is the one that we implement."""
    for key, value, usual in settings:
        if value != usual:
            raise FirstwordError(f"{name}: its {key} is {value}, and conversion needs {usual}; {OTHER_RECIPES}")


def linear(name: str, weight: Tensor, bias: Tensor | None) -> dict[str, Tensor]:
    """A layer's entries in a state dict. Ours always have a bias."""
    return {
        f"{name}.weight": weight.detach(),
        f"{name}.bias": torch.zeros(len(weight)) if bias is None else bias.detach(),
    }


def _translate_config(name: str, config: Any, extractor: Any, transducer: TransducerConfig | None) -> ParakeetConfig:
    theirs = config.encoder_config
    require(
        name,
        [
            ("hop_length", extractor.hop_length, HOP),
            ("win_length", extractor.win_length, WINDOW),
            ("n_fft", extractor.n_fft, FFT),
            ("sampling_rate", extractor.sampling_rate, SAMPLE_RATE),
            ("hidden_act", theirs.hidden_act, "silu"),
            ("subsampler_hidden_act", getattr(theirs, "subsampler_hidden_act", "relu"), "relu"),
            ("subsampling_conv_kernel_size", theirs.subsampling_conv_kernel_size, 3),
            ("subsampling_conv_stride", theirs.subsampling_conv_stride, 2),
            ("num_key_value_heads", theirs.num_key_value_heads, theirs.num_attention_heads),
        ],
    )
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
        transducer=transducer,
    )


def _encoder_weights(model: Any) -> dict[str, Tensor]:
    """The encoder's weights by our names. All but the few that are rearranged share their memory with `model`."""
    weights: dict[str, Tensor] = {}

    def put(name: str, weight: Tensor, bias: Tensor | None) -> None:
        weights.update(linear(name, weight, bias))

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
    return weights
