"""What went wrong: each system's scores by source length, its faulty words, and where it differs most from a rival."""

import difflib
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

import numpy as np

from fmseq.data.pairs import read_pairs
from fmseq.experiment.decodes import DecodeId
from fmseq.metrics.normalizers import normalizer
from fmseq.metrics.outputs import Output
from fmseq.metrics.scores import statistics_of
from fmseq.metrics.units import Units, spaced
from fmseq.reporting.labels import labels
from fmseq.reporting.results import Results, outputs_of

LENGTH_BINS = 4
ROWS_EACH_WAY = 3
WORST_ROWS = 4

# An output's words, each with whether it differs from the other output.
Marked = list[tuple[str, bool]]


@dataclass(frozen=True)
class Contrast:
    source: str
    reference: str
    output: Marked
    rival_output: Marked
    scores: tuple[float, float]


@dataclass(frozen=True)
class Errors:
    name: str
    by_length: list[float]
    repeated: float
    """The share of outputs that say a word twice in a row, where no reference does."""
    invented: float
    """The share of outputs with a word that is in no training target, nor in the row's source or references."""


@dataclass(frozen=True)
class Failure:
    source: str
    output: Marked
    reference: Marked


@dataclass(frozen=True)
class ErrorAnalysis:
    bins: list[tuple[str, int]]
    """Each range of source lengths, and its number of rows."""
    unit: str
    systems: list[Errors]
    """The leader first."""
    worst: list[Failure]
    """The leader's worst rows."""
    rival: str
    contrasts: list[Contrast]
    """Where the leader and the best of the others, or else copying, differ most."""


def analyse(results: Results, rows: list[DecodeId], leader: DecodeId) -> ErrorAnalysis:
    """Analyse the first seed of the `leader`, and of each other system's best row."""
    metric = results.metric
    units = results.data.read().metric_set
    ranked = sorted(
        rows, key=lambda row: (row != leader, -metric.sign * results.scores(row).read().metrics[metric.name])
    )
    # The chosen model is a copy of another, and has its key.
    by_model = {results.model(row.system).read().key or row.system: row for row in ranked[::-1]}
    names = labels(results.plan, [row for row in ranked if row in by_model.values()])
    outputs = {name: outputs_of(results, row) for row, name in names.items()}
    statistics = {name: np.array(results.scores(row).read().statistics) for row, name in names.items()}
    longest = max(outputs.values(), key=len)
    if len(names) == 1:
        outputs["The source"] = [replace(row, text=row.source) for row in longest]
        statistics["The source"] = statistics_of(outputs["The source"], metric, units)
    unit, lengths = _lengths([row.source for row in longest], units)
    bins = _bins(lengths)
    unseen = _unseen_words(results, [row for name in names.values() for row in outputs[name]], units)

    def errors(name: str) -> Errors:
        count = len(outputs[name])
        parts = [statistics[name][(low <= lengths[:count]) & (lengths[:count] <= high)] for low, high in bins]
        return Errors(
            name,
            [metric.value(part.sum(0)) if len(part) else np.nan for part in parts],
            fmean(_repeats(row, units) for row in outputs[name]),
            fmean(bool(_new_words(row, units) & unseen) for row in outputs[name]),
        )

    first, rival, *_ = outputs
    scores = [[metric.value(row) for row in statistics[name]] for name in (first, rival)]
    sizes = [int(((low <= lengths) & (lengths <= high)).sum()) for low, high in bins]
    ranges = [f"{low} to {high}" if low < high else str(low) for low, high in bins]
    return ErrorAnalysis(
        bins=list(zip(ranges, sizes, strict=True)),
        unit=unit,
        systems=list(map(errors, names.values())),
        worst=_worst(outputs[first], [metric.sign * score for score in scores[0]], units),
        rival=rival,
        contrasts=_contrasts(outputs[first], outputs[rival], list(zip(*scores, strict=False)), units),
    )


def _worst(outputs: list[Output], signed_scores: list[float], units: Units) -> list[Failure]:
    ordered = (outputs[row] for row in np.argsort(signed_scores, kind="stable"))
    wrong = [row for row in ordered if row.text not in row.references][:WORST_ROWS]
    return [Failure(row.source, *marked(row.text, row.references[0], units)) for row in wrong]


def _lengths(sources: list[str], units: Units) -> tuple[str, np.ndarray]:
    """Return the unit and the sources' lengths: in words, or in characters if most sources are one word."""
    words = np.array([len(spaced(source, units).split()) for source in sources])
    return ("words", words) if np.median(words) > 1 else ("characters", np.array(list(map(len, sources))))


def _bins(lengths: np.ndarray) -> list[tuple[int, int]]:
    """Ranges with about as many rows each, as their least and greatest length."""
    tops = np.unique(np.quantile(lengths, np.arange(1, LENGTH_BINS + 1) / LENGTH_BINS, method="lower"))
    return [(int(lengths[lengths > below].min()), int(top)) for below, top in pairwise([-1, *tops])]


def _words(text: str, units: Units) -> list[str]:
    return re.findall(r"\w+", spaced(text, units).lower())


def _repeats(row: Output, units: Units) -> bool:
    in_output, *in_references = (
        {word for word, following in pairwise(spaced(text, units).split()) if word == following}
        for text in [row.text, *row.references]
    )
    return bool(in_output.difference(*in_references))


def _new_words(row: Output, units: Units) -> set[str]:
    return set(_words(row.text, units)).difference(*(_words(text, units) for text in [row.source, *row.references]))


def _unseen_words(results: Results, rows: list[Output], units: Units) -> set[str]:
    """The outputs' new words that no training target has."""
    words = {word for row in rows for word in _new_words(row, units)}
    normalize = normalizer(results.plan.task(results.task).normalizer)
    for _, target in read_pairs(results.data.folder / "train.jsonl"):
        if not words:
            break
        words.difference_update(_words(normalize(target), units))
    return words


def _contrasts(
    outputs: list[Output], rival: list[Output], scores: list[tuple[float, float]], units: Units
) -> list[Contrast]:
    """The rows on which a system leads its rival the most, and then those on which it trails the most."""
    gaps = np.array([one - other for one, other in scores])
    chosen = [
        row
        for sign in (1, -1)
        for row in np.argsort(-sign * gaps, kind="stable")[:ROWS_EACH_WAY]
        if sign * gaps[row] > 0
    ]
    return [
        Contrast(
            outputs[row].source,
            outputs[row].references[0],
            *marked(outputs[row].text, rival[row].text, units),
            scores[row],
        )
        for row in chosen
    ]


def marked(first: str, second: str, units: Units) -> tuple[Marked, Marked]:
    first_words = spaced(first, units).split()
    second_words = spaced(second, units).split()
    blocks = difflib.SequenceMatcher(None, first_words, second_words, autojunk=False).get_matching_blocks()

    def side(words: list[str], number: int) -> Marked:
        shared = {block[number] + offset for block in blocks for offset in range(block.size)}
        return [(word, place not in shared) for place, word in enumerate(words)]

    return side(first_words, 0), side(second_words, 1)
