"""The loss of a transducer's conversion. The teacher hears each recording alone, and its greedy path is the target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from firstword.asr.convert.excerpts import PRELUDE_SAMPLES, Excerpts, Piece
from firstword.asr.convert.objectives.hidden import hidden_loss, hidden_states, matched_blocks
from firstword.asr.convert.recipe import PUNCTUATION_WAIT_MS, ConvertDistillSettings
from firstword.asr.models.frontend import HOP
from firstword.asr.models.parakeet import OfflineParakeet, StreamingParakeet
from firstword.asr.models.transducer import Path
from firstword.losses import band_cells, delayed_token_kd, transducer_band
from firstword.runtime.asr.text import BLANK, is_punctuation


class _Targets(NamedTuple):
    """The teacher's paths through a batch, padded to U tokens."""

    paths: list[Path]
    tokens: Tensor
    """(B, U)"""
    earliest: Tensor
    """(B, U): with `latest`, the band of frames in which the student may write each."""
    latest: Tensor
    predicted: Tensor
    """(B, U + 1, width): the predictor's output after each number of them."""
    unlabelled: Tensor
    """(B, T): true over a recording of which the teacher wrote nothing.

    Parakeet TDT skips a tenth of the clips that begin in mid-sentence. A student that copied it would go deaf.
    """


class _Lesson(NamedTuple):
    """What the teacher made of one excerpt."""

    path: Path
    states: Tensor
    """(blocks, T, width): its hidden states."""
    counted: Tensor
    """(T, 1): where it has any."""
    unlabelled: Tensor


