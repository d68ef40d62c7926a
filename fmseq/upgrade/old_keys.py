"""Recognising an earlier release's run by its folder's name, which was a hash of its settings and its tokens.

Those releases saved each run's whole config under `configs/`, their built-in values included. So the name can be
computed again, and a match proves which settings and which pairs a run had.
"""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from fmseq.core.files import Json, checksum, fingerprint, read_record
from fmseq.core.settings import merge
from fmseq.data.pairs import Pair
from fmseq.data.store import KEYS, write_store
from fmseq.data.tokenizers import Tokenizer
from fmseq.experiment.config import Recipe
from fmseq.experiment.decodes import plain
from fmseq.experiment.graph import Train
from fmseq.experiment.plan import Plan
from fmseq.inference.model_folder import TOKENIZER, WEIGHTS
from fmseq.methods.registry import method_class, method_file
from fmseq.methods.settings import BUILT_IN
from fmseq.training.settings import TrainSettings

LONGEST_FITTED = 1024


@dataclass(frozen=True)
class OldSettings:
    """What an earlier release may have made of a config, where it went by who had written a value."""

    model: Json
    train: TrainSettings
    scaled_steps: bool
    revision: int


def old_plans(config: Json, task: str, today: Plan) -> Iterator[Plan]:
    """Plans that merge a whole config in the old order, with and without the task's `steps_share`."""
    tasks = dict(config["tasks"])
    entry = tasks.pop(task)
    if "presets" not in config:  # In 9b3f961, every task of a corpus was a benchmark.
        entry = entry | {"benchmark": isinstance(entry["data"], dict) and "corpus" in entry["data"]}
    defaults = {key: value for key, value in config.items() if key not in ("edition", "first_edition")}
    defaults = {"corpora": today.written.built_in["corpora"]} | defaults | {"tasks": tasks}
    for share in ({}, {"steps_share": 1}):
        yield Plan({"tasks": {task: merge(entry, share)}}, defaults)


def version_of(method: str) -> object:
    return 1 if method in BUILT_IN else checksum(method_file(method))


def store_checksum(tokenizer_folder: Path, pairs: Iterable[Pair], noise_keys: Path) -> str:
    """The checksum that the token store of these pairs had."""
    tokenizer = Tokenizer.load(tokenizer_folder)
    pairs = list(pairs)
    with tempfile.TemporaryDirectory() as scratch:
        write_store(Path(scratch), tokenizer, pairs)
        files = [tokenizer_folder / TOKENIZER, Path(scratch, "ids.bin"), Path(scratch, "ends.bin")]
        if noise_keys.name == KEYS and noise_keys.exists():
            files.append(noise_keys)
        if features := tokenizer.features:
            files += dict.fromkeys(features.file(source) for source, _ in pairs)
        return fingerprint(list(map(checksum, files)))


def keys_of(old: Train, today: Train, store: str) -> Iterator[tuple[str, OldSettings]]:
    """Each name that a run of `old`'s recipe may have had, on this store and after `today`'s earlier stages."""
    recipe = old.recipe
    kind = method_class(recipe.method).Settings
    given = kind(**{key: value for key, value in old.network.model.items() if key in kind.model_fields})
    revision_file = today.plan.results / today.task / "stamps" / f"revision-{today.system}.json"
    revisions = read_record(revision_file)["revision"] if revision_file.exists() else 0
    variants = itertools.product(
        _with_each_length(given),
        [recipe.train.model_copy(update={"keep": None}), recipe.train],
        [False, True],
        _cost_parts(old),
        range(revisions + 1),
        _earlier_stages(today),
    )
    for model, train, scaled_steps, cost, revision, earlier in variants:
        parts = [_departures(model), _departures(train)]
        parts += [recipe.pretrained] if recipe.pretrained else []
        parts += ["fitted steps"] if scaled_steps else []
        parts += cost
        parts += [f"revision {revision}"] if revision else []
        key = fingerprint(recipe.method, version_of(recipe.method), parts + earlier, store)
        yield key, OldSettings(model.model_dump(mode="json"), recipe.train, scaled_steps, revision)


def _departures(settings: BaseModel) -> object:
    return settings.model_dump(mode="json", exclude_defaults=True)


def _with_each_length(settings: BaseModel) -> Iterator[BaseModel]:
    yield settings
    length = getattr(settings, "max_length", None)
    while isinstance(length, int) and 0 < length < LONGEST_FITTED:
        length = min(2 * length, LONGEST_FITTED)
        yield settings.model_copy(update={"max_length": length})


def _cost_parts(old: Train) -> list[list[object]]:
    if not old.cost_of:
        return [[]]
    other: Recipe = old.cost_of.recipe
    train = other.train.model_dump(include={"steps", "batch_size", "precision"})
    if other.train.epochs:
        train["epochs"] = other.train.epochs
    if other.train.optimizer != ("muon" if other.method == "fmseq-fast" else "adamw"):
        train["optimizer"] = other.train.optimizer
    its_tokenizer = other.tokenizer.model_copy(update={"preserve": False})
    tokenizer = [_departures(its_tokenizer)] if other.tokenizer != old.recipe.tokenizer else []
    return [[other.method, plain(other.model), train, *scaled, *tokenizer] for scaled in ([], ["steps"])]


def _earlier_stages(job: Train) -> list[list[object]]:
    """The weights that the run started or learned from, a local pretrained folder's tokens, and its alignment."""
    start = job.start.folder if job.start else job.recipe.init and Path(job.recipe.init).expanduser()
    weights = [checksum(folder / WEIGHTS) for folder in (start, job.teacher and job.teacher.folder) if folder]
    links = [read_record(job.alignment.path)["checksum"]] if job.alignment else []
    if not job.recipe.pretrained or job.tokens.downloads():
        return [[*weights, *links]]
    stores = [read_record(path) for path in job.tokens.folder.parent.glob("pretrained-*/tokens.json")]
    return [[*weights, store["stamp"], *links] for store in stores if "stamp" in store]
