"""A decode in words: `fmseq/mbr+steps~10` is "FMSeq, 10 steps, best of 10". Paths and CSV files keep the names."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from fmseq.core.files import HOME, Json
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.loading import read_own_yaml
from fmseq.experiment.plan import Plan

# These settings are named wherever they are fixed. Any other is named only if it is part of the decode's name.
_ALWAYS_NAMED = ("steps", "iterations", "beam", "candidates", "rescore", "lm_weight")
_NEVER_NAMED = ("rows", "trace")


@cache
def _words() -> Json:
    return read_own_yaml(HOME / "workflow" / "labels.yaml")


def system_label(plan: Plan, system: str) -> str:
    if name := plan.config.latex.names.get(system):
        return name
    if plan.is_users_system(system):
        return system
    titles, suffixes = _words()["systems"], _words()["suffixes"]
    parent, _, suffix = system.rpartition("-")
    if system not in titles and parent in titles and suffix in suffixes:
        return f"{titles[parent]}, {suffixes[suffix]}"
    return str(titles.get(system, system))


def label(plan: Plan, row: DecodeId, without: Iterable[str] = ()) -> str:
    """`without` lists settings that an axis shows."""
    if name := plan.config.latex.names.get(str(row)):
        return name
    parts = [system_label(plan, row.system)]
    if row.setting:
        in_the_config = plan.decode_values(row)
        values = {key: in_the_config[key] for key in _ALWAYS_NAMED if key in in_the_config} | row.values
        parts.append(_words()["decodes"].get(row.name, row.name))
        parts += [
            _phrase(plan, row, key, value) for key, value in values.items() if key not in (*without, *_NEVER_NAMED)
        ]
    return ", ".join(filter(None, parts))


def labels(plan: Plan, rows: Iterable[DecodeId], without: Iterable[str] = ()) -> dict[DecodeId, str]:
    """The labels of rows that are shown together. Where two would be the same, the settings' names are added."""
    found = {row: label(plan, row, tuple(without)) for row in rows}
    counts = Counter((text, row.split) for row, text in found.items())
    return {row: text if counts[text, row.split] == 1 else f"{text} ({row.setting})" for row, text in found.items()}


def _phrase(plan: Plan, row: DecodeId, key: str, value: object) -> str:
    match key, value:
        case "steps", 1 if plan.recipe(row.task, row.system).method == "fmseq-fast":
            return "one pass"
        case "steps" | "iterations", 1:
            return f"1 {key.removesuffix('s')}"
        case "steps" | "iterations", int():
            return f"{value:,} {key}"
        case "candidates", _:
            return f"best of {value}" if value != 1 else ""
        case "beam", 1:
            return "greedy"
        case "lm_weight", 0:
            return "no language model"
        case "rescore" | "draft", str(name):
            return f"{'rescored' if key == 'rescore' else 'drafted'} by {system_label(plan, name)}"
        case "precision" | "sampler", _:
            return str(value)
    return f"{plan.config.latex.names.get(key, key.replace('_', ' '))} {value}"
