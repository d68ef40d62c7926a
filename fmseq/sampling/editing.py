"""From the editor's labels to its text. Needs no torch."""

from typing import Any

import numpy as np

from fmseq.data.verbatim import CAPITAL, SPACED
from fmseq.data.vocabulary import Vocabulary
from fmseq.sampling import prefix_search as ctc
from fmseq.sampling.candidate import Candidate

# A frame's labels: the blank, a KEEP for each change of style, a token that cannot be written, and those that can.
CHANGES = (0, SPACED, CAPITAL)
BLANK, KEEP, UNWRITABLE, WRITTEN = 0, 1, 1 + len(CHANGES), 2 + len(CHANGES)
# The search tries so many of a frame's labels, and none with less than this share of the best one's probability.
LABELS_TRIED, LEAST_SHARE = 6, 0.01


def writable(vocabulary: Vocabulary) -> list[int]:
    """The id of each label from `WRITTEN` on. With a tokenizer that is not verbatim, any token can be written."""
    if vocabulary.written is None:
        return sorted(set(range(vocabulary.size)) - vocabulary.reserved)
    return sorted({vocabulary.pad, *vocabulary.written})


def kept(ids: Any, change: int, vocabulary: Vocabulary) -> Any:
    """What a KEEP with this change of style makes of source tokens. Only verbatim tokens have a style."""
    size = vocabulary.size
    return ids % size + size * ((ids // size) ^ (change * (vocabulary.written is not None)))


class Editing:
    def __init__(self, vocabulary: Vocabulary, frames: int, marks: list[int]) -> None:
        """`frames` are those of one token. The last of the `marks` follows a source, and the others go before it."""
        self._vocabulary, self._frames, self._before = vocabulary, frames, len(marks) - 1
        self._written = writable(vocabulary)

    def candidate(
        self, source: list[int], labels: np.ndarray, log_probs: np.ndarray, beam: int, passes: int
    ) -> Candidate:
        """Search the `labels` of a source with its marks, (frames, tried), of which the likeliest comes first."""
        probabilities = np.exp(log_probs[: len(source) * self._frames])
        places = np.nonzero(probabilities >= LEAST_SHARE * probabilities[:, :1])
        frames: list[list[ctc.Label]] = [[] for _ in probabilities]
        for frame, label, probability in zip(
            places[0].tolist(), labels[places].tolist(), probabilities[places].tolist(), strict=True
        ):
            position = frame // self._frames
            if KEEP <= label < UNWRITABLE:
                token, origin = kept(source[position], CHANGES[label - KEEP], self._vocabulary), position - self._before
            else:
                token, origin = ctc.BLANK if label == BLANK else self._written[label - WRITTEN], -1
            frames[frame].append(ctc.Label(token, probability, origin))
        found = ctc.prefix_search(frames, beam)
        return Candidate(found.tokens, found.log_prob, passes, copied=found.origins)
