"""One recipe for each system on each task: the built-in values, and the user's over them."""

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.core.settings import flatten, look_up, merge, validate
from fmseq.experiment.config import Config, NamedDecode, Recipe, Rehearsal
from fmseq.experiment.layers import (
    BUDGETS,
    Layer,
    ancestry,
    budgets_in,
    layers_of,
    merged,
    stage_links,
    with_fitted_values,
)
from fmseq.experiment.lineage import for_seed, grid_points, heads_of, linked
from fmseq.experiment.loading import Halves
from fmseq.experiment.own_tasks import DEFAULT_SYSTEM, PAPERS_SYSTEM, has_default_system
from fmseq.methods.settings import BUILT_IN
from fmseq.sampling.settings import HEADS_SUFFIX
from fmseq.training.settings import TrainSettings

# What a user's own task starts from, beneath every layer.
OWN_TASK = {"tokenizer": {"kind": "auto", "size": "auto", "preserve": True}, "train": {"keep": "best"}}
BENCHMARK = {"tokenizer": {}, "train": {"keep": "last"}}
# The settings of built-in methods that a user's own task raises until its pairs fit.
FITTED_KEYS = ("max_length", "frames", "split")
# By size, the power of the pairs with which a user's own task gets more steps. The paper's four tasks fit a cube root.
STEPS_GROWTH = {"small": 2 / 3, "paper": 1 / 3}


def seeded_names(config: Config, task: str, system: str) -> dict[str, int | None]:
    """A name for each of the task's training seeds, the first being the system's own. None keeps `train.seed`."""
    seeds = config.tasks[task].seeds
    if seeds == 1:
        return {system: None}
    first, *others = dict.fromkeys(range(seeds) if isinstance(seeds, int) else seeds)
    return {system: first, **{f"{system}.seed{seed}": seed for seed in others}}


def resolve(config: Config, halves: Halves, task: str, fitted: dict[str, Json]) -> dict[str, Recipe]:
    """A task's recipes by system, with further seeds, grid points and draft heads. The data has decided `fitted`."""
    recipes = {system: _recipe(config, halves, task, system, fitted) for system in config.systems}
    _refuse_unknown_decodes(config, task, recipes)

    for system, recipe in list(recipes.items()):
        if recipe.is_trained_here and (trials := grid_points(system, recipe.tune, f"config for {system} on {task}")):
            recipes[system] = recipe.model_copy(update={"trials": trials})
            recipes |= {name: _recipe(config, halves, task, system, fitted, values) for name, values in trials.items()}
    recipes = linked(_at_the_default_systems_cost(config, task, recipes), task)
    recipes = {system: _with_borrowed_minutes(recipes, system, task) for system in recipes}

    for system, recipe in list(recipes.items()):
        for name, seed in seeded_names(config, task, system).items():
            if recipe.is_trained_here and seed is not None:
                links = for_seed(recipes, system, name.removeprefix(system)) if name != system else {}
                train = recipe.train.model_copy(update={"seed": seed})
                recipes[name] = recipe.model_copy(
                    update={"train": train, "written": recipe.written | {"train.seed"}} | links
                )
    for name, recipe in list(recipes.items()):
        if recipe.trains and recipe.method in BUILT_IN and "draft" in BUILT_IN[recipe.method].Decoding.model_fields:
            recipes[name + HEADS_SUFFIX] = heads_of(name, recipe)
    if config.rehearsal:
        return {name: _rehearsed(recipe, config.rehearsal) for name, recipe in recipes.items()}
    return recipes


