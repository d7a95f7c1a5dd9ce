"""Delayed knowledge distillation for a transducer: the Temporal Alignment Buffer as a band around the teacher's path.

A transducer's lattice has a cell (t, u) for frame t with u tokens written. There it either writes token u and stays on
the frame, or writes a blank and moves to the next one.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

_LOG_ZERO = -1e9


def band_cells(earliest: Tensor, latest: Tensor, frame_counts: Tensor, token_counts: Tensor) -> Tensor:
    """(B, T, U + 1): true for the cells that `transducer_band` reads, so that the joint network need run on no other.

    The arguments are that function's; T is the largest of `frame_counts`.
    """
    frames = torch.arange(int(frame_counts.max()), device=earliest.device)[:, None]
    written = torch.arange(earliest.shape[1] + 1, device=earliest.device)
    all_written = (written == token_counts[:, None])[:, None]
    in_band = (frames >= F.pad(earliest, (1, 0))[:, None]) & ((frames <= F.pad(latest, (0, 1))[:, None]) | all_written)
    return in_band & (frames < frame_counts[:, None, None]) & (written <= token_counts[:, None])[:, None]


def transducer_band(
    blank_log_probs: Tensor,
    token_log_probs: Tensor,
    earliest: Tensor,
    latest: Tensor,
    frame_counts: Tensor,
    token_counts: Tensor,
) -> Tensor:
    """(B,): minus the log of the summed probability of the paths that write every token within its band.

    A token whose band reaches past the last frame may be left unwritten, as a stream would still be waiting for it.
    Whatever lies outside `band_cells` takes no part.

    Args:
        blank_log_probs: (B, T, U + 1), the blank's in each cell.
        token_log_probs: (B, T, U), that of token u in cell (t, u).
        earliest: (B, U), the first frame at which each token may be written.
        latest: (B, U), the last.
        frame_counts: (B,) real frames, the largest of them T.
        token_counts: (B,) real tokens.
    """
    batch, frames, tokens = token_log_probs.shape
    cells = band_cells(earliest, latest, frame_counts, token_counts)
    if blank_log_probs.shape != cells.shape or (batch, frames, tokens + 1) != cells.shape:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (blank_log_probs, token_log_probs, earliest))
        raise ValueError(f"expected shapes (B, T, U + 1), (B, T, U) and (B, U), got {shapes}")
    blanks = torch.where(cells, blank_log_probs.double(), 0)
    waited = F.pad(blanks.cumsum(1), (0, 0, 1, 0))  # from frame 0 up to each frame, with u tokens written
    may_write = cells[..., :-1] & cells[..., 1:]
    writes = torch.where(may_write, token_log_probs.double(), _LOG_ZERO)

    reached = [waited[..., 0]]  # the forward variable, a row of T + 1 frames at a time
    for token in range(tokens):
        arrivals = F.pad(reached[-1][:, :-1] + writes[..., token], (0, 1), value=_LOG_ZERO)
        reached.append(waited[..., token + 1] + (arrivals - waited[..., token + 1]).logcumsumexp(1))
    at_end = torch.stack(reached, 2)[torch.arange(batch, device=cells.device), frame_counts]

    written = torch.arange(tokens + 1, device=cells.device)
    is_due = F.pad(latest < frame_counts[:, None], (0, 1)) & (written < token_counts[:, None])
    may_end = (is_due.flip(1).cumsum(1).flip(1) == 0) & (written <= token_counts[:, None])
    return -torch.where(may_end, at_end, _LOG_ZERO).logsumexp(1).to(blank_log_probs.dtype)


def delayed_token_kd(student_log_probs: Tensor, teacher_log_probs: Tensor) -> Tensor:
    """The sum over tokens of the least KL(teacher || student) among the frames at which the student may write each.

    Args:
        student_log_probs: (U, K, C), in cell (t[u] + k, u), where t[u] is the frame at which the teacher wrote token u.
        teacher_log_probs: (U, C), in cell (t[u], u). No gradient reaches it.
    """
    teacher = teacher_log_probs.detach().exp()
    cross_entropy = -(student_log_probs * teacher[:, None]).sum(2)
    return (cross_entropy.amin(1) + torch.xlogy(teacher, teacher).sum(1)).sum()
