"""Keeping the spans that a task copies, such as numbers and URLs, whatever the model makes of them.

Before the model reads a source, each unfamiliar span is replaced by a *stand-in* that the model has learned to copy, or
is cut out if there is none. Afterwards the spans are put back into the output, and so is any that the model lost.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import regex
from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from fmseq.data.profile import TextProfile
from fmseq.metrics.units import UNSPACED, composed

_URL_PATH = r"""(?:[^\s<>"()]|\([^\s<>"()]{0,200}\))+(?<![.,;:!?'\]])"""
PATTERNS = {
    "markup": r"</?[A-Za-z][^<>]{0,1000}>|&#?\w{1,30};",
    "placeholder": r"\{\{[^{}]{0,100}\}\}|\$?\{[^{}\s]{0,100}\}|%(?:\(\w{1,100}\)|\d\$)?[sd]\b",
    "email": r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+",
    "url": rf"\b(?:[a-z]{{3,5}}://|www\.|(?<![.-])(?:[\w-]{{1,63}}\.){{1,4}}[a-z]{{2,6}}/){_URL_PATH}",
    "emoji": r"(?:(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[\d#*]\ufe0f?\u20e3)\X)+",
    "number": r"\d+(?:[.,:/-]\d+)*",
}
# Two further kinds have no pattern: a word with a character that no training source had, and such a character alone.
UNSEEN_WORD = "unseen word"
UNSEEN_SIGN = "unseen sign"

SPANS = regex.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in PATTERNS.items()))
# Every span has one of these characters. Looking for them is several times as fast as looking for spans.
_HINT = regex.compile(r"[\d<&{%@/\xa9\xae\u203c-\U0001faff]|www\.")
_END_OF_A_NUMBER = regex.compile(r"\d[.,:/-]?$")
_OPENING = regex.compile(r"^(?:</?|&)")
_LETTER = regex.compile(rf"[\p{{L}}\p{{M}}--[{UNSPACED}]]", regex.VERSION1)
# A stretch of the output that is this much like a lost span, out of 100, is taken for what the model made of that span.
LEAST_LIKENESS = 70


class Match(NamedTuple):
    kind: str
    start: int
    end: int
    value: str


class Span(NamedTuple):
    kind: str
    value: str
    """The source's own characters. Those of a span that is cut out include the whitespace that goes with it."""
    shown: str
    """What the model reads: the value, a stand-in or nothing."""
    start: int
    """The position in the text that the model reads."""


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


def find_spans(text: str) -> list[Match]:
    if not _HINT.search(text):
        return []
    return [Match(str(match.lastgroup), match.start(), match.end(), match[0]) for match in SPANS.finditer(text)]


def shape_of(match: Match) -> str:
    """What similar spans share: `0,000` for 4,600. All addresses have one shape, so that no profile spells one out."""
    if match.kind == "number":
        return regex.sub(r"\d", "0", match.value)
    return "" if match.kind in ("url", "email") else match.value


class Masked:
    """A source as the model reads it, and the way back from the model's output."""

    def __init__(
        self, text: str, spans: list[Span] | None = None, profile: TextProfile | None = None, source: str = ""
    ) -> None:
        self.text = text
        self.spans = spans or []
        self._profile = profile
        self._source = source

    @classmethod
    def of(cls, original: str, profile: TextProfile) -> "Masked":
        source = _with_plain_spaces(original, profile)
        text = ""
        spans: list[Span] = []
        position = 0
        stand_ins: dict[str, str] = {}
        for match in _copied_matches(source, profile):
            text += source[position : match.start]
            position = match.end
            shown = stand_ins.get(match.value)
            if shown is None:
                shown = stand_ins[match.value] = _shown(match, source, set(stand_ins.values()), profile)
            if shown[:1].isdigit() and _END_OF_A_NUMBER.search(text[-2:]):  # What kept two numbers apart was cut out.
                shown = ""
            value = match.value
            if not shown and spans and not spans[-1].shown and spans[-1].start == len(text):
                value = spans.pop().value + value  # Neighbours are cut out together.
            following = source[position : position + 1]
            if not shown and not text:  # It takes the whitespace after it along.
                rest = source[position:]
                gap = rest.removesuffix(rest.lstrip())
                value += gap
                position += len(gap)
            elif not shown and not following.isalnum():  # It takes the whitespace before it along.
                value = text.removeprefix(text.rstrip()) + value
                text = text.rstrip()
            spans.append(Span(match.kind, value, shown, len(text)))
            text += shown
        return cls(text + source[position:], spans, profile, original)

    def restored(self, output: str) -> str:
        """The model's output, with each of the source's spans in it. An edited text also keeps its kinds of space."""
        text = self._with_spans(output)
        if not (self._profile and self._profile.mostly_copies):
            return text
        plain = _with_plain_spaces(self._source, self._profile)
        if plain == self._source:
            return text
        characters = list(text)
        for block in Levenshtein.opcodes(plain, text):
            if block.tag == "equal":
                characters[block.dest_start : block.dest_end] = self._source[block.src_start : block.src_end]
        return "".join(characters)

    def _with_spans(self, output: str) -> str:
        if not self.spans:
            return output
        assert self._profile
        text = ""
        position = 0
        for start, end, value in sorted(_Restoring(self, output, self._profile).replacements(), key=_place_of):
            text += output[position : max(position, start)] + value
            position = max(position, end)
        return text + output[position:]


