"""All string metrics of a set of outputs, under the names of the tables' columns."""

from collections.abc import Sequence
from statistics import fmean

from sacrebleu.metrics.bleu import BLEU

from fmseq.files import Json
from fmseq.metrics import bleu, intervals, overlap
from fmseq.metrics.outputs import Output

HIGH_EMPTY_RATE = 0.05


def score(outputs: Sequence[Output]) -> Json:
    """The `metrics`, their `signatures`, and the scores of the `sentences` with each one's bootstrap group."""
    sentences: dict[str, list[float]] = {
        "bleu": [bleu.sentence_bleu(output.text, output.references) for output in outputs],
        "rouge_l": [overlap.rouge_l(output.text, output.references) for output in outputs],
        "dist1": [overlap.dist1(output.text) for output in outputs],
        "length": [len(output.text.split()) for output in outputs],
        "exact_match": [int(output.text.split() in map(str.split, output.references)) for output in outputs],
        "source_bleu": [bleu.sentence_bleu(output.text, [output.source]) for output in outputs],
        "empty_rate": [int(not output.text.strip()) for output in outputs],
    }
    groups = intervals.groups(
        [("source", output.source), *(("reference", text) for text in output.references)] for output in outputs
    )
    low, high = intervals.interval(sentences["bleu"], groups)
    corpus_bleu, corpus_signature = _sacrebleu(outputs)
    means = {name: fmean(values) for name, values in sentences.items()}
    others = {"sacrebleu": corpus_bleu, "chance_bleu": _chance_bleu(outputs), "rows": len(outputs)}
    return {
        "metrics": means | {"bleu_low": low, "bleu_high": high} | others,
        "signatures": {
            "bleu": bleu.SIGNATURE,
            "bleu_low, bleu_high": intervals.SIGNATURE,
            "rouge_l": overlap.ROUGE_SIGNATURE,
            "sacrebleu": corpus_signature,
        },
        "sentences": {**sentences, "group": groups},
    }


def _chance_bleu(outputs: Sequence[Output]) -> float | None:
    """Against the references of a row half the split away: what the outputs earn without reading their sources."""
    half = len(outputs) // 2
    pairs = zip(outputs, [*outputs[half:], *outputs[:half]], strict=True)
    return fmean(bleu.sentence_bleu(output.text, other.references) for output, other in pairs) if half else None


def _sacrebleu(outputs: Sequence[Output]) -> tuple[float, str]:
    # One stream for each reference number, not for each row: the other way round gives a wrong score and no error.
    streams: list[list] = [
        [output.references[number] if number < len(output.references) else None for output in outputs]
        for number in range(max(len(output.references) for output in outputs))
    ]
    metric = BLEU(force=True)
    return metric.corpus_score([output.text for output in outputs], streams).score, str(metric.get_signature())


def empty_warning(empty_rate: float) -> str | None:
    if empty_rate < HIGH_EMPTY_RATE:
        return None
    return (
        f"{empty_rate:.0%} of the outputs are empty or only padding (empty_rate). The model has probably not learned "
        "the task yet: look at the validation scores in metrics.jsonl, then train longer or change the learning rate."
    )
