"""How sure a model is of each word of an output, and the edits that turn the source into that output.

A confidence is a posterior over the model's own alternatives, as in speech recognition: the share of their probability
that agrees with the output at that place. So it needs nothing of a method but several candidates with scores.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import regex
from rapidfuzz.distance import LCSseq

from fmseq.data.sentences import Stretch
from fmseq.inference.documents import Document
from fmseq.metrics.outputs import TextCandidate
from fmseq.metrics.units import UNSPACED

# The length of the n-best list. A method that samples draws four times as many.
ALTERNATIVES = 8

_TOKEN = regex.compile(rf"[\w--[{UNSPACED}]]+|\s+|\X", regex.VERSION1)


@dataclass(frozen=True)
class Word:
    text: str
    start: int
    end: int
    """The word's place in the output."""
    confidence: float


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    """The stretch of the source that `text` replaces."""
    text: str
    confidence: float


@dataclass(frozen=True)
class Details:
    text: str
    confidence: float
    words: list[Word] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


class Difference(NamedTuple):
    old: Stretch
    new: Stretch


def differences(old: str, new: str) -> list[Difference]:
    """The stretches in which two texts differ. Each consists of whole words, signs and gaps."""
    tokens = [_TOKEN.findall(text) for text in (old, new)]
    old_starts, new_starts = (list(itertools.accumulate(map(len, side), initial=0)) for side in tokens)
    found = []
    for is_equal, group in itertools.groupby(LCSseq.opcodes(*tokens), lambda block: block.tag == "equal"):
        blocks = list(group)
        if not is_equal:
            in_old = Stretch(old_starts[blocks[0].src_start], old_starts[blocks[-1].src_end])
            in_new = Stretch(new_starts[blocks[0].dest_start], new_starts[blocks[-1].dest_end])
            found.append(Difference(in_old, in_new))
    return found


class Posterior:
    """One part's alternatives, each with its probability."""

    def __init__(self, alternatives: Sequence[TextCandidate]) -> None:
        # A search that finds too few texts repeats one.
        distinct = dict.fromkeys((each["text"], each["score"] or 0.0) for each in alternatives)
        best = max(score for _, score in distinct)
        weights = [(text, math.exp(score - best) if math.isfinite(best) else 1.0) for text, score in distinct]
        total = sum(weight for _, weight in weights)
        self._alternatives = [(text, weight / total) for text, weight in weights]

    def details(self, source: str, output: str) -> Details:
        disputes = [
            (probability, [difference.old for difference in differences(output, text)])
            for text, probability in self._alternatives
        ]

        def confidence(place: Stretch, counts_neighbours: bool) -> float:
            agreeing = (
                probability
                for probability, disputed in disputes
                if not any(_overlap(place, other, counts_neighbours) for other in disputed)
            )
            return round(sum(agreeing), 6)

        words = [
            Word(match[0], match.start(), match.end(), confidence(Stretch(*match.span()), False))
            for match in _TOKEN.finditer(output)
            if not match[0].isspace()
        ]
        edits = [
            Edit(*old, output[new.start : new.end], confidence(new, True)) for old, new in differences(source, output)
        ]
        return Details(
            output, round(sum(probability for probability, disputed in disputes if not disputed), 6), words, edits
        )

    def without_doubtful_edits(self, source: str, output: str, min_confidence: float) -> Details:
        details = self.details(source, output)
        sure = [edit for edit in details.edits if edit.confidence >= min_confidence]
        if len(sure) == len(details.edits):
            return details
        text = source
        for edit in reversed(sure):
            text = text[: edit.start] + edit.text + text[edit.end :]
        return replace(self.details(source, text), edits=sure, flags=["edits_withheld"])


def _overlap(one: Stretch, other: Stretch, counts_neighbours: bool) -> bool:
    """A deletion or an insertion has no length on one side, so there only its neighbours can be compared."""
    if counts_neighbours and not (one.length and other.length):
        return one.start <= other.end and other.start <= one.end
    return one.start < other.end and other.start < one.end


def joined_details(document: Document, parts: Sequence[Details], candidate: TextCandidate) -> Details:
    """The details of a whole text, from those of its parts. `candidate` is the whole text's."""
    *gaps, last = document.gaps
    text = ""
    words: list[Word] = []
    edits: list[Edit] = []
    for gap, part, details in zip(gaps, document.parts, parts, strict=True):
        text += gap
        offset = part.place.start
        words += [replace(word, start=word.start + len(text), end=word.end + len(text)) for word in details.words]
        edits += [replace(edit, start=edit.start + offset, end=edit.end + offset) for edit in details.edits]
        text += details.text

    source = document.text
    if leading := len(source) - len(source.lstrip()):
        edits.insert(0, Edit(0, leading, "", 1.0))
    if source != source.rstrip():
        edits.append(Edit(len(source.rstrip()), len(source), "", 1.0))
    flags = {
        "truncated": "truncated" in candidate or "source_truncated" in candidate,
        "split": len(parts) > 1,
        "unknown_characters": any(part.has_unknown for part in document.parts),
        "edits_withheld": any(details.flags for details in parts),
    }
    confidence = math.prod(details.confidence for details in parts)
    return Details(text + last, confidence, words, edits, [flag for flag, is_set in flags.items() if is_set])
