"""The metrics that can be a task's main one.

Each is a function of statistics that add up over sentences, so one definition serves a single sentence (for MBR), a
corpus and a bootstrap's resample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import get_args

import numpy as np

from fmseq.files import fingerprint
from fmseq.metrics import bleu, chrf, overlap
from fmseq.metrics.units import Units, spaced, unspaced
from fmseq.settings.base import MetricName

Statistics = Sequence[float] | np.ndarray


def _ratio(statistics: Statistics) -> float:
    return float(statistics[0] / max(1, statistics[1]))


@dataclass(frozen=True)
class Metric:
    title: str
    count: Callable[[str, list[str], Units], Statistics]
    """(output, references, units) -> the sentence's statistics. The texts have whitespace between their words."""
    value: Callable[[Statistics], float] = _ratio
    sign: int = 1
    """-1 where less is better."""

    def statistics(self, outputs: Sequence[str], references: Sequence[Sequence[str]], units: Units) -> np.ndarray:
        """(sentences, statistics)"""
        rows = zip(outputs, references, strict=True)
        return np.array([self.count(spaced(one, units), [spaced(x, units) for x in many], units) for one, many in rows])

    def of(self, outputs: Sequence[str], references: Sequence[Sequence[str]], units: Units) -> float:
        """The score of a corpus."""
        return self.value(self.statistics(outputs, references, units).sum(0))


def _exact_match(output: str, references: list[str], units: Units) -> Statistics:
    return float(output.split() in map(str.split, references)), 1


def _percent_wrong(output: str, references: list[str], units: Units) -> Statistics:
    return 100 * (1 - _exact_match(output, references, units)[0]), 1


def _word_errors(output: str, references: list[str], units: Units) -> Statistics:
    return overlap.edits(output.split(), map(str.split, references))


def _character_errors(output: str, references: list[str], units: Units) -> Statistics:
    ours, *theirs = (unspaced(text, units) for text in [output, *references])
    return overlap.edits(ours, theirs)


METRICS: dict[MetricName, Metric] = {
    "bleu": Metric("BLEU", lambda output, references, _: (bleu.sentence_bleu(output, references), 1)),
    "chrf": Metric("chrF", lambda output, references, _: chrf.statistics(output, references), chrf.f_score),
    "rouge_l": Metric("ROUGE-L", lambda output, references, units: (overlap.rouge_l(output, references, units), 1)),
    "exact_match": Metric("exact match", _exact_match),
    "wer": Metric("WER", _word_errors, sign=-1),
    "cer": Metric("CER", _character_errors, sign=-1),
    "error_rate": Metric("error rate", _percent_wrong, sign=-1),
}


@cache
def behaviour(name: MetricName) -> str:
    """A hash of a metric's values on a few texts. It changes with the definition, not with the code's form."""
    texts = [
        "a",
        "a b",
        "b a b",
        "The cat sat on the mat .",
        "the cat is on a mat",
        "a b a b a b a c",
        "größer 猫が 🙂",
        "",
    ]
    values = [
        METRICS[name].of([one], [[other]], units) for one in texts for other in texts for units in get_args(Units)
    ]
    return fingerprint(name, [round(value, 6) for value in values])
