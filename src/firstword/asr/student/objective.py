"""The loss of a recogniser: CTC, attention and delayed distillation."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from accelerate.utils import send_to_device
from torch import Tensor, nn

from firstword.asr.models.attention import Chunking
from firstword.asr.models.frontend import FRAME_MS, with_margins
from firstword.asr.models.network import Network
from firstword.asr.models.spelling import LetterLoss
from firstword.asr.student.batches import Batch
from firstword.asr.student.recipe import StudentRecipe
from firstword.losses import delayed_kd, peak_first

_LONGEST_DYNAMIC_CHUNK = 25


class Objective(nn.Module):
    """The training loss of a new student, or of our own teacher.

    L = lambda * L_ctc + (1 - lambda) * L_attention + alpha * L_distill.

    Each term is a mean over the batch's real frames, so one alpha suits utterances of any length. A recipe may
    add CTC on letters, and Peak-first.
    """

    def __init__(self, network: Network, recipe: StudentRecipe, tokens: Sequence[str], streaming: bool) -> None:
        super().__init__()
        self.network, self._recipe = network, recipe
        self._chunking = recipe.streaming.chunking if streaming else None
        self._dynamic_chunks = recipe.streaming.dynamic_chunks if streaming else recipe.teacher.dynamic_chunks
        self.letters = LetterLoss(tokens, recipe.encoder.width) if recipe.loss.letter_weight else None

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.losses_and_output(batch)[0]

    def losses_and_output(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """The loss and its terms by name, and the CTC log-probabilities (B, T, C)."""
        network = self.network
        weights = self._recipe.loss
        distill = self._recipe.distill
        batch = send_to_device(batch, network.head.weight.device)
        features = network.features(with_margins(batch.samples))
        features = features.gather(1, batch.feature_source[..., None].expand_as(features))
        features = features * batch.kept_frames[:, :, None] * batch.kept_bins[:, None]
        inner = []
        blocks = network.encoder.blocks
        with blocks[len(blocks) // 2].register_forward_hook(lambda _, __, output: inner.append(output[0])):
            log_probs, encoded, _ = network(features, self._next_chunking(), batch.frames)

        frames = batch.frames.sum()
        ctc = F.ctc_loss(log_probs.transpose(0, 1), batch.labels, batch.frames, batch.label_lengths, reduction="sum")
        losses = {"ctc": ctc / frames}
        loss = weights.ctc_weight * losses["ctc"]
        if network.decoder is not None:
            scores = network.decoder(encoded, batch.frames, batch.labels, batch.label_lengths, weights.label_smoothing)
            forward, backward = -scores.sum(1) / frames
            losses["attention"] = (1 - weights.reverse_weight) * forward + weights.reverse_weight * backward
            loss = loss + (1 - weights.ctc_weight) * losses["attention"]
        if self.letters is not None:
            losses["letters"] = self.letters(inner[0], batch.frames, batch.labels) / frames
            loss = loss + weights.letter_weight * losses["letters"]
        if weights.peak_first_weight and self._chunking:
            losses["peak_first"] = peak_first(log_probs, batch.frames)
            loss = loss + weights.ctc_weight * weights.peak_first_weight * losses["peak_first"]
        if batch.targets is not None and distill.weight:
            losses["distill"] = delayed_kd(
                log_probs,
                batch.targets.dense(log_probs.shape[2]),
                batch.frames,
                max_delay=distill.tab_ms // FRAME_MS,
                min_delay=distill.min_delay_ms // FRAME_MS,
                direction=distill.direction,
            )
            loss = loss + distill.weight * losses["distill"]
        return {"loss": loss, **losses}, log_probs

    def _next_chunking(self) -> Chunking | None:
        """With dynamic chunks, as in U2++: full context for half the batches, and 1 to 25 frames for the rest."""
        if not (self.training and self._dynamic_chunks):
            return self._chunking
        chunk = int(torch.randint(1, 2 * _LONGEST_DYNAMIC_CHUNK + 1, ()))
        return self._recipe.streaming.chunking._replace(chunk_frames=chunk) if chunk <= _LONGEST_DYNAMIC_CHUNK else None
