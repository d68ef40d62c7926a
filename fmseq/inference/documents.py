"""A user's text as the parts that a model reads, and the way back from the parts' outputs to one text."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fmseq.data import sentences
from fmseq.data.sentences import Stretch
from fmseq.data.spans import Masked
from fmseq.data.tokenizers import Tokenizer
from fmseq.metrics.outputs import TextCandidate

Encode = Callable[[Sequence[str]], list[list[int]]]


@dataclass
class Part:
    place: Stretch
    masked: Masked
    tokens: int = 0
    has_unknown: bool = False
    """Whether the model reads a character that its vocabulary lacks."""

    @property
    def needs_the_model(self) -> bool:
        """A source that is nothing but copied spans, such as a URL alone, is its own output."""
        return bool(self.masked.text.strip()) or not self.masked.spans


@dataclass(frozen=True)
class Document:
    text: str
    parts: list[Part]
    is_truncated: bool = False
    """Whether a part has more tokens than the model reads."""

    @property
    def gaps(self) -> list[str]:
        """What comes before each part, and after the last. Whitespace around the whole text is left out."""
        edges = [0, *itertools.chain.from_iterable(part.place for part in self.parts), len(self.text)]
        gaps = [self.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        return [gaps[0].lstrip(), *gaps[1:-1], gaps[-1].rstrip()]

    def joined(self, candidates: Sequence[TextCandidate]) -> TextCandidate:
        """One candidate for the whole text, from one for each part."""
        *gaps, last = self.gaps
        joined = candidates[0].copy()
        joined["text"] = "".join(gap + part["text"] for gap, part in zip(gaps, candidates, strict=True)) + last
        if len(candidates) > 1:
            scores = [part["score"] for part in candidates]
            joined["score"] = None if None in scores else sum(filter(None, scores))
            joined["passes"] = sum(part["passes"] for part in candidates)
            joined["sequential"] = max(part["sequential"] for part in candidates)
        if any("truncated" in part for part in candidates):
            joined["truncated"] = True
        if self.is_truncated:
            joined["source_truncated"] = True
        return joined


def documents_of(texts: Sequence[str], tokenizer: Tokenizer, limit: int | None, encode: Encode) -> list[Document]:
    """Split and mask the texts as the tokenizer's profile says. A `limit` of None is for a model without tokens."""
    profile = tokenizer.profile if limit else None

    def part_of(text: str, place: Stretch) -> Part:
        if not profile:
            return Part(place, Masked(text))
        return Part(place, Masked.of(tokenizer.clean_source(text[place.start : place.end]), profile))

    def measure(parts: list[Part], encode: Encode) -> None:
        read = [part for part in parts if part.needs_the_model]
        for part, ids in zip(read, encode([part.masked.text for part in read]), strict=True):
            part.tokens = len(ids)
            part.has_unknown = not tokenizer.unseen.isdisjoint(ids)

    def fitting(text: str, part: Part) -> list[Part]:
        """Halve a part until the model can read all of it."""
        if not (profile and profile.in_order and limit and part.tokens > limit and part.place.length > 1):
            return [part]
        halves = [part_of(text, place) for place in sentences.cut(text, part.place, part.place.length // 2)]
        measure(halves, tokenizer.encode)
        return [piece for half in halves for piece in fitting(text, half)]

    by_text = []
    for text in texts:
        places = sentences.parts_of(text, profile) if profile else [sentences.stripped(text, 0, len(text))]
        by_text.append([part_of(text, place) for place in places])
    if limit:
        measure(list(itertools.chain.from_iterable(by_text)), encode)
    documents = []
    for text, parts in zip(texts, by_text, strict=True):
        parts = [piece for part in parts for piece in fitting(text, part)]
        documents.append(Document(text, parts, any(part.tokens > (limit or 0) for part in parts)))
    return documents
