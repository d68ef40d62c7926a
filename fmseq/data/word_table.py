"""A baseline for editing tasks: replace each word by what the training pairs most often make of it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

import regex
from rapidfuzz import fuzz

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
    for _, start, end, target_start, target_end in SequenceMatcher(None, source, target, autojunk=False).get_opcodes():
        replacements += _paired(source[start:end], target[target_start:target_end])
    return replacements


def _paired(source: list[str], target: list[str]) -> list[str]:
    """Where a stretch changes its number of words, the most similar words go together."""
    if len(source) == len(target):
        return target
    replacements = [""] * len(source)
    unused = set(range(len(target)))
    links = itertools.product(range(len(source)), range(len(target)))
    for position, other in sorted(links, key=lambda link: -fuzz.ratio(source[link[0]], target[link[1]])):
        if other in unused and not replacements[position]:
            replacements[position] = target[other]
            unused.remove(other)
    return replacements
