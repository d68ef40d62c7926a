"""The paper's ROUGE-L and dist-1."""

import re
from collections.abc import Sequence

ROUGE_SIGNATURE = "F-measure, rouge_score's tokens (a-z and 0-9 only), no stemming"


def rouge_l(output: str, references: Sequence[str]) -> float:
    """The F-measure of the longest common subsequence, against the reference that gives the highest."""
    ours, *theirs = (re.findall("[a-z0-9]+", text.lower()) for text in [output, *references])
    return max(2 * _common_length(ours, words) / max(1, len(ours) + len(words)) for words in theirs)


def _common_length(first: list[str], second: list[str]) -> int:
    """The usual table of subsequence lengths, a row at a time, as the bits at which the row does not step up."""
    places: dict[str, int] = {}
    for index, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << index
    row = every = (1 << len(first)) - 1
    for word in second:
        hits = row & places.get(word, 0)
        row = ((row + hits) | (row - hits)) & every
    return len(first) - row.bit_count()


def dist1(output: str) -> float:
    words = output.split()
    return len(set(words)) / max(1, len(words))
