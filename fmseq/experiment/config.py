"""Systems, tasks and tables: the config as a whole."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, PositiveInt

from fmseq.core.files import Json
from fmseq.core.runtime import Runtime
from fmseq.core.settings import (
    NAME,
    Grid,
    HubName,
    Name,
    Normalizer,
    Seed,
    Strict,
    Text,
    matching,
)
from fmseq.data.downloads.sources import Corpus
from fmseq.data.settings import DataSettings, TokenizerSettings
from fmseq.training.settings import TrainSettings

# The value of `outputs` for the built-in baseline whose outputs are computed from the training pairs.
WORD_TABLE = "<a table of words>"
SETTING = r"[A-Za-z0-9_.~+-]+"


def _fit_for_a_task(name: str) -> str:
    if name.lower() in ("configs", "pilot", "report.html", "report.log", "claims.csv"):
        raise ValueError("the results folder has an entry of that name for its own use; choose another")
    return name


TaskName = Annotated[Name, AfterValidator(_fit_for_a_task)]
Folder = Annotated[
    Text,
    matching(
        "(?s)(?!.*<.*>)[^{}]*", "a folder with no braces or angle brackets, as Snakemake would take them for a wildcard"
    ),
]
SystemAndSetting = Annotated[
    str,
    matching(f"{NAME}/{SETTING}", "a system and one of its decodes, as in transformer/beam or fmseq/single+steps~10"),
]


MetricAddress = Annotated[str, matching(r"[^:]+:[A-Za-z]\w*", "a file and a function in it, as in my_file.py:wer")]


class NamedDecode(Strict):
    """A named way to decode. Its other keys are the method's `DecodeSettings`, which `fmseq check` validates."""

    model_config = ConfigDict(extra="allow")
    grid: Grid = {}
    tune: Grid | Name = {}


class TrainingGrid(Strict):
    """Lists of values, among whose combinations the validation split chooses."""

    model: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    train: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}


class Heads(Strict):
    """The further stage that gives an autoregressive system its draft heads."""

    count: Annotated[int, Field(ge=1, le=32)] = 6
    rows: PositiveInt | None = None
    """Of the training split, which the system decodes to teach them."""
    train: TrainSettings = TrainSettings()


def _has_a_map_to_train(heads: Json) -> Json:
    if not isinstance(heads.get("train", {}), dict):
        raise ValueError("`train` must have keys and values")
    return heads


class Layer(Strict):
    """What a size, a system, a task or an override may set."""

    tokenizer: Json = {}
    model: Json = {}
    train: Json = {}
    tune: TrainingGrid | None = None
    decodes: dict[Name, Json] = {}
    heads: Annotated[Json, AfterValidator(_has_a_map_to_train)] = {}
    pretrained: Text | None = None
    preset: Any = None


class SizedLayer(Layer):
    sizes: dict[Name, Layer] = {}


class Override(SizedLayer):
    folder: str | None = None
    init: Text | None = None
    targets: SystemAndSetting | None = None
    reflow: bool = False
    teacher: Name | None = None
    align: bool = False


class System(Override):
    method: str | None = None
    extends: Name | None = None
    trains: bool = True
    baseline: bool = False
    outputs: Text | dict[Name, Text] | None = None
    chooses: bool = False
    """True: its model is a copy of the best of the main table's other models."""

    @property
    def is_trained(self) -> bool:
        return self.trains and not (self.outputs or self.chooses or self.folder)


class Task(SizedLayer):
    data: DataSettings
    benchmark: bool = False
    """True: the settings are taken as they are written, and none follows from the data."""
    metric: Text | None = None
    metrics: list[MetricAddress] = []
    size: Name = "small"
    normalizer: Normalizer = "none"
    bertscore: HubName | None = None
    tokenized_bleu: Annotated[str, matching("[a-z]{2}", "a language's two letters, such as de")] | None = None
    """The targets' language, for Moses's tokenizer."""
    systems: list[Name] | None = None
    baselines: list[Name] = []
    budget_minutes: Annotated[float, Field(gt=0)] = 20
    """At size `small`, the most minutes for which the candidates train together."""
    main: list[SystemAndSetting] = []
    """Further rows of the main table. Even a target without baselines trains them."""
    steps_share: Annotated[float, Field(gt=0)] = 1
    """Multiplies the built-in `train.steps` of size `small`. A user's own number stands as it is."""
    seeds: Annotated[int, Field(ge=1, le=100)] | Annotated[list[Seed], Field(min_length=1, max_length=100)] = 1
    overrides: dict[Name, Override] = {}


