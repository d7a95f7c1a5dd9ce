"""Translates a Parakeet checkpoint's tensors, as transformers names them, into those of our offline network."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from firstword.runtime.building.adapted import LazyTensors
from firstword.runtime.frozen import Frozen
from firstword.runtime.networks import ParakeetConfig
from firstword.runtime.samples import Floats

_BATCH_NORM_EPSILON = 1e-5
_BLOCK_LAYERS = {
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


class CheckpointFacts(Frozen):
    """What the translation needs to know of a checkpoint, beside its network's sizes."""

    blank: int
    """The blank's number in the checkpoint. Ours comes first."""
    input_scale: float
    """What the checkpoint multiplies the encoder's input by."""


class Checkpoint:
    """A checkpoint's float32 tensors. `ours` has them by our names; all but a few are views of what `read` gives."""

    def __init__(
        self,
        read: Callable[[str], Floats],
        shapes: Mapping[str, Sequence[int]],
        config: ParakeetConfig,
        facts: CheckpointFacts,
    ) -> None:
        self._read, self._shapes = read, shapes
        self.ours: LazyTensors = {}
        self._add_subsampling(config.encoder.subsampling_channels, np.float32(facts.input_scale))
        for index in range(config.encoder.blocks):
            self._add_block(f"encoder.blocks.{index}", f"encoder.layers.{index}")
        order = [facts.blank, *(token for token in range(config.classes) if token != facts.blank)]
        if config.transducer:
            self._add_transducer(order, config.transducer.layers)
        else:
            self._add("head", "ctc_head", order)

    def _weight(self, layer: str) -> Floats:
        """A layer's weight; a pointwise convolution's as a matrix."""
        weight = self._read(f"{layer}.weight")
        return weight.reshape(weight.shape[:2]) if set(weight.shape[2:]) == {1} else weight

    def _bias(self, layer: str) -> Floats:
        """Our layers always have one."""
        if f"{layer}.bias" in self._shapes:
            return self._read(f"{layer}.bias")
        return np.zeros(self._shapes[f"{layer}.weight"][0], np.float32)

    def _put(self, layer: str, weight: Callable[[], Floats], bias: Callable[[], Floats]) -> None:
        self.ours |= {f"{layer}.weight": weight, f"{layer}.bias": bias}

    def _add(self, ours: str, theirs: str, rows: list[int] | slice = slice(None)) -> None:
        self._put(ours, lambda: self._weight(theirs)[rows], lambda: self._bias(theirs)[rows])

    def _add_subsampling(self, channels: int, scale: np.float32) -> None:
        layers, linear = "encoder.subsampling.layers.", "encoder.subsampling.linear"
        first, *later = sorted({int(name.split(".")[3]) for name in self._shapes if name.startswith(layers)})
        self._add("subsampling.first", f"{layers}{first}")
        for index, (depthwise, pointwise) in enumerate(zip(later[::2], later[1::2], strict=True)):
            self._add(f"subsampling.depthwise.{index}", f"{layers}{depthwise}")
            self._add(f"subsampling.pointwise.{index}", f"{layers}{pointwise}")

        def channels_last() -> Floats:
            weight = self._weight(linear)
            return weight.reshape(len(weight), channels, -1).swapaxes(1, 2).reshape(weight.shape) * scale

        self._put("subsampling.project", channels_last, lambda: self._bias(linear) * scale)

    def _add_block(self, ours: str, theirs: str) -> None:
        for our_layer, their_layer in _BLOCK_LAYERS.items():
            self._add(f"{ours}.{our_layer}", f"{theirs}.{their_layer}")
        attention = f"{theirs}.self_attn"
        parts = [f"{attention}.{part}_proj" for part in "qkv"]
        self._put(
            f"{ours}.attention.query_key_value",
            lambda: np.concatenate(list(map(self._weight, parts))),
            lambda: np.concatenate(list(map(self._bias, parts))),
        )
        self.ours |= {
            f"{ours}.attention.positions.project.weight": partial(self._weight, f"{attention}.relative_k_proj"),
            f"{ours}.attention.content_bias": lambda: self._read(f"{attention}.bias_u")[:, None],
            f"{ours}.attention.positions.bias": lambda: self._read(f"{attention}.bias_v")[:, None],
        }
        kernel, norm = f"{theirs}.conv.depthwise_conv", f"{theirs}.conv.norm"

        def gain() -> Floats:
            """The batch norm's, which is folded into the kernel."""
            return self._weight(norm) / np.sqrt(self._read(f"{norm}.running_var") + np.float32(_BATCH_NORM_EPSILON))

        self._put(
            f"{ours}.convolution.depthwise",
            lambda: self._weight(kernel)[:, 0] * gain()[:, None],
            lambda: (self._bias(kernel) - self._read(f"{norm}.running_mean")) * gain() + self._bias(norm),
        )

    def _add_transducer(self, order: list[int], layers: int) -> None:
        self._add("head", "encoder_projector")
        self._add("transducer.predictor.project", "decoder.decoder_projector")
        self._add("transducer.joint.tokens", "joint.head", order)
        if self._shapes["joint.head.weight"][0] > len(order):
            self._add("transducer.durations", "joint.head", slice(len(order), None))
        self.ours["transducer.predictor.embedding.weight"] = lambda: self._weight("decoder.embedding")[order]
        for layer in range(layers):
            self._add_gates(layer)

    def _add_gates(self, layer: int) -> None:
        """One matrix for both of an LSTM layer's inputs: the layer below, and its own state."""

        def both(kind: str) -> list[Floats]:
            return [self._read(f"decoder.lstm.{kind}_{source}_l{layer}") for source in ("ih", "hh")]

        self._put(
            f"transducer.predictor.gates.{layer}",
            lambda: np.concatenate(both("weight"), 1),
            lambda: np.add(*both("bias")),
        )
