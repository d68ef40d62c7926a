"""The data card: what is known of a task before any training."""

from collections.abc import Iterator
from dataclasses import dataclass

from fmseq.experiment.records import CardRecord, DataRecord
from fmseq.metrics.scores import score_of
from fmseq.reporting.results import Results

# Thresholds at which the card gives advice.
MAX_TRUNCATED = 0.02
MAX_UNKNOWN = 0.01
FEW_TEST_SOURCES = 100


@dataclass(frozen=True)
class DataCard:
    data: DataRecord
    tokens: list[tuple[list[str], CardRecord]]
    """Token statistics, each with the systems that share its tokenizer and length limits."""
    copying: dict[str, float]
    """The test scores of the copy baseline, by the metric's title."""
    main_metric: str
    advice: list[str]
    candidates: str | None
    """Which systems a user's task trains, and why."""


def data_card(results: Results) -> DataCard | None:
    """Build the task's data card, or return None if the prepared data is out of date."""
    if not results.data.is_current():
        return None
    data = results.data.read()
    copies = results.copies()
    shared: dict[str, tuple[list[str], CardRecord]] = {}
    for system, card in results.cards().items():
        shared.setdefault(repr((card.vocabulary, card.max_length, card.splits)), ([], card))[0].append(system)
    shown = [
        metric
        for name, metric in results.metrics.items()
        if name in ("bleu", "rouge_l", "exact_match", results.metric.name)
    ]
    copying = {metric.title: score_of(copies, metric, data.metric_set) for metric in shown}
    advice = list(_split_advice(data))
    for systems, card in shared.values():
        advice += _token_advice(systems, card, data)
    candidates = results.plan.announcement(results.task)
    return DataCard(data, list(shared.values()), copying, results.metric.title, advice, candidates)


def _split_advice(data: DataRecord) -> Iterator[str]:
    if test := data.statistics.get("test"):
        if seen := test.overlap["train"].sources:
            overlap = f"{seen:,} of {test.pairs:,} test pairs"
            yield f"{overlap} have a source that is also in train, which can flatter a model."
        if test.sources < FEW_TEST_SOURCES:
            yield f"The test split has only {test.sources} sources, so its scores are rough: mind the intervals."


def _token_advice(systems: list[str], card: CardRecord, data: DataRecord) -> Iterator[str]:
    train = card.splits["train"]
    test = card.splits["test"]
    names = ", ".join(systems)
    if (share := max(train.source.cut, train.target.cut) / data.rows["train"]) > MAX_TRUNCATED:
        yield f"{names}: at least {share:.0%} of the training pairs are truncated. Raise model.max_length."
    if (share := test.unknown / max(1, test.tokens)) > MAX_UNKNOWN:
        yield f"{names}: {share:.0%} of the test tokens are unknown. Add training data, or change the tokenizer."
