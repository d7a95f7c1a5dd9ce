"""Any CTC model that transformers loads, as a teacher."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from firstword.asr.tokens import BLANK_TOKEN
from firstword.data.text import as_spoken
from firstword.loading import is_hub_name
from firstword.progress import note
from firstword.runtime.asr.text import WORD_MARK
from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.samples import SAMPLE_RATE, Samples
from firstword.training import hub_revisions
from firstword.training.fingerprint import fingerprint
from firstword.training.teachers import NO_OUTSIDE_CODE

_SHORTEST_SAMPLES = 3200  # convolutional front ends fail on less than their window
_PROBE_SAMPLES = 15360  # 960 ms: a whole number of frames at every usual rate


class PretrainedTokenizer:
    """A transformers tokenizer, renumbered so that the blank comes first."""

    def __init__(self, tokenizer: Any, classes: int, blank: int) -> None:
        self._tokenizer = tokenizer
        self.order = [blank, *(index for index in range(classes) if index != blank)]
        self._ids = {theirs: ours for ours, theirs in enumerate(self.order) if theirs != blank}
        self.tokens = [BLANK_TOKEN, *(self._spelling(index) for index in self.order[1:])]
        letters = "".join(token for token in self.tokens if not token.startswith("<"))
        self._upper_case = letters.isupper()
        self._keeps_case = not self._upper_case and letters != letters.lower()

    def _spelling(self, index: int) -> str:
        token = self._tokenizer.convert_ids_to_tokens(index) if index < len(self._tokenizer) else None
        if token is None:
            return f"<unused{index}>"
        if token == getattr(self._tokenizer, "word_delimiter_token", None):
            return WORD_MARK
        if token in self._tokenizer.all_special_tokens:
            return f"<{token.strip('<>[]')}>"
        return str(token).replace(" ", WORD_MARK)

    def encode(self, text: str) -> list[int]:
        if not self._keeps_case:
            text = as_spoken(text).upper() if self._upper_case else as_spoken(text)
        ids = self._tokenizer(text, add_special_tokens=False).input_ids
        return [self._ids[index] for index in ids if index in self._ids]


def load_pretrained(
    name: str, auto_class: str = "AutoModelForCTC", language: str | None = None
) -> tuple[Any, Any, Any]:
    """transformers' recogniser in float32, its feature extractor and its tokenizer. `language` is MMS's."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = auto_class.removeprefix("AutoModelFor")
    source: dict[str, Any] = {"revision": hub_revisions.revision_of(name), "trust_remote_code": False}
    adapter: dict[str, Any] = {"target_lang": language, "ignore_mismatched_sizes": True} if language else {}
    try:
        model, loading = getattr(transformers, auto_class).from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **(source | adapter | NO_OUTSIDE_CODE)
        )
        features = transformers.AutoFeatureExtractor.from_pretrained(name, **source)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
        if language:
            tokenizer.set_target_lang(language)
    except Exception as error:  # transformers passes on the errors of the hub client and of each file format
        raise FirstwordError(f"{name}: not a {kind} model that transformers loads ({first_line(error)})") from error
    hub_revisions.remember(name, model.config)
    if not language and (usual := getattr(tokenizer, "target_lang", None)):
        note(f"{name} has many languages, and is in {usual}; for another, add its code to the name, as in {name}:fra")
    if any("head" in key for key in loading["missing_keys"]):
        raise FirstwordError(f"{name}: it has no trained {kind} head; name a checkpoint fine-tuned for recognition")
    if features.sampling_rate != SAMPLE_RATE:
        raise FirstwordError(f"{name}: it takes {features.sampling_rate} Hz audio; a teacher must take 16000")
    for key, parameter in model.named_parameters():
        if key in loading["missing_keys"]:
            parameter.data.zero_()  # wav2vec2's unused mask embedding is random on every load
    return model, features, tokenizer


class PretrainedTeacher:
    """A CTC checkpoint that transformers loads and runs, as a frozen teacher."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype, language: str | None = None) -> None:
        model, self._features, tokenizer = load_pretrained(name, language=language)
        self.name = (name if is_hub_name(name) else Path(name).resolve().name) + (f":{language}" if language else "")
        self._model = model.eval()
        self.tokenizer = PretrainedTokenizer(tokenizer, model.config.vocab_size, self._find_blank(tokenizer))
        settings = [json.loads(self._features.to_json_string()), self.tokenizer.tokens]
        self.fingerprint = fingerprint(model, json.dumps(settings, sort_keys=True))
        self._model = model.to(device, dtype)
        probe = np.random.default_rng(0).uniform(-0.1, 0.1, 2 * _PROBE_SAMPLES).astype(np.float32)
        frames = len(self.log_probs(probe)) - len(self.log_probs(probe[:_PROBE_SAMPLES]))
        self.frame_samples = round(_PROBE_SAMPLES / frames)

    def _find_blank(self, tokenizer: Any) -> int:
        """The one that its config names, unless another special token is clearly what it gives for silence."""
        config = self._model.config
        named = config.pad_token_id if getattr(config, "blank_token_id", None) is None else config.blank_token_id
        silence = np.random.default_rng(0).normal(0, 1e-4, _PROBE_SAMPLES).astype(np.float32)
        share, heard = self._their_log_probs(silence).exp().mean(0).max(0)
        if share > 0.5 and int(heard) in tokenizer.all_special_ids and int(heard) != _delimiter_id(tokenizer):
            return int(heard)
        if named is None:
            raise FirstwordError(f"{self.name}: its config names no blank, as blank_token_id or pad_token_id")
        return int(named)

    def log_probs(self, samples: Samples) -> Tensor:
        return self._their_log_probs(samples)[:, self.tokenizer.order].cpu()

    @torch.no_grad()
    def _their_log_probs(self, samples: Samples) -> Tensor:
        samples = np.pad(samples, (0, max(_SHORTEST_SAMPLES - len(samples), 0)))
        inputs = self._features(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return self._model(**inputs.to(self._model.device, self._model.dtype)).logits[0].float().log_softmax(-1)


def _delimiter_id(tokenizer: Any) -> int | None:
    """wav2vec2's space is a special token too, and some models give it for silence."""
    return getattr(tokenizer, "word_delimiter_token_id", None)
