"""Decoding the editor's frames: from their labels to a text, by CTC's prefix search or by sampling."""

import numpy as np

from fmseq.data.verbatim import CAPITAL, SPACED
from fmseq.data.vocabulary import Vocabulary
from fmseq.sampling import prefix_search
from fmseq.sampling.arrays import Array, download
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.ctc import draw_paths
from fmseq.sampling.prefix_search import Lattice
from fmseq.sampling.settings import SAMPLING_TEMPERATURE

# A frame's labels: the blank, a KEEP for each change of style, a token that cannot be written, and those that can.
CHANGES = (0, SPACED, CAPITAL)
BLANK = 0
KEEP = 1
UNWRITABLE = KEEP + len(CHANGES)
WRITTEN = UNWRITABLE + 1
# The search tries so many of a frame's labels, and none with less than this share of the best one's probability.
LABELS_TRIED = 6
LEAST_SHARE = 0.01


def writable(vocabulary: Vocabulary) -> list[int]:
    """The id of each label from `WRITTEN` on. With a tokenizer that is not verbatim, any token can be written."""
    if vocabulary.written is None:
        return sorted(set(range(vocabulary.size)) - vocabulary.reserved)
    return sorted({vocabulary.pad, *vocabulary.written})


def kept(ids: Array, change: int, vocabulary: Vocabulary) -> Array:
    """What a KEEP with this change of style makes of source tokens. Only verbatim tokens have a style."""
    size = vocabulary.size
    if vocabulary.written is None:
        return ids
    return ids % size + size * ((ids // size) ^ change)


class Editing:
    def __init__(self, vocabulary: Vocabulary, frames: int, marks: list[int]) -> None:
        """Each token has `frames` frames. The last of the special tokens `marks` follows a source; the others lead."""
        self._vocabulary = vocabulary
        self._frames = frames
        self._prefix_length = len(marks) - 1
        self._written = writable(vocabulary)

    def candidates(
        self, sources: list[list[int]], top: tuple[Array, Array], log_probs: Array | None, keys: Array, beam: int
    ) -> list[Candidate]:
        """Without a language model, a source's first candidate is searched for, and each further one is sampled.

        Only sampling needs all `log_probs`, (sources, frames, labels).
        """
        count = len(keys) // len(sources)
        drawn = draw_paths(log_probs, keys, SAMPLING_TEMPERATURE) if count > 1 else ()
        top_scores, top_labels, *sampled = download(*top, *drawn)
        candidates = []
        for row, lattice in enumerate(self.lattices(sources, (top_scores, top_labels), beam)):
            text = prefix_search.prefix_search(lattice, beam)[0]
            candidates.append(Candidate(text.tokens, text.score, 1, copied=text.origins))
            for number in range(1, count):
                scores, labels = (array[row, number, :, None] for array in sampled)
                text = prefix_search.prefix_search(self._lattice(sources[row], scores, labels), 1)[0]
                candidates.append(Candidate(text.tokens, text.score, 0, copied=text.origins))
        return candidates

    def lattices(self, sources: list[list[int]], top: tuple[Array, Array], beam: int) -> list[Lattice]:
        """`sources` include their special tokens.

        `top` holds the best labels' log-probabilities and the labels, each (sources, frames, tried), the best first.
        """
        scores, labels = download(*top)
        return [self._lattice(ids, scores[row, :, :beam], labels[row, :, :beam]) for row, ids in enumerate(sources)]

    def _lattice(self, source: list[int], log_probs: np.ndarray, labels: np.ndarray) -> Lattice:
        probabilities = np.exp(log_probs[: len(source) * self._frames])
        places = np.nonzero(probabilities >= LEAST_SHARE * probabilities[:, :1])
        frames: Lattice = [[] for _ in probabilities]
        for frame, label, probability in zip(
            places[0].tolist(), labels[places].tolist(), probabilities[places].tolist(), strict=True
        ):
            position = frame // self._frames
            if KEEP <= label < UNWRITABLE:
                token = kept(source[position], CHANGES[label - KEEP], self._vocabulary)
                frames[frame].append((token, probability, position - self._prefix_length))
            else:
                token = prefix_search.BLANK if label == BLANK else self._written[label - WRITTEN]
                frames[frame].append((token, probability, prefix_search.WRITTEN))
        return frames
