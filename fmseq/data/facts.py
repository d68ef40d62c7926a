"""The facts about a user's pairs from which the candidates, and their settings, are chosen."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel
from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from fmseq.data.pairs import Pair
from fmseq.data.profiling import is_editing, words_of

SAMPLED_PAIRS = 1000
# A word that is replaced by one that is this much like it, out of 100, is respelled.
LEAST_LIKENESS = 60
# The commonest words of the languages on which T5 was pretrained. They make up about a quarter of a text.
T5_WORDS = {
    *("the", "of", "and", "to", "is", "in", "that", "it", "you", "with", "for", "was", "i", "this", "are", "on"),
    *("der", "die", "das", "und", "ist", "nicht", "ein", "eine", "einem", "mit", "ich", "zu", "den", "auf", "sie"),
    *("le", "les", "et", "est", "une", "des", "du", "pas", "je", "il", "dans", "pour", "vous", "qui", "au"),
}
LEAST_SHARE_OF_T5_WORDS = 0.1


class Facts(BaseModel, frozen=True, defer_build=True):
    pairs: int
    valid_rows: int
    source_words: float
    target_words: float
    characters: float
    """The means over the pairs. The characters are those of both sides."""
    mostly_copies: bool
    respells: bool
    """Whether most edits lie within words."""
    suits_t5: bool
    """Whether a side has sentences in a language that T5 knows."""

    @classmethod
    def of(cls, sample: Sequence[Pair], pairs: int, valid_rows: int) -> "Facts":
        sources, targets = ([words_of(pair[side]) for pair in sample] for side in (0, 1))
        mostly_copies = is_editing(sample)
        return cls(
            pairs=pairs,
            valid_rows=valid_rows,
            source_words=fmean(map(len, sources)),
            target_words=fmean(map(len, targets)),
            characters=fmean(len(source) + len(target) for source, target in sample),
            mostly_copies=mostly_copies,
            respells=mostly_copies and _respells(sources, targets),
            suits_t5=any(map(_is_known_to_t5, (sources, targets))),
        )

    @property
    def words(self) -> float:
        """About how many tokens a pair has, in words. Single words are spelled out, so there its letters count."""
        return self.characters / 2 if self.source_words < 2 else self.source_words + self.target_words


def _respells(sources: list[list[str]], targets: list[list[str]]) -> bool:
    respelled = 0
    edited = 0
    for source, target in zip(sources, targets, strict=True):
        for edit in Levenshtein.editops(source, target):
            edited += 1
            if edit.tag == "replace":
                respelled += fuzz.ratio(source[edit.src_pos], target[edit.dest_pos]) >= LEAST_LIKENESS
    return 2 * respelled > edited


def _is_known_to_t5(texts: list[list[str]]) -> bool:
    known = [word for words in texts if len(words) > 2 for word in words if word in T5_WORDS]
    return len(set(known)) > 2 and len(known) >= LEAST_SHARE_OF_T5_WORDS * sum(map(len, texts))
