"""Learning a `TextProfile` from a task's training pairs: what the targets copy, and how a source is built."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import regex
from rapidfuzz.distance import LCSseq

from fmseq.data import sentences
from fmseq.data.pairs import Pair, reservoir_sample, stratified_sample
from fmseq.data.profile import CopiedKind, TextProfile
from fmseq.data.spans import PATTERNS, UNSEEN_SIGN, UNSEEN_WORD, Match, find_spans, shape_of
from fmseq.metrics.units import composed, spaced, without_whitespace

PROFILED_PAIRS = 20_000
ALIGNED_PAIRS = 1000
ALIGNED_UNITS = 50

# An editing task's targets have this share of their characters from their sources. QQP's paraphrases have about 0.6.
EDITING = 0.75
# They also keep this share of their sources, as any short label's letters can be found in a long text.
LEAST_OF_THE_SOURCE = 0.5
# In translations, the two sides' lengths correlate strongly, and the positions of linked words at least weakly.
LEAST_LENGTH_CORRELATION = 0.75
LEAST_ORDER_CORRELATION = 0.15
# Texts of about one length show no correlation. There the log of the lengths' ratio must have a small deviation.
MOST_SPREAD = 0.25

# A kind of span is protected if this share of its occurrences, on both sides, are on the other side too.
COPIED = 0.9
# A shape is left to the model if less than this share of its own occurrences are.
CHANGED = 0.8
# Fewer occurrences than this, on both sides together, show nothing.
FEWEST_OCCURRENCES = 10
MOST_STAND_INS = 10
# A longer value, such as a telephone number or a link, may be private. A profile lists none.
LONGEST_NUMBER_LISTED = 4
LONGEST_LISTED = 30
# The kinds that stand in a sentence as a name does, so that a name can stand in for them.
LIKE_NAMES = ("url", "email", "placeholder", UNSEEN_WORD)

_WORD = regex.compile(r"\w+")
_NAME = regex.compile(r"(?<=\w )\p{Lu}\p{Ll}{4,}\b")
_WORD_WITH_PERIOD = regex.compile(r"\b(\w{1,5})\.\s+\S")


def learn_profile(pairs: Iterable[Pair], earlier: TextProfile | None = None) -> TextProfile:
    """`earlier` is the profile of a model that trains further. That model still knows its characters and lengths."""
    alphabet = set(earlier.alphabet if earlier else "")

    def noting_characters(pair: Pair) -> Pair:
        alphabet.update(composed(pair[0]))
        return pair

    sample = reservoir_sample(map(noting_characters, pairs), PROFILED_PAIRS)
    few = stratified_sample(sample, ALIGNED_PAIRS)
    mostly_copies = is_editing(few)
    in_order = mostly_copies or _are_parallel(few)
    sources = [source for source, _ in sample]
    profile = TextProfile(
        alphabet="".join(sorted(alphabet)),
        mostly_copies=mostly_copies,
        in_order=in_order,
        copied=_copied_kinds(sample, in_order or _share_their_words(few)),
        capitalized=sum(source[:1].islower() for source in sources) < len(sources) / 20,
        abbreviations=_abbreviations(sources),
        usual_sentences=1,
        most_sentences=1,
        usual_length=1,
        most_length=1,
    )
    sizes = _sizes([source for source, _ in sentences.split_long_pairs(sample, profile)], profile)
    if earlier:
        sizes |= {key: max(sizes[key], getattr(earlier, key)) for key in ("most_sentences", "most_length")}
    return profile.model_copy(update=sizes)


def _sizes(sources: list[str], profile: TextProfile) -> dict[str, int]:
    counts = [
        len(
            sentences.sentences_of(
                source, sentences.Stretch(0, len(source)), profile.abbreviations, profile.capitalized
            )
        )
        for source in sources
    ]
    usual_sentences, most_sentences = np.quantile(counts, [0.5, 0.98], method="higher").tolist()
    usual_length, long = np.quantile(list(map(len, sources)), [0.75, 0.99], method="higher").tolist()
    return {
        "usual_sentences": usual_sentences,
        "most_sentences": most_sentences,
        "usual_length": max(1, usual_length),
        "most_length": max(2, 2 * long),
    }


def _abbreviations(sources: list[str]) -> list[str]:
    """The words that are mostly followed by a period and more text, as in Kiss and Strunk's Punkt (2006)."""
    form = sentences.abbreviation_form
    with_period = Counter(form(word) for source in sources for word in _WORD_WITH_PERIOD.findall(source))
    counts = Counter(form(word) for source in sources for word in _WORD.findall(source)) if with_period else {}
    return sorted(word for word, count in with_period.items() if count > 1 and count > 0.75 * counts[word])


# Whether the targets follow their sources


def is_editing(pairs: Sequence[Pair]) -> bool:
    """Whether the targets' characters are mostly their sources', in the same order. Case and spaces do not count."""
    sides = [[without_whitespace(text).casefold() for text in pair] for pair in pairs]
    kept = sum(LCSseq.similarity(source, target) for source, target in sides)
    sources, targets = (sum(len(pair[side]) for pair in sides) for side in (0, 1))
    return kept >= max(1, EDITING * targets, LEAST_OF_THE_SOURCE * sources)


def words_of(text: str) -> list[str]:
    return list(_WORD.findall(spaced(text, "unicode").casefold()))