def _with_plain_spaces(source: str, profile: TextProfile) -> str:
    """The model reads a space for whitespace that it has never seen, such as a tab or a no-break space."""
    if source.isprintable() or " " not in profile.characters:
        return source
    return "".join(" " if each.isspace() and each not in profile.characters else each for each in source)


def _is_of_a_word(character: str) -> bool:
    return character.isdigit() or bool(_LETTER.match(character))


def _place_of(replacement: Replacement) -> tuple[int, int]:
    return replacement.start, replacement.end


def _copied_matches(source: str, profile: TextProfile) -> list[Match]:
    """The spans that must come through, in their order."""
    found = find_spans(source)
    matches = [match for match in found if _is_copied(match, profile)]
    if UNSEEN_SIGN not in profile.copied or profile.characters.issuperset(composed(source)):
        return matches
    starts = [0, *(match.end for match in found)]
    ends = [*(match.start for match in found), len(source)]
    for start, end in zip(starts, ends, strict=True):
        matches += _unseen_matches(source, start, end, profile)
    return sorted(matches, key=lambda match: match.start)


def _is_copied(match: Match, profile: TextProfile) -> bool:
    return match.kind in profile.copied and shape_of(match) not in profile.copied[match.kind].changed


def _unseen_matches(source: str, start: int, end: int, profile: TextProfile) -> Iterator[Match]:
    """The unseen characters between two positions. Where sources have several words, one takes its word along."""

    def is_letter(position: int) -> bool:
        return start <= position < end and bool(_LETTER.match(source, position))

    def is_seen(position: int) -> bool:
        return source[position] in profile.characters

    done = start
    for character in regex.finditer(r"\X", source, pos=start, endpos=end):
        first, last = character.span()
        if first < done or profile.characters.issuperset(composed(character[0])):
            continue
        kind = UNSEEN_SIGN
        if " " in profile.characters and (is_letter(first) or (is_letter(first - 1) and is_letter(last))):
            kind = UNSEEN_WORD
            while first > done and is_letter(first - 1):
                first -= 1
            while is_letter(last) or (is_letter(last + 1) and not is_seen(last)):
                last += 1
        done = last
        yield Match(kind, first, last, source[first:last])


def _shown(match: Match, source: str, taken: set[str], profile: TextProfile) -> str:
    """What the model reads for a span."""
    kind = profile.copied[match.kind]
    if shape_of(match) in kind.familiar:
        return match.value
    folded = source.casefold()
    free = (word for word in kind.stand_ins if word not in taken and word.casefold() not in folded)
    if match.kind == "markup":  # A closing tag stands for a closing tag, and so on.
        free = (tag for tag in free if _OPENING.findall(tag) == _OPENING.findall(match.value))
    return next(free, "")


