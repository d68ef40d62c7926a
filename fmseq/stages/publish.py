"""The models that are not trained: a user's folder, the best of several, a file of outputs and the word table."""

import logging
from functools import partial
from pathlib import Path

from fmseq.core.errors import UserError
from fmseq.core.files import checksum, write_jsonl
from fmseq.data.pairs import read_pairs, stratified_sample
from fmseq.data.word_table import WordTable
from fmseq.experiment.graph import ApplyWordTable, Choose, CopyFolder, PickBest, Score, TakeOutputs, model_job
from fmseq.experiment.records import OutputsRecord
from fmseq.experiment.task_data import TaskData
from fmseq.methods.registry import method_class
from fmseq.stages.shared.models import folders_method, given_outputs, publish
from fmseq.training.launch import Allocation
from fmseq.training.selection import MOST_ROWS, Judge

log = logging.getLogger(__name__)


def copy_folder(job: CopyFolder, allocation: Allocation) -> None:
    """Publish a user's folder as a model of the system's method, which may be a subclass of the folder's."""
    from fmseq.inference.model import Model
    from fmseq.training.network import require_same_shapes

    folder = Path(str(job.recipe.folder)).expanduser()
    method = job.recipe.method
    place = f"config for {job.system} on {job.task}: folder: {folder}"
    parent = folders_method(folder, method, place)
    start = Model.load(folder, trust_code=True)  # The config itself names this method, or a subclass of it.
    settings = start.config.model
    if method_class(method) is not parent:
        added_keys = method_class(method).Settings.model_fields.keys() - parent.Settings.model_fields.keys()
        added = {key: value for key, value in job.written_settings.items() if key in added_keys}
        subclass = Model.create(method, settings | added, start.tokenizer)
        require_same_shapes(subclass.method, start.method, place)
        settings = subclass.config.model
    publish(job, folder, run=None, method=method, model=settings)


def pick_best(job: PickBest, allocation: Allocation) -> None:
    metric, points = TaskData(job.plan, job.task).metric, job.recipe.trials
    rows = job.plan.grid_decodes(job.task, job.system)
    scores = {row.system: Score.of_row(job.plan, row).read().metrics[metric.name] for row in rows}
    best = max(scores, key=lambda name: metric.sign * scores[name])
    trials = [{"system": name, "values": points[name], metric.name: value} for name, value in scores.items()]
    publish(job, model_job(job.plan, job.task, best).folder, run=None, tuned={"values": points[best], "trials": trials})
    log.info("%s on %s: the validation split chose %s", job.system, job.task, points[best])


def choose(job: Choose, allocation: Allocation) -> None:
    from fmseq.inference.generator import Generator
    from fmseq.inference.model import Model

    def load(folder: Path) -> Generator:
        return Generator(Model.load(folder, trust_code=True), job.plan.config.runtime)  # The config names its method.

    folders = {contender.system: contender.folder for contender in job.contenders()}
    if not folders:
        raise UserError(f"{job.system} on {job.task}: the main table has no trained system to choose from")
    data = TaskData(job.plan, job.task)
    judge = Judge(stratified_sample(data.copies("valid"), MOST_ROWS), data.metric, data.units)
    choice = judge.choose({system: partial(load, folder) for system, folder in folders.items()})
    publish(job, folders[choice.system], run=None, choice=choice)
    log.info("%s is %s", job.folder, choice)


def take_outputs(job: TakeOutputs, allocation: Allocation) -> None:
    given_outputs(job)
    job.write(OutputsRecord(outputs=str(job.recipe.outputs), key=checksum(job.file)[:12]))


def apply_word_table(job: ApplyWordTable, allocation: Allocation) -> None:
    table = WordTable(read_pairs(job.data.file("train")))
    sources = (row.source for row in TaskData(job.plan, job.task).rows("test"))
    write_jsonl(job.file, ({"src": source, "output": table(source)} for source in sources))
    job.write(OutputsRecord(outputs=str(job.recipe.outputs), key=job.hash), [job.file])
