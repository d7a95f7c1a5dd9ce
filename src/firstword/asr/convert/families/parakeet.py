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
from firstword.runtime.building.checkpoint import Checkpoint, CheckpointFacts
from firstword.runtime.errors import FirstwordError
from firstword.runtime.networks import EncoderConfig, ParakeetConfig, TransducerConfig
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.training import processes
from firstword.training.fingerprint import fingerprint, unused_fields
from firstword.training.precision import use_bfloat16

OTHER_RECIPES = "to train a new student from it, use --recipe wav2vec2, parakeet or small"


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
        self.facts = CheckpointFacts(blank=self.tokenizer.order[0], input_scale=model.encoder.input_scale)
        theirs = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
        shapes = {name: array.shape for name, array in theirs.items()}
        ours = Checkpoint(theirs.__getitem__, shapes, config, self.facts).ours
        weights = {name: torch.from_numpy(read()) for name, read in ours.items()}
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
