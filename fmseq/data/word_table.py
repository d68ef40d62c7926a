"""A baseline for editing tasks: replace each word by what the training pairs most often make of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import regex
from rapidfuzz.distance import Levenshtein

from fmseq.data.pairs import Pair
from fmseq.metrics.units import UNSPACED, composed

_WORD = regex.compile(rf"(\s*)([\w--[{UNSPACED}]]+|\S)", regex.VERSION1)


class WordTable:
    def __init__(self, pairs: Iterable[Pair]) -> None:
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for pair in pairs:
            source, target = ([word for _, word in _WORD.findall(composed(text))] for text in pair)
            for word, replacement in zip(source, _aligned(source, target), strict=True):
                counts[word][replacement] += 1
        # In a tie the word stays as it is.
        self._replacements = {
            word: max(seen, key=lambda replacement: (seen[replacement], replacement == word))
            for word, seen in counts.items()
        }

    def __call__(self, source: str) -> str:
        words = ((gap, self._replacements.get(word, word)) for gap, word in _WORD.findall(composed(source)))
        return "".join(gap + word for gap, word in words if word).strip()


def _aligned(source: list[str], target: list[str]) -> list[str]:
    """The target word for each source word, which is empty for a deletion. Insertions belong to no word."""
    if len(source) == len(target):
        return target
    replacements = []
    for block in Levenshtein.opcodes(source, target):
        if block.tag == "delete":
            replacements += [""] * (block.src_end - block.src_start)
        elif block.tag != "insert":
            replacements += target[block.dest_start : block.dest_end]
    return replacements