class TransducerObjective(nn.Module):
    """A transducer conversion's loss: the band, delayed distillation of each token, and hidden-state matching.

    L = (band_weight * L_band + token_weight * L_distill) / frames + hidden_weight * L_hidden. With revision, the first
    two terms are also taken on the look-ahead's frames.
    """

    is_punctuation: Tensor

    def __init__(
        self,
        student: StreamingParakeet,
        teacher: OfflineParakeet,
        tokens: Sequence[str],
        settings: ConvertDistillSettings,
    ) -> None:
        super().__init__()
        self.student, self._settings = student, settings
        self._frozen = (teacher,)  # not a submodule: it has no place in a checkpoint
        self._frame_ms = student.config.frame_ms
        self.register_buffer("is_punctuation", torch.tensor(list(map(is_punctuation, tokens))), persistent=False)

    def forward(self, batch: Excerpts) -> dict[str, Tensor]:
        student, settings = self.student, self._settings
        frames = batch.clean.shape[1] // student.frame_samples
        with torch.no_grad():
            lessons = [self._teach(pieces, frames) for pieces in batch.pieces]
            paths, states, counted, unlabelled = zip(*lessons, strict=True)
            targets = self._targets(list(paths), torch.stack(unlabelled))
        with hidden_states(student.encoder, settings) as student_states:
            output = student(student.features(batch.varied.to(student.device))[:, PRELUDE_SAMPLES // HOP :]).frames

        kept, *provisional = student.chunking.readings(output)
        losses = self._follow(kept, targets)
        loss = self._weighted(losses)
        if provisional:
            starts = range(student.chunking.chunk_frames, frames, student.chunking.chunk_frames)
            readings = (
                torch.cat([kept[:, :at], each[:, :-at]], 1) for at, each in zip(starts, provisional, strict=False)
            )
            losses["provisional"] = torch.stack(
                [self._weighted(self._follow(each, targets)) for each in readings]
            ).mean()
            loss = loss + settings.provisional_weight * losses["provisional"]
        if settings.hidden_weight:
            teacher_states = torch.stack(states, 1).unbind()
            losses["hidden"] = hidden_loss(student_states, teacher_states, student.chunking, torch.stack(counted))
            loss = loss + settings.hidden_weight * losses["hidden"]
        return {"loss": loss, **losses}

    def _weighted(self, losses: dict[str, Tensor]) -> Tensor:
        return self._settings.band_weight * losses["band"] + self._settings.token_weight * losses["distill"]

    def _teach(self, pieces: Sequence[Piece], frames: int) -> _Lesson:
        """Run the teacher on each piece by itself: given several talkers or languages, it would leave some out."""
        (teacher,) = self._frozen
        assert teacher.transducer is not None
        device = teacher.device
        states = torch.zeros(
            len(matched_blocks(teacher.encoder, self._settings)), frames, teacher.config.encoder.width, device=device
        )
        counted = torch.zeros(frames, 1, dtype=torch.bool, device=device)
        unlabelled = torch.zeros(frames, dtype=torch.bool, device=device)
        paths = [teacher.transducer.greedy(torch.empty(0, device=device))]
        for piece in pieces:
            with hidden_states(teacher.encoder, self._settings) as heard:
                path = teacher.transducer.greedy(teacher.whole(torch.from_numpy(piece.samples).to(device)))
            start = piece.start // teacher.frame_samples
            first, last = max(start, 0), min(start + heard[0].shape[1], frames)
            states[:, first:last] = torch.cat(heard)[:, first - start : last - start]
            counted[first:last] = True
            unlabelled[first:last] = not len(path.tokens)
            paths.append(path._replace(frames=(path.frames + start).clamp(min=first)))
        tokens, places, log_probs = map(torch.cat, zip(*paths, strict=True))
        places = places.cummax(0).values
        inside = places < frames
        return _Lesson(Path(tokens[inside], places[inside], log_probs[inside]), states, counted, unlabelled)

    def _targets(self, paths: list[Path], unlabelled: Tensor) -> _Targets:
        assert self.student.transducer is not None
        tokens = pad_sequence([path.tokens for path in paths], batch_first=True, padding_value=BLANK)
        places = pad_sequence([path.frames for path in paths], batch_first=True, padding_value=2**30)
        least, most, wait = (
            ms // self._frame_ms for ms in (self._settings.min_delay_ms, self._settings.tab_ms, PUNCTUATION_WAIT_MS)
        )
        # What follows shows whether a sentence has ended, so its mark may wait for that.
        following = F.pad(places, (0, 1), value=2**30)[:, 1:]
        waiting = torch.minimum(following + most, places + max(wait, most))
        latest = torch.where(self.is_punctuation[tokens], waiting, places + most)
        earliest = places + least if least else places - 1
        return _Targets(paths, tokens, earliest, latest, self.student.transducer.predictor.along(tokens), unlabelled)

    def _follow(self, reading: Tensor, targets: _Targets) -> dict[str, Tensor]:
        """The two terms for one (B, T, width) reading of the audio, each over the number of frames."""
        assert self.student.transducer is not None
        batch, frames, _ = reading.shape
        device = reading.device
        counts = torch.full((batch,), frames, device=device), (targets.tokens != BLANK).sum(1)
        cells = band_cells(targets.earliest, targets.latest, *counts)
        b, t, u = cells.nonzero(as_tuple=True)
        log_probs = self.student.transducer.joint(reading[b, t] + targets.predicted[b, u])
        choices = F.pad(F.pad(targets.tokens, (0, 1), value=BLANK)[b, u, None], (1, 0), value=BLANK)
        lattice = log_probs.new_zeros(*cells.shape, 2).index_put((b, t, u), log_probs.gather(1, choices))
        blanks = lattice[..., 0].masked_fill(targets.unlabelled[..., None], 0)
        band = transducer_band(blanks, lattice[..., :-1, 1], targets.earliest, targets.latest, *counts)

        rows = torch.zeros_like(cells, dtype=torch.long).index_put((b, t, u), torch.arange(len(b), device=device))
        least, most = (ms // self._frame_ms for ms in (self._settings.min_delay_ms, self._settings.tab_ms))
        delays = torch.arange(least, most + 1, device=device)
        allowed, wanted = [], []
        for row, path in zip(rows, targets.paths, strict=True):
            # Not punctuation, whose time is the band's to choose; nor a token that may still be to come at the end.
            (due,) = (~self.is_punctuation[path.tokens] & (path.frames + most < frames)).nonzero(as_tuple=True)
            allowed.append(row[path.frames[due, None] + delays, due[:, None]])
            wanted.append(path.log_probs[due])
        places = torch.cat(allowed)
        distill = delayed_token_kd(
            log_probs.index_select(0, places.flatten()).view(*places.shape, log_probs.shape[1]), torch.cat(wanted)
        )
        return {"band": band.sum() / (batch * frames), "distill": distill / (batch * frames)}
