"""`fmseq status`: whether each model is done, stale and why, or training."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from fmseq.core.errors import UserError
from fmseq.core.files import read_jsonl
from fmseq.experiment.graph import CopyFolder, ModelJob, Prepare, TakeOutputs, Train
from fmseq.inference.model_folder import METRICS_LOG
from fmseq.reporting.results import Results, describe_changes
from fmseq.training.run_folder import Run, has_checkpoint, is_locked


def status(results: Results, system: str) -> str:
    job = results.model(system)
    runs = sorted(path.parent for path in job.runs.glob("*/lock")) if isinstance(job, Train) else []
    for run in filter(is_locked, runs):
        return f"training: {_how_far(results, run, is_running=True)}"
    if job.is_done():
        mark = results.mark(system)
        return f"done, {mark}; `fmseq retrain {job.task} {system}` trains it again" if mark else "done"
    is_trained = isinstance(job, Train) and job.final_config()
    if job.is_current():
        return "stale: its files are damaged" + (", and will be restored with no training" if is_trained else "")
    if is_trained:
        return "trained earlier, and will be restored with no training"
    states = [f"stale: {_why(job)}"] if job.path.exists() else []
    states += [f"stopped at {_how_far(results, run)}" for run in runs if has_checkpoint(run)]
    return "; ".join(states) or "not run"


def _how_far(results: Results, run: Path, is_running: bool = False) -> str:
    latest: dict[str, float] = {}
    with suppress(FileNotFoundError, UserError):  # A line may be half written.
        for _, line in read_jsonl(run / METRICS_LOG):
            latest |= line
    parts = [f"step {latest.get('step', 0):,}"]
    if (score := latest.get(f"valid_{results.metric.name}")) is not None:
        parts.append(f"validation {results.metric.title} {score:.3f}")
    if is_running and (done := latest.get("done")):
        parts.append(f"{timedelta(seconds=round(latest['seconds'] * (1 - done) / done))} left")
    return ", ".join(parts)


def _why(job: ModelJob) -> str:
    stored = job.stored()
    if not stored:
        return "its config.json is damaged"
    if isinstance(job, CopyFolder):
        return f"`{job.recipe.folder}` has changed"
    if not job.data.is_current() and (cause := _why_the_data_is_stale(job.data)):
        return cause
    if isinstance(job, TakeOutputs):
        return f"`{job.recipe.outputs}` or the test pairs have changed"
    if job.recipe.chooses:
        return "the models among which it is chosen are no longer the same"
    if not isinstance(job, Train):
        return "the grid, or one of its models, has changed"
    if not stored.run:
        return "it was not trained from this config and data"
    if job.run.is_retraining:
        return "`fmseq retrain` was asked for"
    before, planned = Run(**stored.run), job.new_run()
    causes = [describe_changes(before.changed_values(planned))]
    causes += [f"{name} changed" for name in before.changed_inputs(planned)]
    return "; ".join(filter(None, causes))


def _why_the_data_is_stale(data: Prepare) -> str | None:
    record = data.stored()
    if not record:
        return None
    files, checksums = data.plan.inputs.files(data.data), data.raw_checksums()
    changed = [f"`{path}`" for split, path in files.items() if record.checksums.get(split) != checksums[split]]
    if changed:
        return f"{' and '.join(changed)} {'has' if len(changed) == 1 else 'have'} changed"
    return "the pairs must be read again, as the task's `data` or the reader has changed"