class _Restoring:
    """Finds where in one output each span belongs."""

    def __init__(self, masked: Masked, output: str, profile: TextProfile) -> None:
        self._source = masked.text
        self._spans = masked.spans
        self._output = output
        self._matches = [match for match in find_spans(output) if _is_copied(match, profile)]
        self._placed: list[Replacement] = []

    def replacements(self) -> list[Replacement]:
        # 1. Where the model copied what it was shown, that becomes the source's value again.
        lost: list[Span] = []
        for shown in dict.fromkeys(span.shown for span in self._spans if span.shown):
            spans = [span for span in self._spans if span.shown == shown]
            copies = self._copies_of(shown)
            self._placed += [Replacement(start, end, spans[0].value) for start, end in copies]
            if len(copies) < len(spans):
                spans.sort(
                    key=lambda span: min((abs(start - self._aligned(span.start)) for start, _ in copies), default=0)
                )
                lost += spans[len(copies) :]

        # 2. A lost span replaces what the model made of it, or else is inserted.
        for span in sorted(lost, key=lambda span: span.start):
            remnant = self._stray_match(span, len(lost)) or self._garbled(span)
            self._placed.append(Replacement(*remnant, span.value) if remnant else self._inserted(span))

        # 3. A span that was cut out goes back between its neighbours.
        for span in self._spans:
            if not span.shown:
                position = self._boundary(span.start)
                self._placed.append(Replacement(position, position, span.value))
        return self._placed

    def _copies_of(self, shown: str) -> list[tuple[int, int]]:
        if shown.isalpha():
            # The model may have inflected the name.
            ending = "" if regex.search(rf"{shown}\w", self._source) else r"\p{Ll}{0,3}"
            places = [match.span() for match in regex.finditer(f"(?i:{shown}){ending}", self._output)]
        else:
            places = [(match.start, match.end) for match in self._matches if match.value == shown]
        return [place for place in places if self._is_free(*place)]

    def _is_free(self, start: int, end: int) -> bool:
        return not any(other.start < end and start < other.end for other in self._placed)

    def _stray_match(self, span: Span, lost: int) -> tuple[int, int] | None:
        """The likeliest span of the same kind that the source does not have, such as 460 for 46000."""
        strays = [match for match in self._matches if match.kind == span.kind and self._is_free(match.start, match.end)]
        if not strays:
            return None
        expected = self._aligned(span.start)
        best = max(strays, key=lambda match: (fuzz.ratio(match.value, span.shown), -abs(match.start - expected)))
        start, end = best.start, best.end
        if len(strays) > lost:  # The model may have broken one number into several.
            for stray in strays:
                if end <= stray.start <= end + 1:
                    end = stray.end
            for stray in reversed(strays):
                if start - 1 <= stray.end <= start:
                    start = stray.start
        return start, end

    def _garbled(self, span: Span) -> tuple[int, int] | None:
        """The stretch of the output that is nearly what the model was shown."""
        found = fuzz.partial_ratio_alignment(span.shown, self._output, score_cutoff=LEAST_LIKENESS)
        if not found or span.kind == "number":
            return None
        stretch = self._output[found.dest_start : found.dest_end]
        start = self._word_start(found.dest_start + len(stretch) - len(stretch.lstrip()))
        end = self._word_end(found.dest_end - len(stretch) + len(stretch.rstrip()))
        is_new = self._output[start:end] not in self._source.replace(span.shown, " ")
        return (start, end) if is_new and self._is_free(start, end) else None

    def _inserted(self, span: Span) -> Replacement:
        """A lost span, with a space on each side on which the source has one and the output lacks it."""
        position = self._boundary(span.start)
        end = span.start + len(span.shown)
        before, after = self._output[:position][-1:], self._output[position:][:1]
        text = span.value
        if before.strip() and (self._source[: span.start][-1:].isspace() or not span.start):
            text = f" {text}"
        if after.isalnum() and not self._source[end:][:1].isalnum():
            text = f"{text} "
        return Replacement(position, position, text)

    def _boundary(self, position: int) -> int:
        """The place in the output for a position of the source: a word's end for a word's end, and so on."""
        if position in (0, len(self._source)):
            return len(self._output) if position else 0
        before = self._source[position - 1]
        after = self._source[position]
        if before.isspace():
            aligned = self._word_start(self._aligned(position))
            return len(self._output) - len(self._output[aligned:].lstrip())
        aligned = min(self._aligned(position - 1) + 1, len(self._output))
        if not _is_of_a_word(after):
            return len(self._output[: self._word_end(aligned)].rstrip())
        return aligned if _is_of_a_word(before) else self._word_start(aligned)

    def _word_start(self, position: int) -> int:
        while self._is_within_a_word(position):
            position -= 1
        return position

    def _word_end(self, position: int) -> int:
        while self._is_within_a_word(position):
            position += 1
        return position

    def _is_within_a_word(self, position: int) -> bool:
        around = self._output[max(0, position - 1) : position + 1]
        return len(around) == 2 and position > 0 and all(map(_is_of_a_word, around))

    def _aligned(self, position: int) -> int:
        return self._alignment[position]

    @cached_property
    def _alignment(self) -> list[int]:
        """For each position of the source, that in the output by the cheapest edits. A translation's are rough."""
        positions: list[int] = []
        for block in Levenshtein.opcodes(self._source, self._output):
            length = block.src_end - block.src_start
            positions += [min(block.dest_start + offset, block.dest_end) for offset in range(length)]
        return [*positions, len(self._output)]