def _recipe(
    config: Config, halves: Halves, task_name: str, system: str, fitted: dict[str, Json], trial: Json | None = None
) -> Recipe:
    task = config.tasks[task_name]
    place = f"config for {system} on {task_name}"
    if outputs := config.systems[system].outputs:
        file = outputs if isinstance(outputs, str) else outputs.get(task_name, "")
        return Recipe(system=system, method="copy", trains=False, outputs=file, decodes={"given": NamedDecode()})
    if config.systems[system].chooses:
        return Recipe(system=system, method="copy", chooses=True, decodes={"default": NamedDecode()})

    built_in_layers = layers_of(halves.built_in, config, task_name, system)
    built_in_layers = with_fitted_values(built_in_layers, ancestry(config, system), fitted)
    user_layers = layers_of(halves.user, config, task_name, system) + ([Layer(trial, system)] if trial else [])
    layers = built_in_layers + user_layers
    built_in = merged(built_in_layers, place, BENCHMARK if task.benchmark else OWN_TASK)
    if task.size == "small":
        built_in = _with_scaled_steps(built_in, task.steps_share)
    user = merged(user_layers, place)
    values = merged(user_layers, place, built_in)

    values["train"] = values["train"] | {"keep": values["train"].get("keep") or built_in["train"]["keep"]}
    own_layers = [layer for layer in layers if layer.system]
    values["decodes"] = _decodes(values.get("decodes", {}), user.get("decodes", {}), own_layers)
    values["shared"] = sorted(values.get("model", {}).keys() - _model_keys(own_layers))
    unsized_layers = [layer for layer in built_in_layers if not layer.is_size] + user_layers
    values["sized"] = sorted(values.get("model", {}).keys() - _model_keys(unsized_layers))
    # A variant is other weights, so it does not inherit a folder.
    override = task.overrides.get(system)
    values["folder"] = (override and override.folder) or config.systems[system].folder
    if values.get("trains", True) and not values["folder"]:
        names = ancestry(config, system)
        values |= stage_links(layers, names)
        user = user | stage_links(user_layers, names)
        if values.get("init") in config.systems and values.get("tune"):
            # Its shapes are those of its start, so only a grid of its own may vary the model.
            own_grid = merged([layer for layer in layers if layer.system == system], place).get("tune") or {}
            values["tune"] = values["tune"] | {"model": own_grid.get("model", {})}
        if not task.benchmark:
            values["auto"] = _auto_keys(values, user, scales_steps=task.size in STEPS_GROWTH)

    method = BUILT_IN.get(values.get("method") or "")
    if values.get("pretrained"):
        preserve = values["tokenizer"].get("preserve", False)
        values["tokenizer"] = {"kind": "pretrained", "vocabulary": values["pretrained"], "preserve": preserve}
    if method and method.copies_characters:
        values["tokenizer"] = values["tokenizer"] | {"verbatim": True}
    values |= {"system": system, "written": _written_keys(user)}
    recipe = validate(Recipe, values, place)
    return recipe if recipe.trains else recipe.model_copy(update={"model": {}, "train": TrainSettings()})


def _model_keys(layers: list[Layer]) -> set[str]:
    return {key for layer in layers for key in layer.values.get("model", {})}


def _with_scaled_steps(values: Json, share: float) -> Json:
    """Apply a task's `steps_share` to the built-in steps of the model and of its heads."""
    if "heads" in values:
        values = values | {"heads": _with_scaled_steps(values["heads"], share)}
    if steps := values.get("train", {}).get("steps"):
        return merge(values, {"train": {"steps": max(1, round(share * float(steps)))}})
    return values


def _decodes(decodes: Json, users: Json, own_layers: list[Layer]) -> Json:
    """A size or a task changes a decode of the systems that have it, and gives it to no other.

    A value that the user fixes leaves the built-in `grid` and `tune`, which would otherwise replace it. The decodes
    that take that sweep's choice then take the user's value. A key that the user tunes leaves the built-in `grid`.
    """
    own_names = {name for layer in own_layers for name in layer.values.get("decodes", {})}
    kept = {name: dict(decode) for name, decode in decodes.items() if name in own_names}
    for name in [name for name in kept if name in users]:
        decode = kept[name]
        grid, users_grid = Halves(decode, users[name]).under("grid")
        sweep, users_sweep = Halves(decode, users[name]).under("tune")
        for key in grid.keys() & (users[name].keys() | users_sweep.keys()) - users_grid.keys():
            decode["grid"] = {other: points for other, points in decode["grid"].items() if other != key}
        for key in sweep.keys() & users[name].keys() - users_sweep.keys():
            decode["tune"] = {other: points for other, points in decode["tune"].items() if other != key}
            for borrower in kept:
                if kept[borrower].get("tune") == name and key not in users.get(borrower, {}):
                    kept[borrower][key] = decode[key]
    return kept or {"default": {}}