def _share_their_words(pairs: Sequence[Pair]) -> bool:
    """Whether the two sides have mostly the same words, in any order."""
    sides = [[Counter(words_of(text)) for text in pair] for pair in pairs]
    shared = sum((source & target).total() for source, target in sides)
    return 2 * shared >= COPIED * max(1, sum(source.total() + target.total() for source, target in sides))


def _are_parallel(pairs: Sequence[Pair]) -> bool:
    """Whether longer sources have longer targets, and a source's early words or letters go with its target's."""
    lengths = [(len(source), len(target)) for source, target in pairs]
    spread = np.log([(1 + target) / (1 + source) for source, target in lengths]).std()
    if _correlation(lengths) < LEAST_LENGTH_CORRELATION and spread > MOST_SPREAD:
        return False
    has_words = np.median([len(words_of(source)) for source, _ in pairs]) > 1
    units = [[(words_of(text) if has_words else list(without_whitespace(text))) for text in pair] for pair in pairs]
    return _correlation(_linked_positions(units)) >= LEAST_ORDER_CORRELATION


def _linked_positions(pairs: list[list[list[str]]]) -> list[tuple[float, float]]:
    """Link each source unit to the target unit with the highest Dice coefficient. Positions run from 0 to 1."""
    sides = [[units[:ALIGNED_UNITS] for units in pair] for pair in pairs]
    in_sources, in_targets = (Counter(unit for pair in sides for unit in set(pair[side])) for side in (0, 1))
    together = Counter(link for source, target in sides for link in itertools.product(set(source), set(target)))
    links = []
    for source, target in sides:
        for position, unit in enumerate(source):
            dice = [together[unit, other] / (in_sources[unit] + in_targets[other]) for other in target]
            if dice and dice.count(max(dice)) == 1:
                links.append(((position + 0.5) / len(source), (dice.index(max(dice)) + 0.5) / len(target)))
    return links


def _correlation(points: Sequence[tuple[float, float]]) -> float:
    values = np.array(points, float).reshape(-1, 2).T
    return float(np.corrcoef(values)[0, 1]) if len(points) > 2 and np.ptp(values, axis=1).all() else 0.0


# What the targets copy


@dataclass
class _Evidence:
    """How often each shape or value occurs on either side, and how often the other side has it too."""

    occurrences: Counter[str] = field(default_factory=Counter)
    copies: Counter[str] = field(default_factory=Counter)

    def add(self, key: str, is_copied: bool) -> None:
        self.occurrences[key] += 1
        self.copies[key] += is_copied

    def frequent(self, least_share: float = 0) -> list[str]:
        """The commonest first."""
        return [
            key
            for key, count in self.occurrences.most_common()
            if count >= FEWEST_OCCURRENCES and self.copies[key] >= least_share * count and len(key) <= LONGEST_LISTED
        ]


def _copied_kinds(pairs: Sequence[Pair], follows: bool) -> dict[str, CopiedKind]:
    """A kind that the pairs say nothing about is copied if the targets `follow` their sources."""
    shapes = {kind: _Evidence() for kind in PATTERNS}
    values = {kind: _Evidence() for kind in PATTERNS}
    names = _Evidence()
    words = 0
    for pair in pairs:
        matches: list[list[Match]] = [find_spans(text) for text in pair]
        for side, other in ((0, 1), (1, 0)):
            words += len(pair[side].split())
            others = {match.value for match in matches[other]}
            for match in matches[side]:
                shapes[match.kind].add(shape_of(match), match.value in others)
                values[match.kind].add(match.value, match.value in others)
            for name in _NAME.findall(pair[side]):
                names.add(name, name in _WORD.findall(pair[other]))

    copied = {UNSEEN_WORD: CopiedKind(), UNSEEN_SIGN: CopiedKind()} if follows else {}
    for kind, evidence in shapes.items():
        # Where most words are numbers, as in a date, they are the task's subject and not its passengers.
        is_the_subject = kind == "number" and evidence.occurrences.total() > words / 2
        if not is_the_subject and (found := _copied_kind(kind, evidence, values[kind], follows)):
            copied[kind] = found
    for kind in copied.keys() & LIKE_NAMES:
        stand_ins = copied[kind].stand_ins or names.frequent(0.97)[:MOST_STAND_INS]
        copied[kind] = copied[kind].model_copy(update={"stand_ins": stand_ins})
    return copied


def _copied_kind(kind: str, shapes: _Evidence, values: _Evidence, follows: bool) -> CopiedKind | None:
    familiar = shapes.frequent(CHANGED)
    changed = [shape for shape in shapes.frequent() if shape not in familiar]
    occurrences = shapes.occurrences.total() - sum(shapes.occurrences[shape] for shape in changed)
    copies = shapes.copies.total() - sum(shapes.copies[shape] for shape in changed)
    if occurrences >= FEWEST_OCCURRENCES:
        is_copied = copies >= COPIED * occurrences
    else:
        is_copied = follows and not changed and 2 * copies >= occurrences
    if not is_copied:
        return None
    if kind in ("url", "email"):  # An address's many tokens would disturb the edits around it.
        return CopiedKind()
    stand_ins = values.frequent(COPIED)
    if kind == "number":
        stand_ins = [value for value in stand_ins if _is_plain_number(value) and "0" * len(value) not in changed]
    return CopiedKind(familiar=familiar, changed=changed, stand_ins=stand_ins[:MOST_STAND_INS])


def _is_plain_number(value: str) -> bool:
    """The word after 1 would be in the singular."""
    return value.isdecimal() and len(value) <= LONGEST_NUMBER_LISTED and int(value) > 1
