"""A recipe's values as the specs hold them: with the defaults filled in, and with no path."""

from pathlib import Path

from fmseq.core import user_code
from fmseq.core.errors import UserError
from fmseq.core.files import Json, fingerprint
from fmseq.core.settings import validate
from fmseq.data.settings import TokenizerSettings
from fmseq.experiment.config import Recipe
from fmseq.experiment.decodes import DecodeId, plain
from fmseq.experiment.plan import Plan
from fmseq.experiment.recipes import STEPS_GROWTH
from fmseq.inference import model_folder
from fmseq.methods.registry import users_code_of
from fmseq.methods.settings import BUILT_IN
from fmseq.sampling.settings import users_solver
from fmseq.training.settings import TrainSettings
from fmseq.training.specs import LOCAL, NetworkSpec

# What a desktop or a person leaves in a pretrained model's folder, beside hidden files.
_STRAY_NAMES = {"thumbs.db", "desktop.ini", "icon\r"}
_STRAY_SUFFIXES = {".md", ".log", ".bak"}
# Of a training's settings, these decide how long it takes.
_COSTLY_KEYS = {"steps", "epochs", "batch_size", "precision", "optimizer"}


def network_spec(plan: Plan, task: str, system: str) -> NetworkSpec:
    recipe = plan.recipe(task, system)
    train = recipe.train
    auto = [key for key in recipe.auto if not key.startswith("heads.")]
    if train.cost_of or train.minutes or train.epochs:
        train = train.model_copy(update={"steps": TrainSettings().steps})
        auto = [key for key in auto if key != "train.steps"]
    if recipe.origin:
        auto = [key for key in auto if not key.startswith("model")]
    tokenizer, inputs = tokenizer_in_force(plan, recipe)
    if recipe.method not in BUILT_IN:
        inputs["the method's code"] = users_code_of(recipe.method)
    return NetworkSpec(
        method=recipe.method,
        model=model_settings(recipe, f"config for {system} on {task}"),
        train=train,
        auto=auto,
        steps_growth=STEPS_GROWTH[plan.task(task).size] if "train.steps" in auto else None,
        tokenizer=tokenizer,
        pretrained=tokenizer.vocabulary if tokenizer and recipe.pretrained else None,
        inputs=inputs,
    )


def cost_spec(plan: Plan, task: str, system: str) -> NetworkSpec:
    """As much of a system as decides how long it trains."""
    spec = network_spec(plan, task, system)
    return spec.model_copy(update={"train": TrainSettings(**spec.train.model_dump(include=_COSTLY_KEYS)), "inputs": {}})


def model_settings(recipe: Recipe, place: str) -> Json:
    """A model folder under `init` gives its own sizes. Planning imports no user's method, so it knows no defaults."""
    values = recipe.model
    if recipe.origin:
        folder = Path(recipe.origin).expanduser()
        if not folder.is_dir():
            raise UserError(f"{place}: init: {folder} is neither a system nor a model folder")
        start = model_folder.read_config(folder)
        # A user's method may be a subclass of the folder's. That is checked once the method is imported.
        if start.method != recipe.method and recipe.method in BUILT_IN:
            raise UserError(
                f"{place}: init: {folder} holds a model of the method {start.method}, not of {recipe.method}"
            )
        values = start.model | {key: value for key, value in values.items() if key not in recipe.sized}
    if recipe.method not in BUILT_IN:
        return dict(plain(values))
    kind = BUILT_IN[recipe.method].Settings
    values = {key: value for key, value in values.items() if key in kind.model_fields or key not in recipe.shared}
    return validate(kind, values, f"{place}: model").model_dump(mode="json")


def decode_settings(plan: Plan, decode: DecodeId, tuned: Json | None = None) -> Json:
    """A model from a user's `folder` starts from its own default decode, and any other from its method's."""
    recipe = plan.recipe(decode.task, decode.system)
    values = plan.decode_values(decode, tuned)
    if recipe.is_a_copy or recipe.method not in BUILT_IN:
        return values
    place = f"config for {decode.system} on {decode.task}: decode {decode.name}"
    return validate(BUILT_IN[recipe.method].Decoding, values, place).model_dump(mode="json")


def solver_inputs(plan: Plan, decode: DecodeId) -> dict[str, str]:
    """A hash of the code of the user's solver, if the decode names one."""
    solver = users_solver(plan.decode_values(decode))
    return {"the solver's code": user_code.hash_of(solver)} if solver else {}


def first_point(plan: Plan, decode: DecodeId) -> Json:
    """The first values of a decode's sweep, which stand for its choice until that is made."""
    grid = plan.sweep_of(decode.task, decode.system, decode.name)[1]
    return {key: values[0] for key, values in grid.items()}


def tokenizer_in_force(plan: Plan, recipe: Recipe) -> tuple[TokenizerSettings | None, dict[str, str]]:
    """The tokenizer's settings, and the checksums of the user's files that it is read from."""
    if recipe.origin:
        return None, {"the folder under `init`": model_folder_hash(plan, recipe.origin)}
    path = local_vocabulary(recipe.tokenizer)
    if not path:
        return recipe.tokenizer, {}
    settings = recipe.tokenizer.model_copy(update={"vocabulary": LOCAL})
    if path.is_dir():
        files = {file.name: plan.checksum(file) for file in path.iterdir() if file.is_file() and not _is_stray(file)}
        return settings, {"the pretrained folder": fingerprint(files)}
    return settings, {"the vocabulary's file": plan.checksum(path) if path.is_file() else "missing"}


def local_vocabulary(settings: TokenizerSettings) -> Path | None:
    """The user's file of word pieces or pretrained folder, unless the vocabulary is learned or downloaded."""
    path = Path(settings.vocabulary).expanduser()
    if settings.kind == "pretrained":
        return path if path.is_dir() else None
    return path if settings.kind == "wordpiece" and path.suffix == ".txt" else None


def model_folder_hash(plan: Plan, folder: str) -> str:
    paths = [Path(folder).expanduser() / name for name in (*model_folder.FILES, model_folder.NGRAMS)]
    return fingerprint([plan.checksum(path) for path in paths if path.is_file()])


def _is_stray(file: Path) -> bool:
    return file.name.startswith(".") or file.name.lower() in _STRAY_NAMES or file.suffix.lower() in _STRAY_SUFFIXES
