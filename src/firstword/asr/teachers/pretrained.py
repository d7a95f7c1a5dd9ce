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
from firstword.data.text import normalise
from firstword.loading import is_hub_name
from firstword.runtime.asr.text import WORD_MARK
from firstword.runtime.errors import FirstwordError, first_line
from firstword.runtime.samples import SAMPLE_RATE, Samples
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
            text = normalise(text).upper() if self._upper_case else normalise(text)
        ids = self._tokenizer(text, add_special_tokens=False).input_ids
        return [self._ids[index] for index in ids if index in self._ids]


def load_pretrained(name: str, auto_class: str = "AutoModelForCTC") -> tuple[Any, Any, Any]:
    """transformers' recogniser in float32, its feature extractor and its tokenizer."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = auto_class.removeprefix("AutoModelFor")
    try:
        model, loading = getattr(transformers, auto_class).from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **NO_OUTSIDE_CODE
        )
        features = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # transformers passes on the errors of the hub client and of each file format
        raise FirstwordError(f"{name}: not a {kind} model that transformers loads ({first_line(error)})") from error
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

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        model, self._features, tokenizer = load_pretrained(name)
        self.name = name if is_hub_name(name) else Path(name).resolve().name
        self.tokenizer = PretrainedTokenizer(tokenizer, model.config.vocab_size, model.config.pad_token_id)
        settings = [json.loads(self._features.to_json_string()), self.tokenizer.tokens]
        self.fingerprint = fingerprint(model, json.dumps(settings, sort_keys=True))
        self._model = model.to(device, dtype).eval()
        probe = np.random.default_rng(0).uniform(-0.1, 0.1, 2 * _PROBE_SAMPLES).astype(np.float32)
        frames = len(self.log_probs(probe)) - len(self.log_probs(probe[:_PROBE_SAMPLES]))
        self.frame_samples = round(_PROBE_SAMPLES / frames)

    @torch.no_grad()
    def log_probs(self, samples: Samples) -> Tensor:
        samples = np.pad(samples, (0, max(_SHORTEST_SAMPLES - len(samples), 0)))
        inputs = self._features(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        logits = self._model(**inputs.to(self._model.device, self._model.dtype)).logits[0]
        return logits.float().log_softmax(-1)[:, self.tokenizer.order].cpu()
