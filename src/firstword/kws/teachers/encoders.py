"""Pretrained audio encoders, made to read a short clip and nothing but the clip.

AST and Whisper are built for 10 and 30 s, and pad anything shorter. Here their position tables are cropped instead,
so every feature belongs to the clip's own span of time.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from firstword.kws.models.logmel import HOP, WINDOW
from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.samples import SAMPLE_RATE
from firstword.training import hub_revisions
from firstword.training.teachers import NO_OUTSIDE_CODE


class Encoder(nn.Module):
    """A transformers audio encoder with its feature extractor: (B, N) samples to (B, T, width) features.

    The features span the clip and no more.
    """

    extractor_class: str

    def __init__(self, model: Any, extractor: Any) -> None:
        super().__init__()
        self.model, self.extractor = model, extractor
        self.width: int = model.config.hidden_size

    def inputs(self, samples: Tensor, shortest: int, **options: Any) -> Tensor:
        """What the model's own feature extractor gives. A clip under `shortest` samples is filled up to that."""
        clips = list(F.pad(samples, (0, max(shortest - samples.shape[1], 0))).cpu().numpy())
        with torch.autocast("cpu", enabled=False):
            made = self.extractor(clips, sampling_rate=SAMPLE_RATE, return_tensors="pt", **options)
        return made[self.extractor.model_input_names[0]].to(self.model.device)


class WhisperEncoder(Encoder):
    """Whisper's encoder, run on the clip's own length and not padded to 30 s."""

    extractor_class = "WhisperFeatureExtractor"

    def __init__(self, model: Any, extractor: Any) -> None:
        super().__init__(model.encoder, extractor)
        self.model.embed_positions.requires_grad_(False)

    def forward(self, samples: Tensor) -> Tensor:
        model = self.model
        mels = self.inputs(samples, WINDOW, padding="longest")
        frames = F.gelu(model.conv2(F.gelu(model.conv1(mels)))).mT
        frames = frames + model.embed_positions.weight[: frames.shape[1]]
        for layer in model.layers:
            frames = layer(frames, None)
        return model.layer_norm(frames)


class AstEncoder(Encoder):
    """The Audio Spectrogram Transformer as a keyword teacher's encoder, run on a clip without padding to 10 s.

    The special tokens are dropped, and the patches averaged over frequency.
    """

    extractor_class = "ASTFeatureExtractor"

    def forward(self, samples: Tensor) -> Tensor:
        config, embeddings = self.model.config, self.model.embeddings
        self.extractor.max_length = max(1 + (samples.shape[1] - WINDOW) // HOP, config.patch_size)
        patches = embeddings.patch_embeddings(self.inputs(samples, WINDOW + (config.patch_size - 1) * HOP))
        rows, columns = embeddings.get_shape(config)
        special, grid = embeddings.position_embeddings.split([2, rows * columns], 1)
        special = torch.cat([embeddings.cls_token, embeddings.distillation_token], 1) + special
        grid = grid.unflatten(1, (rows, columns))[:, :, : patches.shape[1] // rows].flatten(1, 2)
        tokens = torch.cat([special.expand(len(patches), -1, -1), patches + grid], 1)
        for layer in self.model.layers:
            tokens = layer(tokens, None)
        return self.model.layernorm(tokens)[:, 2:].unflatten(1, (rows, -1)).mean(1)


class Wav2Vec2Encoder(Encoder):
    """A wav2vec 2.0 encoder, with its convolutional front end frozen and its own masking turned off."""

    extractor_class = "Wav2Vec2FeatureExtractor"

    def __init__(self, model: Any, extractor: Any) -> None:
        super().__init__(model, extractor)
        model.config.apply_spec_augment = False  # the clips come augmented
        model.config.layerdrop = 0.0
        model.freeze_feature_encoder()

    def forward(self, samples: Tensor) -> Tensor:
        return self.model(self.inputs(samples, WINDOW)).last_hidden_state


_FAMILIES: dict[str, type[Encoder]] = {
    "audio-spectrogram-transformer": AstEncoder,
    "whisper": WhisperEncoder,
    "wav2vec2": Wav2Vec2Encoder,
}


def pretrained_encoder(name: str) -> Encoder:
    """Load an AST, Whisper or wav2vec2 encoder from a hub name or a folder in transformers' format."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source: dict[str, Any] = {"revision": hub_revisions.revision_of(name), "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **source)
        hub_revisions.remember(name, config)
        if config.model_type not in _FAMILIES:
            raise ValueError(f"it is of type {config.model_type}")
        model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **(source | NO_OUTSIDE_CODE))
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name, **source)
    except Exception as error:  # transformers passes on the errors of the hub client and of each file format
        raise FirstwordError(
            f"{name}: not an AST, Whisper or wav2vec2 model that loads ({first_line(error)})"
        ) from error
    if extractor.sampling_rate != SAMPLE_RATE:
        raise FirstwordError(f"{name}: it takes {extractor.sampling_rate} Hz audio; a teacher must take 16000")
    return _FAMILIES[config.model_type](model, extractor)


def describe_encoder(encoder: Encoder) -> dict[str, Any]:
    """What `blank_encoder` needs, without the path that the model came from."""
    config = encoder.model.config.to_dict()
    extractor = encoder.extractor.to_dict()
    return {
        "config": {key: value for key, value in config.items() if key not in ("_name_or_path", "id2label", "label2id")},
        "extractor": {key: value for key, value in extractor.items() if isinstance(value, int | float | str)},
    }


def blank_encoder(description: dict[str, Any]) -> Encoder:
    """Build the encoder that `describe_encoder` described, with random weights."""
    family = _FAMILIES[description["config"]["model_type"]]
    config = transformers.AutoConfig.for_model(**description["config"])
    if family is WhisperEncoder:
        config.decoder_layers = 0
    extractor = getattr(transformers, family.extractor_class).from_dict(description["extractor"])
    return family(transformers.AutoModel.from_config(config, **NO_OUTSIDE_CODE), extractor)


def small_encoder() -> Encoder:
    """A two-layer Whisper encoder with random weights, for runs that download nothing."""
    sizes = {"d_model": 64, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 128}
    config = {"model_type": "whisper", "decoder_attention_heads": 2, "init_std": 0.06} | sizes
    return blank_encoder({"config": config, "extractor": {}})
