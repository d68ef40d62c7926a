"""Generating, saving and scoring a decode's candidates, whichever job does it."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from fmseq.core.errors import UserError
from fmseq.core.files import Json, fingerprint, write_jsonl
from fmseq.core.progress import progress_bar
from fmseq.core.records import Record
from fmseq.experiment.graph import Decode, Distil, Score, Scoring, model_job
from fmseq.experiment.records import DecodeRecord, DecodeSummary, ScoresRecord
from fmseq.experiment.task_data import TaskData
from fmseq.inference.generating import Place
from fmseq.inference.journal import Journal
from fmseq.metrics import scores
from fmseq.metrics.outputs import read_outputs, select_outputs
from fmseq.sampling.settings import HEADS, HEADS_SUFFIX, DecodeSettings

if TYPE_CHECKING:
    from fmseq.inference.generator import Generator

log = logging.getLogger(__name__)

# Each row's candidates, by the row's index.
Candidates = dict[int, list[Any]]


def load_generator(job: Decode) -> "Generator":
    from fmseq.inference.generator import Generator
    from fmseq.inference.model import Model

    def load(name: str) -> Model:
        source = model_job(job.plan, job.task, job.system + HEADS_SUFFIX if name == HEADS else name)
        source.read()
        model = Model.load(source.folder, trust_code=True)  # The config itself names its method.
        # The config's decodes start from the method's defaults, not from the decode that training chose.
        if not source.recipe.is_a_copy:
            model.config = model.config.replace(decode={})
        return model

    return Generator(load(job.system), job.plan.config.runtime, load)


def settings_of(job: Decode, generator: "Generator") -> DecodeSettings:
    if job.tuning:
        job.tuning.read()
    return generator.model.decoding(job.spec.settings)


def load_with_settings(job: Decode) -> tuple["Generator", DecodeSettings]:
    generator = load_generator(job)
    return generator, settings_of(job, generator)


def sources_of(job: Decode) -> list[str]:
    return [row.source for row in TaskData(job.plan, job.task).rows(job.split, job.rows)]


def generate(
    job: Decode, generator: "Generator", record: Path, part: slice = slice(None)
) -> tuple[Candidates, DecodeRecord]:
    """Decode the split, or a `part` of its batches, to the same bits. A journal beside `record` lets it resume."""
    from fmseq.core.hardware import Hardware

    sources = sources_of(job)
    settings = settings_of(job, generator)
    if not part.start:
        generator.warn_about(generator.documents(sources), Place("id", 0))
    batches = generator.batches(sources, settings)[part]
    hardware = Hardware.detect(settings.precision, job.plan.config.runtime)
    journal = Journal(record.with_suffix(".journal"), fingerprint(job.hash, hardware.pass_positions))
    with progress_bar(f"{job.system} {job.split} {job.setting}", len(batches), "batch", len(journal)) as bar:
        for batch in batches[len(journal) :]:
            started = time.perf_counter()
            journal.append({"candidates": batch(), "seconds": time.perf_counter() - started})
            bar.update()
    candidates = {int(row): texts for entry in journal for row, texts in entry["candidates"].items()}
    seconds = sum(entry["seconds"] for entry in journal)
    key = generator.model.config.key
    return candidates, DecodeRecord(key=key, settings=settings.model_dump(), hardware=str(hardware), seconds=seconds)


def save(job: Decode, candidates: Candidates, record: DecodeRecord) -> None:
    """Write the candidates with their references, under the task's normaliser."""
    rows = TaskData(job.plan, job.task).copies(job.split, job.rows)
    if len(candidates) != len(rows):
        raise UserError(
            f"{job.folder}/shards: together they hold {len(candidates)} of {len(rows)} rows, so they were made with "
            "different sizes of a micro-batch; delete that folder and run again"
        )

    def mean(key: str, of_a_row: Callable[[list[float]], float]) -> float | None:
        """The mean, or None if a method or an external system gives no such values."""
        values = [[candidate[key] for candidate in row] for row in candidates.values()]
        return None if any(None in row for row in values) else fmean(map(of_a_row, values))

    job.path.unlink(missing_ok=True)
    lines = (
        {"id": index, "src": row.source, "references": row.references, "candidates": candidates[index]}
        for index, row in enumerate(rows)
    )
    write_jsonl(job.outputs[1], lines)
    means = {
        "passes": mean("passes", sum),
        "sequential_passes": mean("sequential", max),
        "best_score": mean("score", max),
        "truncated_sources": sum("source_truncated" in row[0] for row in candidates.values()),
    }
    if checked := [candidate["checked"] for row in candidates.values() for candidate in row if "checked" in candidate]:
        tokens, checks = map(sum, zip(*checked, strict=True))
        means["tokens_per_pass"] = tokens / checks
    job.write(record.replace(**means), job.outputs[1:])
    job.path.with_suffix(".journal").unlink(missing_ok=True)


def selected(job: Decode) -> list[Json]:
    """The rows of `candidates.jsonl`, each with its chosen `output`."""
    data = TaskData(job.plan, job.task)
    return select_outputs([job.outputs[1]], job.read().settings["select"], data.metric.utility, data.units)


def distilled_pairs(job: Distil) -> list[tuple[str, str]]:
    """The training sources, each with the teacher's output."""
    outputs = [row["output"] for row in selected(job.decoded)]
    return list(zip(sources_of(job.decoded), outputs, strict=True))


def write_scores(job: Score) -> None:
    """Choose each row's output, and compute the string metrics for the whole split and for each sentence."""
    data, spec = TaskData(job.plan, job.task), job.spec
    job.path.unlink(missing_ok=True)
    write_jsonl(job.outputs[1], selected(job.decoded))
    outputs = read_outputs(job.outputs[1])
    measured = scores.score(outputs, data.units, spec.language, spec.metric, data.metrics)
    save_scores(job, measured)
    name = f"{job.row} on {job.task} ({job.split})"
    shown = [f"{metric} {measured.metrics[metric]:.3f}" for metric in dict.fromkeys([spec.metric, "exact_match"])]
    if job.split == "test":
        log.info("%s: %s", name, ", ".join(shown))
    for warning in scores.warnings_about(outputs):
        log.warning("%s: %s", name, warning)


def save_scores(job: Scoring, measured: scores.Scores) -> None:
    keys = DecodeSummary.model_fields.keys() - Record.model_fields.keys()
    summary = job.decoded.read().model_dump(include=keys)
    job.write(ScoresRecord(**summary, **measured.model_dump(exclude_unset=True)), job.outputs[1:])
