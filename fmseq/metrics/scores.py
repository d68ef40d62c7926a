"""All string metrics of a set of outputs, under the names of the tables' columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from fmseq.core.files import Json
from fmseq.core.records import Record
from fmseq.metrics import bleu, intervals, overlap
from fmseq.metrics.corpus_bleu import corpus_metrics, sacrebleu_tokens
from fmseq.metrics.definitions import METRICS, Metric
from fmseq.metrics.outputs import Output
from fmseq.metrics.units import Units, composed, spaced, units_for

HIGH_EMPTY_RATE = 0.05

UNKNOWN_MARKS = re.compile(r"(?i:[\[<]unk[\]>])|\bUNK\b|[\u2047\ufffd]")

# These means over sentences describe the outputs, and cannot be the main metric. They expect `spaced` texts.
_DESCRIPTIONS: dict[str, Callable[[Output], float]] = {
    "dist1": lambda output: overlap.dist1(output.text),
    "length": lambda output: len(output.text.split()),
    "source_bleu": lambda output: bleu.sentence_bleu(output.text, [output.source]),
    "repeat_rate": lambda output: overlap.repeat_rate(output.text),
    "empty_rate": lambda output: int(not output.text.strip()),
}


class Scores(Record):
    metrics: dict[str, Any]
    """Each score, under the name of its column."""
    signatures: dict[str, str]
    sentences: dict[str, list[Any]]
    """Each sentence's value of the metrics that are means, and its bootstrap `group`."""
    statistics: list[list[float]] = []
    """Each sentence's statistics of the main metric."""


def score(
    outputs: Sequence[Output],
    units: Units | None = None,
    language: str | None = None,
    main: str = "bleu",
    known: Mapping[str, Metric] = METRICS,
) -> Scores:
    """Compute all scores. By default the units follow from the rows. A `language` adds `tokenized_bleu`."""
    units = units or units_of(outputs)
    groups = groups_of(outputs)
    statistics = {name: statistics_of(outputs, metric, units) for name, metric in known.items()}
    spaced_outputs = [_spaced(output, units) for output in outputs]
    sentences: dict[str, list[Any]] = {
        name: statistics[name][:, 0].tolist() for name in METRICS if name in ("bleu", "rouge_l", "exact_match")
    }
    sentences |= {name: list(map(describe, spaced_outputs)) for name, describe in _DESCRIPTIONS.items()}
    corpus, signatures = corpus_scores(outputs, units, language)
    metrics: Json = {name: metric.value(statistics[name].sum(0)) for name, metric in known.items()}
    metrics |= {name: fmean(values) for name, values in sentences.items()} | corpus | _diversity(outputs, units)
    metrics["bleu_low"], metrics["bleu_high"] = intervals.interval(sentences["bleu"], groups)
    metrics["broken_rate"] = _broken_rate(outputs, sentences["exact_match"], units)
    metrics |= {"chance_bleu": _chance_bleu(outputs, units), "rows": len(outputs), "metric_set": units}
    signatures |= {"bleu": bleu.SIGNATURES[units], "bleu_low, bleu_high": intervals.SIGNATURE}
    signatures |= {"rouge_l": overlap.ROUGE_SIGNATURES[units], "wer, cer": "edits over the closest reference's length"}
    signatures |= {name: "your own function" for name, metric in known.items() if metric is not METRICS.get(name)}
    return Scores(
        metrics=metrics,
        signatures=signatures,
        sentences={**sentences, "group": groups},
        statistics=statistics[main].tolist(),
    )


def statistics_of(outputs: Sequence[Output], metric: Metric, units: Units) -> np.ndarray:
    texts = [output.text for output in outputs]
    references = [output.references for output in outputs]
    return metric.statistics(texts, references, units, [output.source for output in outputs])


def score_of(outputs: Sequence[Output], metric: Metric, units: Units) -> float:
    return metric.value(statistics_of(outputs, metric, units).sum(0))


