"""Merging the config's layers into one recipe for each system on each task."""

from collections.abc import Mapping
from typing import TypeVar

from fmseq.errors import UserError
from fmseq.files import Json
from fmseq.settings import Config, Layer, Recipe, TrainSettings, merge, validate

# A task's name carries its scale, so that a small run can never pass for the paper's.
BUILT_IN_SIZES = {
    **dict.fromkeys(["g2p", "tatoeba", "qqp-small"], "small"),
    **dict.fromkeys(["qqp", "quasar-t", "wiki-auto", "dialogue", "iwslt14"], "paper"),
}

Entry = TypeVar("Entry")


def look_up(entries: Mapping[str, Entry], name: str, what: str, place: str = "config") -> Entry:
    if name not in entries:
        raise UserError(f"{place}: no {what} {name!r}; there are: {', '.join(entries) or 'none'}")
    return entries[name]


def resolve(config: Config) -> dict[str, dict[str, Recipe]]:
    """The recipes by task and system. Every name that the config mentions must exist."""
    for name, system in config.systems.items():
        for size in system.sizes:
            look_up(config.sizes, size, "size", f"config: systems.{name}.sizes")
    for name in config.only.tasks or []:
        look_up(config.tasks, name, "task", "config: only.tasks")
    for name in config.only.systems or []:
        look_up(config.systems, name, "system", "config: only.systems")
    for name, target in config.targets.items():
        for task_name, tables in target.items():
            look_up(config.tasks, task_name, "task", f"config: targets.{name}")
            for table in tables:
                look_up(config.tables, table, "table", f"config: targets.{name}.{task_name}")
    for name, task in config.tasks.items():
        for size in [task.size, *task.sizes]:
            look_up(config.sizes, size, "size", f"config: tasks.{name}.size")
        for mentioned in [*(task.systems or []), *task.overrides]:
            look_up(config.systems, mentioned, "system", f"config: tasks.{name}")
        if (
            config.results.removeprefix("./").rstrip("/") == "results"
            and BUILT_IN_SIZES.get(name, task.size) != task.size
        ):
            raise UserError(
                f"config: tasks.{name}.size: results/{name} is kept for size {BUILT_IN_SIZES[name]}; "
                f"to run it at size {task.size}, also set `results:` to another folder"
            )
    return {task: {system: _recipe(config, task, system) for system in config.systems} for task in config.tasks}


def _recipe(config: Config, task_name: str, system_name: str) -> Recipe:
    """Later wins: size, system, its `sizes`, the task's `sizes`, task, its `overrides`. Parents come first."""
    task = config.tasks[task_name]
    lineage = _lineage(config, system_name)
    layers = [config.sizes[task.size]]
    for name in lineage:
        layers += [config.systems[name], config.systems[name].sizes.get(task.size, Layer())]
    layers += [task.sizes.get(task.size, Layer()), task]
    layers += [task.overrides.get(name, Layer()) for name in lineage]

    values: Json = merge(*(layer.model_dump(include=set(Recipe.model_fields), exclude_unset=True) for layer in layers))
    recipe = validate(Recipe, values, f"config for {system_name} on {task_name}")
    return recipe if recipe.trains else recipe.model_copy(update={"model": {}, "train": TrainSettings()})


def _lineage(config: Config, name: str) -> list[str]:
    """The system after its ancestors, oldest first."""
    lineage = [name]
    while parent := config.systems[lineage[0]].extends:
        look_up(config.systems, parent, "system", f"config: systems.{lineage[0]}.extends")
        if parent in lineage:
            raise UserError(f"config: systems.{name}.extends: goes round in a circle through {parent}")
        lineage.insert(0, parent)
    return lineage