class Recipe(Strict):
    """One system on one task, with all layers merged."""

    system: str
    """Its name in the config. A further seed or a point of a grid has that of the system that it varies."""
    method: str
    trains: bool = True
    folder: str | None = None
    outputs: str | None = None
    """The file of a system that was run elsewhere; empty if it has none for this task."""
    init: str | None = None
    """A system, or else a model folder."""
    origin: str | None = None
    """The model folder at which the chain of `init` begins, if it begins at one. It decides tokenizer and sizes."""
    targets: str | None = None
    reflow: bool = False
    teacher: str | None = None
    align: bool = False
    pretrained: Text | None = None
    tokenizer: TokenizerSettings = TokenizerSettings()
    model: Json = {}
    shared: list[str] = []
    """The keys of `model` that only a size or the task sets. A method that has no such key passes over it."""
    sized: list[str] = []
    """The keys of `model` whose values are a size's built-in ones. A model folder under `init` replaces them."""
    auto: list[str] = []
    """The keys whose built-in values are only a start, from which the data decides."""
    written: frozenset[str] = frozenset()
    """The keys whose values are the user's, such as `train.steps`."""
    train: TrainSettings = TrainSettings()
    tune: TrainingGrid | None = None
    trials: dict[str, Json] = {}
    """The system and the values for each point of `tune`. The best of them becomes this system's model."""
    decodes: dict[Name, NamedDecode] = {}
    heads: Heads = Heads()
    chooses: bool = False
    is_heads: bool = False
    """Whether this is the stage that trains the heads of the system under `init`."""

    @property
    def is_trained_here(self) -> bool:
        return self.trains and not self.is_a_copy

    @property
    def is_a_copy(self) -> bool:
        """Whether the model is taken from another folder, whose default decode it then keeps."""
        return bool(self.folder) or self.chooses

    @property
    def writer(self) -> str | None:
        """The system whose outputs are the `targets`."""
        return self.targets and self.targets.partition("/")[0]


class Only(Strict):
    """A filter on the tasks and systems of the named targets."""

    tasks: Annotated[list[Name], Field(min_length=1)] | None = None
    systems: Annotated[list[Name], Field(min_length=1)] | None = None


class Rehearsal(Strict):
    """A rehearsal's limits."""

    updates: PositiveInt = 4
    rows: Annotated[int, Field(ge=2)] = 4
    """Of the validation and the test split, and of a teacher's decode."""
    steps: PositiveInt = 3
    """Of a sampler."""
    cpu_batch_size: PositiveInt = 16
    """A GPU takes the real batch."""


class Latex(Strict):
    """How the `.tex` tables of scores look."""

    columns: Annotated[list[str], Field(min_length=1)] | None = None
    names: dict[str, str] = {}
    """For a column, a system or a `system/setting`."""
    baseline: SystemAndSetting | None = None
    """The row against which the others are tested."""


class Config(Strict):
    results: Folder = "results"
    downloads: Folder = "downloads"
    runtime: Runtime = Runtime()
    only: Only = Only()
    rehearsal: Rehearsal | None = None
    metrics: list[MetricAddress] = []
    """For every task."""
    latex: Latex = Latex()
    corpora: dict[Name, Corpus] = {}
    presets: dict[Name, Json] = {}
    sizes: dict[Name, Layer]
    systems: dict[Name, System]
    tasks: dict[TaskName, Task]
    tables: dict[Name, list[str]]
    figures: dict[Literal["velocity", "rounding", "anisotropy", "training", "paths"], list[str]] = {}
    targets: dict[Name, dict[Name, list[Name]]] = {}
    without_baselines: list[Name] = []