def _auto_keys(values: Json, user: Json, scales_steps: bool) -> list[str]:
    """On a user's own task, the data decides lengths and steps unless the user has written them.

    The method of a user may raise any setting, which the key `model` stands for.
    """
    if method := BUILT_IN.get(values.get("method") or ""):
        model_keys = [key for key in FITTED_KEYS if key in method.Settings.model_fields]
    else:
        model_keys = sorted({"max_length", *values.get("model", {})})
    keys = [f"model.{key}" for key in model_keys if key not in user.get("model", {})]
    if not method:
        keys.append("model")
    for prefix, part, users_part in [("", values, user), ("heads.", values.get("heads", {}), user.get("heads", {}))]:
        if scales_steps and budgets_in(part) == {"steps"} and not budgets_in(users_part):
            keys.append(f"{prefix}train.steps")
    return keys


def _written_keys(user: Json) -> set[str]:
    """Writing one kind of budget sets the others too."""
    keys = set(flatten(user))
    for prefix, part in {"": user, "heads.": user.get("heads", {})}.items():
        if budgets_in(part):
            keys |= {f"{prefix}train.{key}" for key in BUDGETS}
    return keys


def _refuse_unknown_decodes(config: Config, task_name: str, recipes: dict[str, Recipe]) -> None:
    task = config.tasks[task_name]
    known = dict.fromkeys(sorted(name for recipe in recipes.values() for name in recipe.decodes))
    for layer in (config.sizes[task.size], task.sizes.get(task.size), task):
        for name in layer.decodes if layer else []:
            look_up(known, name, "system has a decode", f"config for {task_name}")


def _at_the_default_systems_cost(config: Config, task: str, recipes: dict[str, Recipe]) -> dict[str, Recipe]:
    """On a user's small task, the paper's system has the default system's cost, unless it was given a budget."""
    if (
        config.tasks[task].size != "small"
        or not has_default_system(config, task)
        or recipes[DEFAULT_SYSTEM].train.cost_of
    ):
        return recipes
    family = {name for name in config.systems if PAPERS_SYSTEM in ancestry(config, name)} - {DEFAULT_SYSTEM}
    moved = {name for name, recipe in recipes.items() if recipe.system in family and "train.steps" in recipe.auto}
    recipes = dict(recipes)
    for name, recipe in recipes.items():
        if name in moved or recipe.train.cost_of in moved:
            recipes[name] = recipe.model_copy(
                update={"train": recipe.train.model_copy(update={"cost_of": DEFAULT_SYSTEM})}
            )
    return recipes


def _with_borrowed_minutes(recipes: dict[str, Recipe], system: str, task: str) -> Recipe:
    """The cost of a system that trains for some minutes is those minutes."""
    recipe = recipes[system]
    if not recipe.train.cost_of:
        return recipe
    place = f"config for {system} on {task}: train.cost_of"
    other = look_up(recipes, recipe.train.cost_of, "system", place)
    if other.train.cost_of or not other.trains:
        raise UserError(f"{place} must name one with steps, epochs or minutes")
    if not other.train.minutes:
        return recipe
    train = recipe.train.model_copy(update={"minutes": other.train.minutes, "cost_of": None})
    return recipe.model_copy(update={"train": train, "written": recipe.written | (other.written & {"train.minutes"})})


def _rehearsed(recipe: Recipe, rehearsal: Rehearsal) -> Recipe:
    train = dict.fromkeys(BUDGETS) | {"steps": min(recipe.train.steps, rehearsal.updates), "ema_warmup": True}
    auto = [key for key in recipe.auto if key != "train.steps"]
    return recipe.model_copy(update={"train": recipe.train.model_copy(update=train), "auto": auto})
