"""The layers of the config that speak of one system on one task, and merging them.

All built-in layers come first, and all of the user's after them. Within each half the order is: the size, the system
after its ancestors, the task, and the task's overrides.
"""

from dataclasses import dataclass

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.core.settings import look_up, merge
from fmseq.experiment.config import Config

# The ways to say how long to train. Setting one clears the others.
BUDGETS = {"steps", "epochs", "minutes", "cost_of"}
# The keys that link a system to an earlier stage.
STAGE_KEYS = {"init", "targets", "reflow", "teacher", "align"}
_MERGED_KEYS = {"method", "trains", "pretrained", "tokenizer", "model", "train", "tune", "decodes", "heads"}


@dataclass(frozen=True)
class Layer:
    values: Json
    system: str | None = None
    """The system that it was written for. The size and the task speak to all systems."""
    is_size: bool = False


def ancestry(config: Config, name: str) -> list[str]:
    """The system after its ancestors, oldest first."""
    names = [name]
    while parent := config.systems[names[0]].extends:
        look_up(config.systems, parent, "system", f"config: systems.{names[0]}.extends")
        if parent in names:
            raise UserError(f"config: systems.{name}.extends: goes round in a circle through {parent}")
        names.insert(0, parent)
    return names


def layers_of(half: Json, config: Config, task_name: str, system: str) -> list[Layer]:
    """The layers in one half of the config, of which the later wins."""
    size = config.tasks[task_name].size
    task = half.get("tasks", {}).get(task_name, {})

    def at_this_size(entry: Json) -> Json:
        return dict(entry.get("sizes", {}).get(size, {}))

    def for_each_ancestor(entries: Json) -> list[Layer]:
        layers = []
        for name in ancestry(config, system):
            entry = entries.get(name, {})
            layers += [Layer(entry, name), Layer(at_this_size(entry), name, is_size=True)]
        return layers

    layers = [
        Layer(at_this_size(half), is_size=True),
        *for_each_ancestor(half.get("systems", {})),
        Layer(at_this_size(task), is_size=True),
        Layer(task),
        *for_each_ancestor(task.get("overrides", {})),
    ]
    return [layer for layer in layers if layer.values]


def with_fitted_values(layers: list[Layer], names: list[str], fitted: dict[str, Json]) -> list[Layer]:
    """Put what the data decides for each of a system's ancestors after that ancestor's own built-in layers."""
    layers = list(layers)
    for name in names:
        places = [place for place, layer in enumerate(layers) if layer.system == name]
        if fitted.get(name):
            layers.insert(places[-1] + 1 if places else len(layers), Layer(fitted[name], name, is_size=True))
    return layers


def merged(layers: list[Layer], place: str, start: Json | None = None) -> Json:
    """The layers' values, over those of `start`."""
    values = start or {}
    for layer in layers:
        given = {key: value for key, value in layer.values.items() if key in _MERGED_KEYS}
        values = _without_replaced_budget(values, given, place)
        if "heads" in values and "heads" in given:
            values = values | {"heads": _without_replaced_budget(values["heads"], given["heads"], place)}
        values = merge(values, given)
    return values


def stage_links(layers: list[Layer], names: list[str]) -> Json:
    """The nearest system's links win, so that a new start for a first stage does not cut the second loose from it."""
    links: Json = {}
    for name in names:
        for layer in layers:
            if layer.system == name:
                links |= {key: value for key, value in layer.values.items() if key in STAGE_KEYS}
    return links


def budgets_in(values: Json) -> set[str]:
    return {key for key, value in values.get("train", {}).items() if key in BUDGETS and value is not None}


def _without_replaced_budget(values: Json, later: Json, place: str) -> Json:
    budgets = budgets_in(later)
    if len(budgets) > 1 and budgets != {"epochs", "minutes"}:  # Those two end a training at whichever comes first.
        raise UserError(f"{place}: train: give only one of {' and '.join(sorted(budgets))}")
    if not budgets:
        return values
    return values | {"train": {key: value for key, value in values.get("train", {}).items() if key not in BUDGETS}}
