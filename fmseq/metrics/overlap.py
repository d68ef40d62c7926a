"""ROUGE-L, edit distances, and how much a text repeats itself."""

from collections.abc import Iterable, Sequence

import regex
from rapidfuzz.distance import LCSseq, Levenshtein

from fmseq.metrics.units import Units, spaced

ROUGE_SIGNATURES = {
    "paper": "F-measure, rouge_score's tokens (a-z and 0-9 only), no stemming",
    "unicode": "F-measure, lower-cased words of any script, symbols, characters of unspaced scripts, no stemming",
    "whitespace": "F-measure, lower-cased words between spaces, and every other gap, no stemming",
}
_WORD = {
    "paper": regex.compile("[a-z0-9]+"),
    "unicode": regex.compile(r"[\p{L}\p{M}\p{N}]+|\p{So}"),
    "whitespace": regex.compile(r"\S+"),
}


def rouge_tokens(text: str, units: Units) -> list[str]:
    """The tokens that ROUGE compares. Under `unicode`, a text of mere punctuation keeps its punctuation."""
    text = spaced(text, units).lower()
    return list(_WORD[units].findall(text)) or (text.split() if units == "unicode" else [])


def rouge_l(output: list[str], references: Iterable[list[str]]) -> float:
    """The F-measure of the longest common subsequence of tokens, against the best-scoring reference."""
    return max(2 * LCSseq.similarity(output, tokens) / max(1, len(output) + len(tokens)) for tokens in references)


def edits(output: Sequence[str], references: Iterable[Sequence[str]]) -> tuple[int, int]:
    """An error rate's numerator and denominator: the edit distance to the closest reference, and its length."""
    distances = ((Levenshtein.distance(output, reference), len(reference)) for reference in references)
    return min(distances, key=lambda pair: pair[0])


def dist1(output: str) -> float:
    """Distinct words over all words."""
    words = output.split()
    return len(set(words)) / max(1, len(words))


def repeat_rate(text: str) -> float:
    """The share of words that equal the one before."""
    words = text.split()
    return sum(map(str.__eq__, words, words[1:])) / max(1, len(words))
