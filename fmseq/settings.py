"""The typed config. Unknown keys are refused, and "1e-4" is a number. docs/config.md describes every key."""

import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from fmseq.errors import UserError
from fmseq.files import Json

SPLITS = ("train", "valid", "test")
# Private: the variable through which the workflow hands its merged config to each job.
SNAPSHOT = "_FMSEQ_CONFIG"
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]*"


def _fit_for_a_path(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise ValueError("a name becomes a path, so it may hold only letters, digits, '-', '_' and '.'")
    return name


Name = Annotated[str, AfterValidator(_fit_for_a_path)]
HubName = Annotated[str, Field(pattern=f"^{NAME}(/{NAME})?$")]
Fraction = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Normalizer = Literal["none", "bert"]
Selection = Literal["mbr", "score", "first"]
Grid = dict[str, Annotated[list[bool | int | float | str], Field(min_length=1)]]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataSettings(Strict):
    """A built-in corpus, one file to split, or a file for each split."""

    corpus: Name | None = None
    file: str | None = None
    train: str | None = None
    valid: str | None = None
    test: str | None = None
    source: str = "src"
    target: str = "trg"

    @model_validator(mode="before")
    @classmethod
    def _a_path_is_enough(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _names_its_files(self) -> "DataSettings":
        missing = [split for split in SPLITS if not getattr(self, split)]
        if self.file and len(missing) < len(SPLITS):
            raise ValueError("give either one `file` or a file for each split, not both")
        if missing and not (self.corpus or self.file):
            raise ValueError(f"no file is named for {' and '.join(missing)}")
        return self


class TokenizerSettings(Strict):
    kind: Literal["wordpiece", "sentencepiece", "characters", "words", "pretrained"] = "sentencepiece"
    target_kind: Literal["characters", "words"] | None = None
    size: Annotated[int, Field(ge=16)] = 8000
    vocabulary: str = "google-bert/bert-base-uncased"

    @model_validator(mode="after")
    def _sides_agree(self) -> "TokenizerSettings":
        if self.target_kind and self.kind not in ("characters", "words"):
            raise ValueError(f"`target_kind` needs the kind characters or words; set it to null for {self.kind}")
        return self


class TrainSettings(Strict):
    steps: PositiveInt = 1000
    minutes: Annotated[float, Field(gt=0)] | None = None
    cost_of: Name | None = None
    batch_size: PositiveInt = 128
    learning_rate: Annotated[float, Field(gt=0)] = 1e-3
    warmup: Decay = 0.0
    schedule: Literal["linear", "inverse_sqrt"] = "linear"
    epsilon: Annotated[float, Field(gt=0)] = 1e-8
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    clip: Annotated[float, Field(gt=0)] | None = None
    ema: Decay = 0.9999
    ema_warmup: bool = True
    precision: Precision = "auto"
    seed: Seed = 0


class DecodeSettings(Strict):
    """What every method's decoding takes. A method adds its own keys in a subclass."""

    candidates: Annotated[int, Field(ge=1, le=1000)] = 1
    select: Selection = "mbr"
    seed: Seed = 0
    precision: Precision = "auto"
    rows: PositiveInt | None = None
    """In the workflow, only a split's first rows."""


class Decode(Strict):
    """A named way to decode. Its other keys are the method's `DecodeSettings`, which `fmseq check` validates."""

    model_config = ConfigDict(extra="allow")
    grid: Grid = {}
    tune: Grid | Name = {}


class Layer(Strict):
    """What a size, a system, a task or an override may set."""

    tokenizer: Json = {}
    model: Json = {}
    train: Json = {}
    decodes: dict[Name, Json] = {}
    pretrained: HubName | None = None


class SizedLayer(Layer):
    sizes: dict[Name, Layer] = {}


class Override(SizedLayer):
    folder: str | None = None


class System(Override):
    method: str | None = None
    extends: Name | None = None
    trains: bool = True
    baseline: bool = False


class Task(SizedLayer):
    data: DataSettings
    size: Name = "small"
    normalizer: Normalizer = "none"
    bertscore: HubName | None = None
    systems: list[Name] | None = None
    baselines: list[Name] = []
    seeds: Annotated[int, Field(ge=1, le=100)] | Annotated[list[Seed], Field(min_length=1, max_length=100)] = 1
    overrides: dict[Name, Override] = {}


class Recipe(Strict):
    """One system on one task, with all layers merged."""

    method: str
    trains: bool = True
    folder: str | None = None
    pretrained: HubName | None = None
    tokenizer: TokenizerSettings = TokenizerSettings()
    model: Json = {}
    shared: list[str] = []
    """The keys of `model` that only a size or the task sets. A method that has no such key passes over it."""
    train: TrainSettings = TrainSettings()
    decodes: dict[Name, Decode] = {}

    @property
    def is_trained_here(self) -> bool:
        return self.trains and not self.folder


class Runtime(Strict):
    """How the work is done. Changing these rebuilds nothing."""

    allow_cpu: bool = False
    compile: bool | Literal["auto"] = "auto"
    pass_positions: PositiveInt | None = None
    zero: Annotated[int, Field(ge=0, le=2)] = 1
    shard_passes: PositiveInt = 500
    checkpoint_minutes: Annotated[float, Field(ge=0)] = 10
    validations: Annotated[int, Field(ge=0)] = 10
    validation_rows: PositiveInt = 200


class Only(Strict):
    """Narrows the named targets."""

    tasks: Annotated[list[Name], Field(min_length=1)] | None = None
    systems: Annotated[list[Name], Field(min_length=1)] | None = None


class Config(Strict):
    results: Annotated[str, Field(min_length=1)] = "results"
    downloads: Annotated[str, Field(min_length=1)] = "downloads"
    runtime: Runtime = Runtime()
    only: Only = Only()
    corpora: dict[Name, Json] = {}
    sizes: dict[Name, Layer]
    systems: dict[Name, System]
    tasks: dict[Name, Task]
    tables: dict[Name, list[str]]
    figures: dict[Literal["velocity", "rounding", "anisotropy", "training", "paths"], list[str]] = {}
    targets: dict[Name, dict[Name, list[Name]]] = {}


Settings = TypeVar("Settings", bound=BaseModel)


def validate(kind: type[Settings], values: Mapping[str, Any], place: str) -> Settings:
    """Build typed settings, or say which key under `place` is wrong and why."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
    # Pydantic's locations also name the members of a union and mark a dict's key; users wrote neither.
    keys = [str(key) for key in problem["loc"] if not re.search(r"\[|^(bool|(constrained-)?int|float|str)$", str(key))]
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        models: list[type[BaseModel]] = [kind, *_all_settings(Strict)]
        known = {key for model in models for key in model.model_fields} - {keys[-1]}
        close = difflib.get_close_matches(keys[-1], sorted(known), 1, 0.75)
        cause = "unknown key" + (f"; did you mean {close[0]!r}?" if close else "")
    elif not isinstance(problem["input"], dict):
        cause += f" (got {problem['input']!r})"
    raise UserError(f"{place}: {'.'.join(keys)}: {cause}" if keys else f"{place}: {cause}")


def _all_settings(base: type[Strict]) -> list[type[Strict]]:
    return [kind for child in base.__subclasses__() for kind in (child, *_all_settings(child))]


def merge(*layers: Mapping[str, Any]) -> Json:
    """Later layers win; maps merge and everything else replaces."""
    merged: Json = {}
    for layer in layers:
        for key, value in layer.items():
            both_maps = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if both_maps else value
    return merged


def read_config(paths: Sequence[Path]) -> Json:
    """Merge YAML files as Snakemake's `--configfile` does."""
    layers = []
    for path in paths:
        try:
            with path.open("rb") as file:
                layers.append(yaml.safe_load(file) or {})
        except yaml.YAMLError as error:
            raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
        if not isinstance(layers[-1], dict):
            raise UserError(f"{path}: expected keys and values at the top level")
    return merge(*layers)
