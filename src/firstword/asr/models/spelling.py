"""Two aids for learning word pieces from little audio, in which most pieces are rare but their letters are not.

Both exist only in training: the exported model is the same without them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class LetterLoss(nn.Module):
    """An auxiliary CTC loss on the letters of each label, from a head of its own on an inner block."""

    def __init__(self, tokens: Sequence[str], width: int) -> None:
        super().__init__()
        spellings = ["" if token.startswith("<") else token for token in tokens]
        letters = {letter: index for index, letter in enumerate(sorted(set("".join(spellings))), start=1)}
        self._letters = [[letters[letter] for letter in spelling] for spelling in spellings]
        self.head = nn.Linear(width, 1 + len(letters))

    def forward(self, hidden: Tensor, frames: Tensor, labels: Tensor) -> Tensor:
        """The loss, summed over the batch. A label whose letters do not fit its frames counts 0.

        From hidden states (B, T, width), real frames (B,) and blank-padded labels (B, U).
        """
        spelled = [[letter for token in label for letter in self._letters[token]] for label in labels.tolist()]
        targets = torch.tensor(
            [letter for label in spelled for letter in label], dtype=torch.long, device=frames.device
        )
        log_probs = self.head(hidden).float().log_softmax(-1).transpose(0, 1)
        lengths = torch.tensor(list(map(len, spelled)), device=frames.device)
        return nn.functional.ctc_loss(log_probs, targets, frames, lengths, reduction="sum", zero_infinity=True)


def _spelling_features(token: str) -> set[str]:
    """A token's letters, its pairs of letters, and how it begins and ends. Special tokens have no spelling."""
    if token.startswith("<"):
        return set()
    framed = f"^{token}$"
    return {*token, framed[:3], *(framed[index : index + 2] for index in range(len(framed) - 1))}


class _SharedSpelling(nn.Module):
    """Helps rare tokens learn: their rows of the CTC head share a learned vector for each letter and letter pair."""

    members: Tensor
    starts: Tensor

    def __init__(self, features: list[list[int]], count: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.zeros(count, width))
        self.register_buffer("members", torch.tensor([index for own in features for index in own]), persistent=False)
        self.register_buffer("starts", torch.tensor([0, *map(len, features[:-1])]).cumsum(0), persistent=False)

    def forward(self, weight: Tensor) -> Tensor:
        return weight + nn.functional.embedding_bag(self.members, self.vectors, self.starts, mode="sum")


@contextmanager
def shared_spelling(head: nn.Linear, tokens: Sequence[str]) -> Iterator[None]:
    """Inside the block, the head's row for a token is its own weights plus a vector for each feature of its spelling.

    On leaving, the sum becomes the head's plain weight. A vocabulary of single characters has nothing to share.
    """
    spellings = [_spelling_features(token) if len(token) > 1 else set() for token in tokens]
    counts = Counter(feature for spelling in spellings for feature in spelling)
    shared = {feature: index for index, feature in enumerate(sorted(f for f, count in counts.items() if count > 1))}
    if not shared:
        yield
        return
    features = [sorted(shared[feature] for feature in spelling if feature in shared) for spelling in spellings]
    parametrize.register_parametrization(head, "weight", _SharedSpelling(features, len(shared), head.in_features))
    try:
        yield
    finally:
        parametrize.remove_parametrizations(head, "weight")
