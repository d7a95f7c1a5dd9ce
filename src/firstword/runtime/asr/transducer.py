"""Runs a transducer's predictor and joint network for many streams' searches at once.

A search cannot know what it will ask for until it has the last answer. So each is a generator, which yields a `Request`
and is sent the log-probabilities; and all that are waiting are answered by one run of each graph.
"""

from __future__ import annotations

import copy
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from firstword.runtime import bundle
from firstword.runtime.asr.text import BLANK
from firstword.runtime.networks import TransducerConfig
from firstword.runtime.samples import Floats

T = TypeVar("T")
_NOT_YET: Floats = np.empty(0, np.float32)


class Context:
    """What the predictor makes of a sequence of tokens. It is worked out when first asked for."""

    __slots__ = "output", "state", "token"

    def __init__(self, token: int, state: Floats) -> None:
        self.token = token
        self.state = state
        """The LSTM's: before `token`, and once there is an `output`, after it."""
        self.output = _NOT_YET


class Request(NamedTuple):
    """Asks for the (contexts, frames, C) log-probabilities of the next token, in each context at each frame."""

    contexts: Sequence[Context]
    frames: Floats


Searching = Generator[Request, Floats, T]


class Transducer:
    """A bundle's predictor and joint network. They are a small share of a step, so both engines use these graphs."""

    def __init__(self, folder: Path, config: TransducerConfig, precision: bundle.Precision, threads: int) -> None:
        self.config = config
        self._predictor = bundle.open_graph(folder / bundle.PREDICTORS[precision], threads)
        self._joint = bundle.open_graph(folder / bundle.JOINTS[precision], threads)
        self.start = Context(BLANK, np.zeros((config.layers, 2, config.width), np.float32))
        self._predict([self.start])

    def with_joint(self, path: Path) -> Transducer:
        """The same predictor, before another joint network."""
        other = copy.copy(self)
        other._joint = bundle.open_graph(path, threads=1)
        return other

    def run(self, searches: Sequence[Searching[T]]) -> list[T]:
        """Run the searches to their ends, and return what each returns."""
        results: dict[int, T] = {}
        answers: dict[int, Floats | None] = dict.fromkeys(range(len(searches)))
        while answers:
            requests = {}
            for index, answer in answers.items():
                try:
                    requests[index] = next(searches[index]) if answer is None else searches[index].send(answer)
                except StopIteration as done:
                    results[index] = done.value
            answers = dict(zip(requests, self._answer(list(requests.values())), strict=True)) if requests else {}
        return [results[index] for index in range(len(searches))]

    def _answer(self, requests: list[Request]) -> list[Floats]:
        if new := {context: None for request in requests for context in request.contexts if context.output is _NOT_YET}:
            self._predict(list(new))
        sums = [frames + context.output for contexts, frames in requests for context in contexts]
        (log_probs,) = self._joint.run(None, {"sums": np.concatenate(sums)})
        answers, first = [], 0
        for contexts, frames in requests:
            last = first + len(contexts) * len(frames)
            answers.append(log_probs[first:last].reshape(len(contexts), len(frames), -1))
            first = last
        return answers

    def _predict(self, contexts: list[Context]) -> None:
        tokens = np.array([context.token for context in contexts], np.int64)
        feed = {"tokens": tokens, "state": np.array([context.state for context in contexts])}
        for context, output, state in zip(contexts, *self._predictor.run(None, feed), strict=True):
            context.output, context.state = output.copy(), state.copy()  # a view would keep the whole batch alive
