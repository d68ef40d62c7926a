"""Running a job: alone, as a rule does, or in this process after all that it needs."""

import pkgutil
from typing import TypeVar

from fmseq.core.errors import UserError
from fmseq.core.locks import file_lock, require_flock
from fmseq.experiment.candidates import is_surveyed
from fmseq.experiment.graph import AnyJob, ModelJob, Report, SurveyData, Train
from fmseq.experiment.plan import Plan
from fmseq.inference import model_folder
from fmseq.training.launch import Allocation
from fmseq.training.run_folder import FINAL, RUN, Run, locked

Built = TypeVar("Built", bound=AnyJob)


def run(job: AnyJob, allocation: Allocation | None = None) -> None:
    if not isinstance(job, Report):  # It shows whatever there is.
        for need in job.needs():
            _refuse_damage(need)
    if isinstance(job, ModelJob):
        keep_published_model(job)
    stage = pkgutil.resolve_name(f"fmseq.stages.{job.STAGE}")
    stage(job, allocation or Allocation())


def build(job: Built, allocation: Allocation | None = None) -> Built:
    """Bring a job up to date, after all that it needs."""
    if not job.is_done():
        for need in job.needs():
            build(need.made_by(), allocation)
        if not job.is_done():  # A sweep may just have done it.
            run(job, allocation)
    return job


def survey(plan: Plan, task: str) -> None:
    """Survey a user's small task, unless that is done. It decides the task's systems, so it comes before their jobs."""
    if not is_surveyed(plan.config, task):
        return
    job = SurveyData(plan, task)
    if not job.is_done():
        require_locks(plan)
        with file_lock(job.path.with_suffix(".lock")):
            build(job)
    plan.set_survey(task, job.read())


def keep_published_model(job: ModelJob) -> None:
    """Copy the model under `models/` back to its run, if that has lost it. The job is about to replace those files."""
    try:
        config = model_folder.read_config(job.folder)
    except UserError:
        return
    if not (config.key and config.run):
        return
    run_folder = job.runs / config.key
    is_kept = model_folder.is_sound(run_folder / FINAL) and (run_folder / RUN).exists()
    if is_kept or not model_folder.is_sound(job.folder):
        return
    with locked(run_folder):
        model_folder.copy_files(job.folder, run_folder / FINAL)
        config.write(run_folder / FINAL / model_folder.CONFIG)
        Run(**config.run).write(run_folder / RUN)


def ask_for_retraining(job: Train) -> None:
    """Begin a run of today's spec, which then comes before all others. One that was asked for already carries on."""
    run = job.new_run()
    is_under_way = job.run.is_retraining and job.run.hash == run.hash and not job.final_config()
    if not is_under_way:
        keep_published_model(job)
        job.write_run(run.replace(is_retraining=True))
        job.plan.memo.clear()


def require_locks(plan: Plan, downloads: bool = False) -> None:
    """Refuse, before any job starts, a folder in which jobs could not take their locks."""
    require_flock(plan.results, "set `results` in the config to a folder on another file system")
    if downloads:
        require_flock(plan.inputs.downloads, "set `downloads` in the config to a folder on another file system")


def _refuse_damage(need: AnyJob) -> None:
    """Planning does not read the largest files. Without its record, the next run makes a damaged one again."""
    if path := need.damaged():
        need.path.unlink(missing_ok=True)
        raise UserError(f"{path}: damaged, as it is not what was written; run the same command to make it again")
