"""An n-gram language model of the training targets, stored as a trie that a search can walk token by token.

`fmseq.training.kneser_ney` estimates it. Its file holds only arrays of numbers.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from fmseq.core.files import atomic

FILE = "ngrams.npz"
# The model's own ids for a text's two ends, which no tokenizer gives.
BOS = -2
EOS = -1
# The trie's first node is the empty context. BOS sorts before all other tokens, so it is the second.
ROOT = 0
START = 1


@dataclass(frozen=True, eq=False)
class Ngrams:
    """Each array has an entry for each n-gram, sorted by order and then by tokens. A state is an n-gram's index."""

    tokens: np.ndarray
    """The n-gram's last token."""
    log_probs: np.ndarray
    """The last token's log-probability after the others. For `ROOT`, that of a token that no target has."""
    backoffs: np.ndarray
    """The log of the weight with which a token that never followed this n-gram is looked up after its suffix."""
    suffixes: np.ndarray
    """The n-gram without its first token."""
    states: np.ndarray
    """The state after the n-gram: its longest suffix, or itself, that any token followed."""
    children: np.ndarray
    """The n-grams that extend number i by a token are those from `children[i]` up to `children[i + 1]`."""

    @classmethod
    def load(cls, folder: Path) -> "Ngrams":
        with np.load(folder / FILE) as arrays:
            return cls(**arrays)

    def save(self, folder: Path) -> None:
        with atomic(folder / FILE) as scratch, scratch.open("wb") as file:
            np.savez(file, **{field.name: getattr(self, field.name) for field in fields(self)})

    def __len__(self) -> int:
        return len(self.tokens) - 1

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        """A copy leaves out `step`, which cannot be copied."""
        return Ngrams, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def step(self) -> Callable[[int, int], tuple[float, int]]:
        """From a state and a token to the token's log-probability, and the state after it.

        A search calls it fifty times a sentence. So it is a closure over memoryviews, which give one number fastest.
        """
        tokens, log_probs, backoffs, suffixes, states, children = (
            getattr(self, field.name).data for field in fields(self)
        )
        unigrams = {tokens[index]: (log_probs[index], states[index]) for index in range(START, children[START])}
        unseen = log_probs[ROOT], ROOT

        def step(state: int, token: int) -> tuple[float, int]:
            backoff = 0.0
            while state != ROOT:
                stop = children[state + 1]
                index = bisect_left(tokens, token, children[state], stop)
                if index < stop and tokens[index] == token:
                    return backoff + log_probs[index], states[index]
                backoff += backoffs[state]
                state = suffixes[state]
            log_prob, state = unigrams.get(token, unseen)
            return backoff + log_prob, state

        return step

    def next_log_probs(self, state: int, size: int, end: int) -> np.ndarray:
        """The log-probability in `state` of each token of a vocabulary of this `size`, in which `end` is EOS."""
        if state == ROOT:
            log_probs = np.full(size, self.log_probs[ROOT])
        else:
            log_probs = self.backoffs[state] + self.next_log_probs(self.suffixes[state], size, end)
        followers = slice(max(self.children[state], START + 1), self.children[state + 1])
        tokens = self.tokens[followers]
        log_probs[np.where(tokens == EOS, end, tokens)] = self.log_probs[followers]
        return log_probs
