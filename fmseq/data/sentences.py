"""Splitting a long text into parts like those that a model was trained on.

The libraries for this need to be told the language, and expect ordinary case and spacing. Here the training sources
tell which words are abbreviations, and whether a sentence may start in lower case.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from fmseq.data.pairs import Pair
from fmseq.data.profile import TextProfile
from fmseq.data.spans import find_spans

# A training pair with a longer source is split, if both sides have as many sentences.
LONG_PAIR = 400
# The two sides of such a pair's parts differ in length by at most this factor more than the whole pair's do.
MOST_IMBALANCE = 2

_CLOSING = r"""["'\u2019\u201c\u201d\xab\xbb)\]\u300d\u300f]{0,3}(?:</\w{1,20}>){0,3}"""
_SENTENCE_END = regex.compile(
    rf"(?<word>(?<![\w.])[\w.]{{0,8}})?(?<mark>[.!?\u2026\u061f\u0964]){_CLOSING}(?<gap>\s+)(?=\S)"
    rf"|[\u3002\uff01\uff1f]{_CLOSING}(?<gap>\s*)(?=\S)"
)
# Initials, and words such as Dr and U.S, are abbreviations in any text.
_ABBREVIATION = regex.compile(r"\p{Lu}\p{Ll}?|(?:\p{L}\.)+\p{L}")
_LINE_BREAK = regex.compile(r"[^\S\xa0\u2007\u202f]")
# Where a sentence that is too long is cut, the best first: after a clause, between words, and between characters.
_CUTS = [
    regex.compile(f"(?r){pattern}") for pattern in (r"(?<=[,;:])\s+|(?<=[\uff0c\u3001\uff1b])", r"\s+", r"(?=\P{M})")
]


class Stretch(NamedTuple):
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start


def abbreviation_form(word: str) -> str:
    """A word as a profile lists it. Any number is 0, as a language may write its ordinals with a period."""
    return "0" if word.isdigit() else word.casefold()


def sentences_of(text: str, within: Stretch, abbreviations: list[str], capitalized: bool) -> list[Stretch]:
    sentences = []
    start = within.start
    for match in _SENTENCE_END.finditer(text, within.start, within.end):
        word = match["word"] or ""
        is_abbreviation = _ABBREVIATION.fullmatch(word) or abbreviation_form(word) in abbreviations
        if (match["mark"] == "." and is_abbreviation) or (capitalized and text[match.end()].islower()):
            continue
        sentences.append(Stretch(start, match.start("gap")))
        start = match.end()
    return [*sentences, Stretch(start, within.end)]


def stripped(text: str, start: int, end: int) -> Stretch:
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return Stretch(start, start + len(part.strip()))


def parts_of(text: str, profile: TextProfile) -> list[Stretch]:
    """The stretches that the model answers one by one. What lies between them is whitespace or has no word."""
    whole = stripped(text, 0, len(text))
    if not profile.in_order:
        return [whole]
    text = _with_solid_spans(text)
    parts = [part for line in _lines(text, whole, profile) for part in _parts_of_line(text, line, profile)]
    if len(parts) == 1:
        return parts
    return [part for part in parts if any(map(str.isalnum, text[part.start : part.end]))] or [whole]


def _with_solid_spans(text: str) -> str:
    """The text with no whitespace inside a tag or a placeholder, so that no part ends there."""
    if "<" not in text and "{" not in text:
        return text
    characters = list(text)
    for match in find_spans(text):
        characters[match.start : match.end] = regex.sub(r"\s", "_", match.value)
    return "".join(characters)


def _lines(text: str, whole: Stretch, profile: TextProfile) -> list[Stretch]:
    """Split at the whitespace that no training source has. That is a line break or a tab, or even any space."""
    unseen = [character for character in set(text) - profile.characters if _LINE_BREAK.match(character)]
    if not unseen:
        return [whole]
    lines = regex.finditer(f"[^{''.join(unseen)}]+", text)
    return [line for line in (stripped(text, *match.span()) for match in lines) if line.length] or [whole]


def _parts_of_line(text: str, line: Stretch, profile: TextProfile) -> Iterator[Stretch]:
    sentences = sentences_of(text, line, profile.abbreviations, profile.capitalized)
    if len(sentences) <= profile.most_sentences and line.length <= profile.most_length:
        yield line
        return
    groups: list[list[Stretch]] = []
    for sentence in sentences:
        has_room = groups and len(groups[-1]) < profile.usual_sentences
        if has_room and sentence.end - groups[-1][0].start <= profile.most_length:
            groups[-1].append(sentence)
        else:
            groups.append([sentence])
    for group in groups:
        rest = Stretch(group[0].start, group[-1].end)
        while rest.length > profile.most_length:
            first, rest = cut(text, rest, profile.usual_length)
            yield first
        yield rest


def cut(text: str, stretch: Stretch, length: int) -> tuple[Stretch, Stretch]:
    """Cut a stretch of at least two characters so that its first part has about this `length`."""
    last = min(stretch.start + length + length // 2, stretch.end - 1)
    first = min(stretch.start + max(1, length // 2), last)
    gap = next(filter(None, (pattern.search(text, first, last + 1) for pattern in _CUTS)), None)
    position = min(gap.start(), last) if gap else last
    return stripped(text, stretch.start, position), stripped(text, position, stretch.end)


def split_long_pairs(pairs: Iterable[Pair], profile: TextProfile) -> Iterator[Pair]:
    """Replace each long pair by its pairs of sentences, where those clearly correspond."""
    for source, target in pairs:
        if not profile.in_order or len(source) <= LONG_PAIR:
            yield source, target
            continue
        sources, targets = (_sentence_texts(text, profile) for text in (source, target))
        ratio = len(target) / len(source)
        parts = list(zip(sources, targets, strict=False))
        is_balanced = all(
            1 / MOST_IMBALANCE < ratio * len(one) / max(1, len(other)) < MOST_IMBALANCE for one, other in parts
        )
        if len(sources) == len(targets) and is_balanced:
            yield from parts
        else:
            yield source, target


def _sentence_texts(text: str, profile: TextProfile) -> list[str]:
    sentences = sentences_of(text, stripped(text, 0, len(text)), profile.abbreviations, profile.capitalized)
    return [text[start:end] for start, end in sentences]