def units_of(outputs: Sequence[Output]) -> Units:
    return units_for((output.source, output.references) for output in outputs)


def groups_of(outputs: Sequence[Output]) -> list[int]:
    return intervals.groups(
        [("source", output.source), *(("reference", text) for text in output.references)] for output in outputs
    )


def _spaced(output: Output, units: Units) -> Output:
    references = [spaced(text, units) for text in output.references]
    return Output(spaced(output.source, units), references, spaced(output.text, units))


def _diversity(outputs: Sequence[Output], units: Units) -> Json:
    """The diversity of the candidates, over the rows that have several."""
    rows = [[spaced(text, units) for text in output.candidates] for output in outputs if len(output.candidates) > 1]
    return {
        "distinct": fmean(len({tuple(text.split()) for text in row}) for row in rows) if rows else None,
        "self_bleu": fmean(map(bleu.self_bleu, rows)) if rows else None,
    }


def _broken_rate(outputs: Sequence[Output], exact_matches: list[float], units: Units) -> float | None:
    """Of the rows whose source is right already, the share whose output is wrong."""
    copies = [replace(output, text=output.source) for output in outputs]
    was_right = statistics_of(copies, METRICS["exact_match"], units)[:, 0] == 1
    return float(1 - np.array(exact_matches)[was_right].mean()) if was_right.any() else None


def _chance_bleu(outputs: Sequence[Output], units: Units) -> float | None:
    """BLEU against the references of the row half a split away, which an output can earn without its source."""
    half = len(outputs) // 2
    others = [output.references for output in [*outputs[half:], *outputs[:half]]]
    return METRICS["bleu"].of([output.text for output in outputs], others, units) if half else None


def corpus_scores(
    outputs: Sequence[Output], units: Units, language: str | None
) -> tuple[dict[str, float], dict[str, str]]:
    """sacreBLEU's scores and their signatures."""
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

    # One stream for each reference number, not for each row: the other way round gives a wrong score and no error.
    streams: list[list] = [
        [composed(output.references[number]).strip() if number < len(output.references) else None for output in outputs]
        for number in range(max(len(output.references) for output in outputs))
    ]
    tokens = sacrebleu_tokens(streams[0], units)
    metrics: dict[str, BLEU | CHRF] = {
        "sacrebleu": BLEU(force=True, tokenize=tokens),
        "chrf": CHRF(whitespace=units == "whitespace"),
    }
    texts = [composed(output.text).strip() for output in outputs]
    scores = {name: metric.corpus_score(texts, streams).score for name, metric in metrics.items()}
    signatures = {name: str(metric.get_signature()) for name, metric in metrics.items()}
    if language:
        scores["tokenized_bleu"] = score_of(outputs, corpus_metrics([], units, language)["tokenized_bleu"], units)
        signatures["tokenized_bleu"] = f"corpus BLEU with case and no smoothing, on Moses's tokens for {language}"
    return scores, signatures


def empty_warning(empty_rate: float) -> str | None:
    if empty_rate < HIGH_EMPTY_RATE:
        return None
    return (
        f"{empty_rate:.0%} of the outputs are empty or only padding (empty_rate). The model has probably not learned "
        "the task yet: look at the validation scores in metrics.jsonl, then train longer or change the learning rate."
    )


def warnings_about(outputs: Sequence[Output]) -> list[str]:
    """Warn of many empty outputs, and of many unknown-token marks, which inflate the scores."""
    warnings = [empty_warning(fmean(not output.text.strip() for output in outputs))]
    sides = {"outputs": [row.text for row in outputs], "references": [row.references[0] for row in outputs]}
    for side, texts in sides.items():
        words = UNKNOWN_MARKS.sub(" \ufffd ", " ".join(texts)).split()
        if (share := words.count("\ufffd") / max(1, len(words))) > 0.5:
            warnings.append(f"{share:.0%} of the {side}' words are unknown-token marks, which match one another")
    return list(filter(None, warnings))
