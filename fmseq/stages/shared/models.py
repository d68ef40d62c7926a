"""Putting a model under `models/<system>/`, and reading the outputs of a system that has none."""

from pathlib import Path
from typing import Any

from fmseq.core.errors import UserError
from fmseq.experiment.graph import ModelJob, TakeOutputs
from fmseq.experiment.task_data import TaskData
from fmseq.inference import model_folder
from fmseq.methods.registry import ancestor
from fmseq.metrics.normalizers import normalizer
from fmseq.sampling.settings import users_solver


def publish(job: ModelJob, source: Path, **changes: object) -> None:
    """Copy a model folder's own files. Whatever else a user has put beside the copy stays."""
    config = model_folder.verify(source)
    model_folder.copy_files(source, job.folder)
    job.write(config.replace(**changes))


def folders_method(folder: Path, method: str, place: str) -> Any:
    """The class that trained a user's folder. The folder may name no code that the config's `method` does not."""
    config = model_folder.read_config(folder)
    if solver := users_solver(config.decode):
        raise UserError(
            f"{place} names the solver {solver} in its default decode. Take that out of its {model_folder.CONFIG}, "
            "and name it in a decode of the config if you trust it"
        )
    return ancestor(method, config.method, place)


def given_outputs(job: TakeOutputs) -> list[str]:
    """The external system's output for each test row."""
    from fmseq.data.external_outputs import read_external_outputs

    if not job.recipe.outputs:
        raise UserError(f"config: systems.{job.system}.outputs: names no file for the task {job.task}")
    sources = [row.source for row in TaskData(job.plan, job.task).rows("test")]
    texts = read_external_outputs(job.file, job.data.file("test"), sources, bool(job.plan.config.rehearsal))
    return list(map(normalizer(job.plan.task(job.task).normalizer), texts))
