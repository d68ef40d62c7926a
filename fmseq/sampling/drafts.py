"""A draft of a text, and the place in it from which to go on once the text has departed from it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

# A place whose last tokens are the text's last tokens counts as this many edits nearer, for each of up to so many.
MATCH_BONUS, LONGEST_MATCH = 1.5, 3
# A head's guess replaces the draft's token only above this probability.
SURE = 0.5

# A token with its probability.
Guess = tuple[int, float]


@dataclass(frozen=True)
class AlignedDraft:
    """A draft, with two tables over its prefixes that follow the text token by token."""

    tokens: np.ndarray
    distances: np.ndarray
    """The edit distance from the text to each prefix."""
    matches: np.ndarray
    """The length of the text's longest suffix with which each prefix ends."""

    @classmethod
    def of(cls, tokens: list[int]) -> "AlignedDraft":
        return cls(np.array(tokens, np.int64), np.arange(len(tokens) + 1), np.zeros(len(tokens) + 1, np.int64))

    def after(self, tokens: Iterable[int]) -> "AlignedDraft":
        """Once the text has these further tokens."""
        if not len(self.tokens):
            return self
        distances, matches, steps = self.distances, self.matches, np.arange(len(self.distances))
        for token in tokens:
            is_same, inserted = self.tokens == token, distances + 1
            inserted[1:] = np.minimum(inserted[1:], distances[:-1] + ~is_same)
            distances = np.minimum.accumulate(inserted - steps) + steps
            matches = np.concatenate([[0], (matches[:-1] + 1) * is_same])
        return AlignedDraft(self.tokens, distances, matches)

    def rest(self) -> list[int]:
        """What follows the prefix that is nearest to the text."""
        costs = self.distances - MATCH_BONUS * self.matches.clip(max=LONGEST_MATCH)
        return list(self.tokens[costs.argmin() :].tolist())

    def continuation(self, guesses: list[Guess], end: int) -> list[int]:
        """The tokens to check next, up to and with `end`: the heads' sure `guesses`, and otherwise the draft's."""
        draft, tokens = self, []
        for guess, probability in guesses:
            tokens.append(guess if probability > SURE else [*draft.rest(), guess][0])
            if tokens[-1] == end:
                return tokens
            draft = draft.after(tokens[-1:])
        return [*tokens, *draft.rest(), end]
