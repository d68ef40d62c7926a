"""`fmseq check --explain`: each value in force for a system on a task, and where it is written."""

from tabulate import tabulate

from fmseq.core.files import Json
from fmseq.core.settings import flatten
from fmseq.experiment.decodes import plain
from fmseq.experiment.graph import Train
from fmseq.experiment.layers import ancestry, layers_of, with_fitted_values
from fmseq.experiment.loading import Halves, with_presets, without_replaced_entries
from fmseq.experiment.plan import Plan
from fmseq.methods.registry import method_class
from fmseq.stages.shared.networks import network_of
from fmseq.training.network import given_settings


def explain(plan: Plan, task: str, system: str) -> str:
    job = Train(plan, task, system)
    has_data = job.tokens.is_done()
    places = _places(plan, task, job.recipe.system)
    train = job.network.train
    lines: list[tuple[str, object, str]] = [
        ("metric", plan.metric_name(task), f"tasks.{task}.metric" if plan.task(task).metric else "the default")
    ]
    for key, value in flatten(_values(job, has_data)).items():
        place, written = places.get(key, ("the default", value))
        if key == "train.steps" and (train.minutes or train.cost_of):
            value, place = "", f"timed before the run, from train.{'minutes' if train.minutes else 'cost_of'}"
        elif key == "train.steps" and train.epochs:
            value, place = value if has_data else "", "train.epochs"
        elif key in job.network.auto:
            place = f"auto: fitted to the data, from {place}"
            value = value if has_data else f"auto from {value}"
        elif key.startswith("model.") and job.recipe.origin and key.removeprefix("model.") in job.recipe.sized:
            place = f"the model in {job.recipe.origin}"
        elif key == "train.steps" and plain(written) != value and not plan.config.rehearsal:
            place += f", times tasks.{task}.steps_share"
        elif plain(written) != plain(value):
            place = f"what follows from the other settings, in place of {place}: {written}"
        lines.append((key, "null" if value is None else value, place))
    return tabulate(lines, ["key", "value", "from"], "plain", disable_numparse=True)


def _values(job: Train, has_data: bool) -> Json:
    recipe, network = job.recipe, network_of(job)
    stage_keys = {"method", "pretrained", "init", "targets", "teacher", "align", "reflow"}
    values = recipe.model_dump(include=stage_keys, exclude_defaults=True)
    values["tokenizer"] = recipe.tokenizer.model_dump()
    values["model"] = network.settings if has_data else given_settings(network.spec).model_dump()
    values["model"] = {key: value for key, value in values["model"].items() if key != "architecture"}
    if recipe.trains:
        values["train"] = network.spec.train.model_dump(mode="json") | ({"steps": network.steps()} if has_data else {})
    defaults = method_class(recipe.method).Decoding().model_dump()
    values["decodes"] = {
        name: defaults | decode.model_dump(exclude_defaults=True) for name, decode in recipe.decodes.items()
    }
    return values


def _places(plan: Plan, task: str, system: str) -> dict[str, tuple[str, object]]:
    """For each key, the place in the config whose value wins, and that value."""
    halves = with_presets(Halves(*map(_with_places, without_replaced_entries(plan.written))))
    built_in, user = (layers_of(half, plan.config, task, system) for half in halves)
    fitted = {name: _with_places(values, "the survey of the data, ") for name, values in plan.fitted(task).items()}
    places: dict[str, tuple[str, object]] = {}
    for layer in with_fitted_values(built_in, ancestry(plan.config, system), fitted) + user:
        places |= flatten(layer.values)
    return places


def _with_places(values: Json, above: str = "") -> Json:
    """The config with each value paired with its place, so that the place goes wherever a preset takes the value."""
    paired: Json = {}
    for key, value in values.items():
        if isinstance(value, dict):
            paired[key] = _with_places(value, f"{above}{key}.")
        else:
            paired[key] = value if key == "preset" else (f"{above}{key}", value)
    return paired
