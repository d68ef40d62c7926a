"""Reading the config's files. The built-in config and the user's are kept apart, so that the user's can win."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from fmseq.core.errors import UserError
from fmseq.core.files import HOME, Json
from fmseq.core.settings import did_you_mean, merge
from fmseq.core.yaml_files import read_yaml

Keys = tuple[str, ...]

USERS_CONFIG = Path("config/config.yaml")
# Private: the variable through which the workflow hands its config to each job.
SNAPSHOT = "_FMSEQ_CONFIG"
_BUILT_IN = ("presets", "systems", "tasks", "tables", "corpora")
# The keys whose entries are layers, and so may name a preset.
_OF_LAYERS = ("sizes", "systems", "tasks", "overrides")


class Halves(NamedTuple):
    """The same part of the built-in config and of the user's."""

    built_in: Json
    user: Json

    def under(self, *keys: str) -> "Halves":
        """The maps at this place. Whatever is no map counts as empty here, and is refused when it is validated."""
        if not keys:
            return self
        return Halves(*(half[keys[0]] if isinstance(half.get(keys[0]), dict) else {} for half in self)).under(*keys[1:])


def read_config(paths: Iterable[Path]) -> Json:
    """Merge a user's YAML files as Snakemake's `--configfile` does."""
    return merge(*map(read_yaml, paths))


def read_own_yaml(path: Path) -> Json:
    """Read a built-in YAML file, with the faster parser."""
    return dict(yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


@cache
def built_in() -> Json:
    return merge(*(read_own_yaml(HOME / "config" / f"{name}.yaml") for name in _BUILT_IN))


def users_config() -> Json:
    """The checkout's `config.yaml`, and the working directory's over it."""
    return read_config(filter(Path.exists, [HOME / USERS_CONFIG, USERS_CONFIG]))


def with_presets(halves: Halves) -> Halves:
    """Put the settings of each `preset` beneath the keys beside it.

    A preset that the user names is the user's, whoever defined it. Of one that a built-in entry names, only the user's
    changes to it are.
    """
    presets = Halves(*(half["presets"] if isinstance(half.get("presets"), dict) else {} for half in halves))

    def expand(entry: Halves, place: Keys, within: Keys) -> Halves:
        is_users_choice = "preset" in entry.user
        names = (entry.user if is_users_choice else entry.built_in).get("preset") or []
        parts = []
        for name in map(str, names if isinstance(names, list) else [names]):
            if name in within:
                raise UserError(f"config: {'.'.join(place)}.preset: {name!r} goes round in a circle")
            if not any(isinstance(half.get(name), dict) for half in presets):
                hint = did_you_mean(name, presets.built_in | presets.user)
                raise UserError(f"config: {'.'.join(place)}.preset: {name!r} is no preset{hint}")
            part = expand(presets.under(name), ("presets", name), (*within, name))
            parts.append(Halves({}, merge(*part)) if is_users_choice else part)

        parts.append(entry)
        for key in _OF_LAYERS:
            children = entry.under(key)
            expanded = {
                name: expand(children.under(name), (*place, key, str(name)), within)
                for name in children.built_in | children.user
            }
            built_in = {name: child.built_in for name, child in expanded.items() if child.built_in}
            user = {name: child.user for name, child in expanded.items() if child.user}
            parts.append(Halves({key: built_in} if built_in else {}, {key: user} if user else {}))
        return Halves(merge(*(part.built_in for part in parts)), merge(*(part.user for part in parts)))

    return expand(halves, (), ())


def without_replaced_entries(halves: Halves) -> Halves:
    """Drop each built-in task or system whose name the user gives to one of their own."""
    built_in = dict(halves.built_in)
    tasks, systems = halves.under("tasks"), halves.under("systems")
    own_tasks = {name for name in tasks.built_in if _has_data_of_its_own(tasks.under(name).user)}
    built_in["tasks"] = {name: task for name, task in tasks.built_in.items() if name not in own_tasks}
    built_in["targets"] = {
        name: {task: tables for task, tables in target.items() if task not in own_tasks}
        for name, target in built_in["targets"].items()
    }
    built_in["systems"] = {
        name: system
        for name, system in systems.built_in.items()
        if not _is_another_system(system, systems.under(name).user)
    }
    return Halves(built_in, halves.user)


def _is_another_system(built_in: Json, user: Json) -> bool:
    if {"outputs", "chooses"} & built_in.keys():  # It has no settings that another method could take over.
        return bool({"extends", "outputs", "method"} & user.keys())
    return bool({"extends", "outputs"} & user.keys() - built_in.keys())


def _has_data_of_its_own(task: Json) -> bool:
    data = task.get("data", {})
    if isinstance(data, dict):
        return bool({"file", "dataset"} & data.keys()) and "corpus" not in data
    return True
