"""A task's results, as reporting reads them."""

from dataclasses import dataclass

import numpy as np

from fmseq.core.files import Json
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import (
    BertScore,
    Decode,
    ModelJob,
    Prepare,
    Probe,
    Score,
    Train,
    best_of,
    cards_of,
    model_job,
    shown_rows,
)
from fmseq.experiment.layers import ancestry
from fmseq.experiment.plan import Plan
from fmseq.experiment.records import CardRecord
from fmseq.experiment.task_data import TaskData
from fmseq.inference.model_folder import Choice
from fmseq.methods.registry import code_of
from fmseq.metrics.definitions import Metric
from fmseq.metrics.outputs import Output, read_outputs

MOST_CHANGES_NAMED = 3


@dataclass(frozen=True)
class Results:
    plan: Plan
    task: str

    @property
    def metric(self) -> Metric:
        return TaskData(self.plan, self.task).metric

    @property
    def metrics(self) -> dict[str, Metric]:
        return TaskData(self.plan, self.task).metrics

    @property
    def data(self) -> Prepare:
        return Prepare(self.plan, self.task)

    def model(self, system: str) -> ModelJob:
        return model_job(self.plan, self.task, system)

    def ancestry(self, system: str) -> list[str]:
        """The systems that a system extends, oldest first, and then its own name without a seed or a grid point."""
        return ancestry(self.plan.config, self.plan.recipe(self.task, system).system)

    def family(self, system: str) -> str:
        """The nearest of the system and its ancestors that names a method."""
        names = self.ancestry(system)
        return next((name for name in reversed(names) if self.plan.config.systems[name].method), names[-1])

    def decode(self, row: DecodeId) -> Decode:
        return Decode.of_row(self.plan, row)

    def scores(self, row: DecodeId) -> Score:
        return Score.of_row(self.plan, row)

    def bertscore(self, row: DecodeId) -> BertScore:
        return BertScore.of_row(self.plan, row)

    def sentence_scores(self, seeds: list[DecodeId], metric: str = "bleu") -> np.ndarray:
        """The scores of a metric that is a mean over sentences, as (seeds, sentences)."""
        job = self.bertscore if metric == "bertscore" else self.scores
        return np.array([job(seed).read().sentences[metric] for seed in seeds])

    def statistics(self, seeds: list[DecodeId]) -> np.ndarray:
        """The main metric's statistics, as (seeds, sentences, statistics)."""
        return np.array([self.scores(seed).read().statistics for seed in seeds])

    def groups(self, row: DecodeId) -> list[int]:
        """Each sentence's group in the bootstrap."""
        return self.scores(row).read().sentences["group"]

    def rows(self, name: str) -> list[DecodeId]:
        """The decodes that the table or figure `name` shows."""
        return shown_rows(self.plan, self.task, name)

    def probed(self, name: str) -> dict[str, Json]:
        """A probe's current measurements, by row."""
        return Probe(self.plan, self.task, name).current_rows()

    def cards(self) -> dict[str, CardRecord]:
        """Each system's token statistics for the data card."""
        return {card.system: card.read() for card in cards_of(self.plan, self.task) if card.is_current()}

    def copies(self, split: str = "test") -> list[Output]:
        """The copy baseline's outputs: a split's rows, each with its source as the output."""
        return TaskData(self.plan, self.task).copies(split)

    def choice(self) -> Choice | None:
        """Which model the validation split chose on a user's own task, once it has."""
        job = best_of(self.plan, self.task)
        return job.read().choice if job and job.is_current() else None

    def mark(self, system: str) -> str | None:
        """How a current model differs from what `fmseq retrain` would make of it today."""
        job = self.model(system)
        if not (job.recipe.is_trained_here and job.is_current() and job.read().updates):
            return None
        if trials := list(job.recipe.trials):
            return next(filter(None, map(self.mark, trials)), None)
        assert isinstance(job, Train)
        if changes := job.run.changed_values(job.new_run()):
            users_first = sorted(changes.items(), key=lambda change: change[0] not in job.recipe.written)
            return f"by an earlier recipe ({describe_changes(dict(users_first))})"
        return "by other code" if job.read().code != code_of(job.read().method) else None

    def notices(self, systems: list[str]) -> list[str]:
        """What a reader should know of how these models were made."""
        marks = {system: self.mark(system) for system in systems}
        return [
            f"{system} was trained {mark}; `fmseq retrain {self.task} {system}` trains it again."
            for system, mark in marks.items()
            if mark
        ]


def spelled(value: object) -> str:
    return "not set" if value is None else str(value)


def describe_changes(changes: dict[str, tuple[object, object]]) -> str:
    texts = [f"{key} was {spelled(before)}, and is {spelled(now)}" for key, (before, now) in changes.items()]
    if len(texts) > MOST_CHANGES_NAMED:
        texts[MOST_CHANGES_NAMED:] = [f"and {len(texts) - MOST_CHANGES_NAMED} more"]
    return "; ".join(texts)


def first_seeds_probed(results: Results, name: str) -> dict[str, Json]:
    """A probe's current measurements of the rows that its figure shows."""
    probed = results.probed(name)
    return {row: probed[row] for row in map(str, results.rows(name) if probed else []) if row in probed}


def outputs_of(results: Results, row: DecodeId) -> list[Output]:
    """One seed's selected outputs, which must be current."""
    results.scores(row).read()
    return read_outputs(results.scores(row).folder / "selected.jsonl")
