"""A WeNet Conformer's folder, as a teacher."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import yaml
from torch import Tensor

from firstword.asr.models.frontend import FRAME_SAMPLES, HOP, SUBSAMPLING_WINDOW, WINDOW
from firstword.asr.models.wenet import Wenet
from firstword.asr.teachers.wenet_units import Units
from firstword.asr.teachers.wenet_weights import State, encoder_state
from firstword.files import open_text
from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.networks import EncoderConfig
from firstword.runtime.samples import Samples
from firstword.training.fingerprint import fingerprint, unused_fields

CONFIG = "train.yaml"
_SHORTEST_SAMPLES = WINDOW + (SUBSAMPLING_WINDOW - 1) * HOP
_SUPPORTED = {
    "encoder": "conformer",
    "encoder_conf.input_layer": "conv2d",
    "encoder_conf.pos_enc_layer_type": "rel_pos",
    "encoder_conf.selfattention_layer_type": "rel_selfattn",
    "encoder_conf.activation_type": "swish",
    "encoder_conf.normalize_before": True,
    "encoder_conf.concat_after": False,
    "encoder_conf.layer_norm_type": "layer_norm",
    "ctc_conf.ctc_blank_id": 0,
    "dataset_conf.feats_type": "fbank",
    "dataset_conf.resample_conf.resample_rate": 16000,
    "dataset_conf.fbank_conf.num_mel_bins": 80,
    "dataset_conf.fbank_conf.frame_shift": 10,
    "dataset_conf.fbank_conf.frame_length": 25,
    "dataset_conf.fbank_conf.window_type": "povey",
}
"""Each is also WeNet's default."""


class WenetTeacher:
    """A WeNet Conformer's checkpoint, loaded into our own layers as a frozen teacher."""

    frame_samples = FRAME_SAMPLES

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.name = f"WeNet Conformer, {folder.resolve().name}"
        try:
            config = _read_config(folder / CONFIG)
            self.weights = _read_weights(folder)
            self.tokenizer = Units(folder)
            self.network = Wenet(_infer_sizes(config, self.weights), len(self.tokenizer.tokens))
            state = encoder_state(self.weights, self.network.config.blocks)
            self.network.load_state_dict(state | _read_normalisation(folder, self.weights))
        except FirstwordError:
            raise
        except KeyError as error:
            raise FirstwordError(f"{folder}: not a plain WeNet Conformer; it differs at {error}") from error
        except (RuntimeError, ValueError, TypeError, AttributeError, yaml.YAMLError) as error:
            reason = " ".join(str(error).split())[:300]
            raise FirstwordError(f"{folder}: its {CONFIG}, units.txt and weights do not fit ({reason})") from error
        sizes = self.network.config.model_dump(exclude=unused_fields(self.network.config))
        self.fingerprint = fingerprint(self.network, json.dumps([sizes, self.tokenizer.tokens]))
        self.network.to(device).eval()

    @torch.no_grad()
    def log_probs(self, samples: Samples) -> Tensor:
        clip = F.pad(torch.from_numpy(samples), (0, max(_SHORTEST_SAMPLES - len(samples), 0)))
        return self.network(self.network.filterbank(clip[None].to(self.network.mean.device))[0]).cpu()


def _read_config(path: Path) -> dict[str, Any]:
    """The `encoder_conf` of a train.yaml. Unsupported settings are refused."""
    with open_text(path) as lines:
        config = yaml.safe_load("".join(lines))
    for key, supported in _SUPPORTED.items():
        value = config
        for part in key.split("."):
            value = (value or {}).get(part)
        if value not in (None, supported):
            raise FirstwordError(f"{path}: {key} is {value}, and only {supported} is supported")
    return dict(config.get("encoder_conf") or {})


def _read_weights(folder: Path) -> State:
    files = list(folder.glob("final.pt")) or list(folder.glob("*.pt"))
    if len(files) != 1:
        raise FirstwordError(f"{folder}: it has no final.pt; link that name to the checkpoint that you mean")
    try:
        return dict(torch.load(files[0], "cpu", weights_only=True))
    except Exception as error:  # a damaged pickle raises nearly anything
        reason = "it holds more than tensors" if "Weights only" in str(error) else first_line(error)
        raise FirstwordError(f"{files[0]}: damaged, or not a plain state dict ({reason})") from error


def _infer_sizes(config: dict[str, Any], weights: State) -> EncoderConfig:
    block = "encoder.encoders.0."
    hidden, width = weights[f"{block}feed_forward.w_1.weight"].shape
    return EncoderConfig(
        blocks=config.get("num_blocks", 6),
        width=width,
        heads=len(weights[f"{block}self_attn.pos_bias_u"]),
        feed_forward=hidden,
        subsampling_channels=width,
        kernel=weights[f"{block}conv_module.depthwise_conv.weight"].shape[2],
        convolution="causal" if config.get("causal") else "centred",
        convolution_norm="frozen_batch" if f"{block}conv_module.norm.running_var" in weights else "layer",
        dropout=0,
    )


def _read_normalisation(folder: Path, weights: State) -> State:
    if "encoder.global_cmvn.mean" in weights:
        return {"mean": weights["encoder.global_cmvn.mean"], "scale": weights["encoder.global_cmvn.istd"]}
    if not (folder / "global_cmvn").is_file():
        return {"mean": torch.zeros(80), "scale": torch.ones(80)}
    sums = json.loads((folder / "global_cmvn").read_bytes())
    mean, square = (
        torch.tensor(sums[key], dtype=torch.float64) / sums["frame_num"] for key in ("mean_stat", "var_stat")
    )
    return {"mean": mean, "scale": (square - mean**2).clamp(min=1e-20).rsqrt()}
