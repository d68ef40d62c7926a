"""Checking that the names which a config mentions exist, and mean one thing."""

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.core.settings import did_you_mean, look_up
from fmseq.experiment.config import Config
from fmseq.experiment.loading import Halves


def check_names(config: Config, halves: Halves) -> None:
    """Refuse any name that the config mentions and does not define."""
    for name, system in config.systems.items():
        for size in system.sizes:
            look_up(config.sizes, size, "size", f"config: systems.{name}.sizes")
        for task_name in system.outputs if isinstance(system.outputs, dict) else []:
            look_up(config.tasks, task_name, "task", f"config: systems.{name}.outputs")
        if not (system.method or system.extends or system.outputs or system.chooses):
            hint = did_you_mean(name, config.systems.keys() - {name}) or "; a new one needs `method` or `extends`"
            raise UserError(f"config: systems.{name}: is no built-in system{hint}")
        if system.outputs and (others := system.model_fields_set - {"outputs", "baseline", "preset"}):
            raise UserError(f"config: systems.{name}: `outputs` were made elsewhere, so `{min(others)}` has no effect")
    used = {task.size for task in config.tasks.values()} | halves.built_in["sizes"].keys()
    for name in config.sizes.keys() - used:
        if hint := did_you_mean(name, used):
            raise UserError(f"config: sizes.{name}: no task has this size{hint}")
    if "reproduction" in config.tables:
        raise UserError("config: tables.reproduction: that file holds the paper's figures; choose another name")
    for name in config.without_baselines:
        look_up(config.targets, name, "target", "config: without_baselines")
    is_usual_folder = config.results.removeprefix("./").rstrip("/") == "results"
    if config.rehearsal and is_usual_folder:
        raise UserError("config: rehearsal: it would overwrite real results; also set `results:` to another folder")
    for name in config.only.tasks or []:
        look_up(config.tasks, name, "task", "config: only.tasks")
    for name in config.only.systems or []:
        look_up(config.systems, name, "system", "config: only.systems")
    for name, target in config.targets.items():
        for task_name, tables in target.items():
            look_up(config.tasks, task_name, "task", f"config: targets.{name}")
            for table in tables:
                look_up(config.tables | config.figures, table, "table", f"config: targets.{name}.{task_name}")
    for name, task in config.tasks.items():
        for size in [task.size, *task.sizes, *(size for each in task.overrides.values() for size in each.sizes)]:
            look_up(config.sizes, size, "size", f"config: tasks.{name}.size")
        for mentioned in [*(task.systems or []), *task.baselines, *task.overrides]:
            look_up(config.systems, mentioned, "system", f"config: tasks.{name}")
        if task.data.corpus:
            look_up(config.corpora, task.data.corpus, "corpus", f"config: tasks.{name}.data.corpus")
        # A built-in task's folder stands for its scale, so that a small run can never pass for the paper's.
        built_in, user = halves.under("tasks", name)
        if is_usual_folder and (size := built_in.get("size", task.size)) != task.size:
            raise UserError(
                f"config: tasks.{name}.size: results/{name} is kept for size {size}; "
                f"to run it at size {task.size}, also set `results:` to another folder"
            )
        if built_in and not {"size", "benchmark"} & user.keys():
            _refuse_ambiguous_files(config, name, user.get("data", {}))


def _refuse_ambiguous_files(config: Config, name: str, data: Json) -> None:
    """Files in place of a whole corpus that could be downloaded may be a copy of it, or another task's."""
    task = config.tasks[name]
    is_replaced = {"train", "test"} <= data.keys() and "corpus" not in data
    if is_replaced and task.data.corpus and config.corpora[task.data.corpus].sources:
        raise UserError(
            f"config: tasks.{name}: is a built-in task of size {task.size}. Give a task of your own another name, or "
            f"add `corpus: {task.data.corpus}` to `data` to run the built-in task on these files"
        )
