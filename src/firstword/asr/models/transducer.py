"""A transducer's two small networks: the predictor, which reads the tokens so far, and the joint network."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from firstword.runtime.asr.text import BLANK
from firstword.runtime.networks import TransducerConfig


class Predictor(nn.Module):
    """An LSTM over the tokens so far. Each layer's gates are one matrix, so that they are rounded like any other."""

    def __init__(self, config: TransducerConfig, classes: int) -> None:
        super().__init__()
        self.state_shape = config.layers, 2, config.width
        self.embedding = nn.Embedding(classes, config.width)
        self.gates = nn.ModuleList(nn.Linear(2 * config.width, 4 * config.width) for _ in range(config.layers))
        self.project = nn.Linear(config.width, config.width)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Read one more token of each of B sequences. Return the (B, width) outputs, and the new state.

        A sequence starts with the blank, and a state of zeros: (B, layers, hidden and cell, width).
        """
        hidden = self.embedding(tokens)
        layers = []
        for index, gates in enumerate(self.gates):
            admit, keep, candidate, expose = gates(torch.cat([hidden, state[:, index, 0]], 1)).float().chunk(4, 1)
            cell = keep.sigmoid() * state[:, index, 1] + admit.sigmoid() * candidate.tanh()
            hidden = expose.sigmoid() * cell.tanh()
            layers.append(torch.stack([hidden, cell], 1))
        return self.project(hidden), torch.stack(layers, 1)

    def along(self, labels: Tensor) -> Tensor:
        """(B, U) tokens to (B, U + 1, width): the output before each of them, and after the last."""
        state = torch.zeros(len(labels), *self.state_shape, device=labels.device)
        outputs = []
        for tokens in nn.functional.pad(labels, (1, 0), value=BLANK).T:
            output, state = self(tokens, state)
            outputs.append(output)
        return torch.stack(outputs, 1)


class Joint(nn.Module):
    """Gives the next token's log-probabilities, from the sum of an encoder frame and the predictor's output."""

    def __init__(self, config: TransducerConfig, classes: int) -> None:
        super().__init__()
        self.tokens = nn.Linear(config.width, classes)

    def forward(self, sums: Tensor) -> Tensor:
        return self.tokens(sums.relu()).float().log_softmax(-1)


class Path(NamedTuple):
    """The tokens that a transducer wrote for one clip."""

    tokens: Tensor
    """(U,)"""
    frames: Tensor
    """(U,): where each was written."""
    log_probs: Tensor
    """(U, C): what each was chosen from."""


class Transducer(nn.Module):
    """All of a transducer that follows its encoder.

    A token-and-duration transducer (TDT) also says how many frames to move on. A stream cannot know what it would skip,
    so a converted model has no `durations`, and moves on by one frame at each blank.
    """

    def __init__(self, config: TransducerConfig, classes: int, skips: bool) -> None:
        super().__init__()
        self.config, self.classes = config, classes
        self.predictor = Predictor(config, classes)
        self.joint = Joint(config, classes)
        self.durations = nn.Linear(config.width, len(config.durations)) if skips and config.durations else None

    def forward(self, sums: Tensor) -> Tensor:
        """The joint network's (B, C) log-probabilities. With `durations`, a last column has the frames to skip."""
        log_probs = self.joint(sums)
        if self.durations is None:
            return log_probs
        steps = torch.tensor(self.config.durations, dtype=log_probs.dtype, device=sums.device)
        return torch.cat([log_probs, steps[self.durations(sums.relu()).argmax(1, keepdim=True)]], 1)

    @torch.no_grad()
    def greedy(self, frames: Tensor) -> Path:
        """The greedy path through one clip's (T, width) frames."""
        blank = torch.full((1,), BLANK, device=frames.device)
        predicted, state = self.predictor(blank, torch.zeros(1, *self.predictor.state_shape, device=frames.device))
        places, choices = [], [torch.empty(0, self.classes, device=frames.device)]
        at = on_this_frame = 0
        while at < len(frames):
            log_probs, steps = self(frames[at] + predicted).tensor_split([self.classes], 1)
            token, step = log_probs.argmax(1), int(steps.sum())
            if token != BLANK:
                places.append(at)
                choices.append(log_probs)
                predicted, state = self.predictor(token, state)
                on_this_frame += 1
            if step or token == BLANK or on_this_frame == self.config.max_tokens_per_frame:
                at, on_this_frame = at + max(step, 1), 0
        chosen_from = torch.cat(choices)
        return Path(chosen_from.argmax(1), torch.tensor(places, dtype=torch.long, device=frames.device), chosen_from)
