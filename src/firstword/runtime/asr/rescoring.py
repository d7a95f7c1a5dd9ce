"""Rescoring: the attention decoder chooses among the beam's hypotheses."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from firstword.runtime.asr.search import Hypothesis, Tokens
from firstword.runtime.asr.text import BLANK
from firstword.runtime.bundle import Decoding

if TYPE_CHECKING:
    import onnxruntime


class Rescorer:
    """Attention rescoring: ranks hypotheses by both directions of the decoder, and by their CTC scores."""

    def __init__(self, session: onnxruntime.InferenceSession, decoding: Decoding) -> None:
        self._session = session
        self._decoding = decoding

    def choose(self, hypotheses: list[Hypothesis], encoded: NDArray[np.float32]) -> Tokens:
        """The best of `hypotheses`, given the utterance's (T, width) encoded frames."""
        lengths = np.array([len(hypothesis.tokens) for hypothesis in hypotheses], np.int64)
        labels = np.full((len(hypotheses), lengths.max() + 1), BLANK, np.int64)
        for row, hypothesis in zip(labels, hypotheses, strict=True):
            row[: len(hypothesis.tokens)] = [token.id for token in hypothesis.tokens]
        forward, backward = self._session.run(None, {"encoded": encoded[None], "labels": labels, "lengths": lengths})[0]
        ctc = np.array([hypothesis.log_prob for hypothesis in hypotheses])
        reverse = self._decoding.reverse_weight
        scores = (1 - reverse) * forward + reverse * backward + self._decoding.ctc_weight * ctc
        return hypotheses[int(scores.argmax())].tokens
