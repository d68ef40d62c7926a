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
    """Lists of values. A table gets a row for each combination."""
    tune: Grid | Name = {}
    """Lists of values, among which the main metric on the validation split chooses once, at the decode's own settings.
    Or the name of another decode, whose choice this one takes."""


class TrainingGrid(Strict):
    """Lists of values, among whose combinations the validation split chooses."""

    model: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """A list of values for each key of `model` that varies."""
    train: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """A list of values for each key of `train` that varies."""


class Heads(Strict):
    """The further stage that gives an autoregressive system its draft heads."""

    count: Annotated[int, Field(ge=1, le=32)] = 6
    """The number of tokens that the heads guess beyond the next one."""
    rows: PositiveInt | None = None
    """The system decodes so many of the first training rows, to teach the heads."""
    train: TrainSettings = TrainSettings()
    """The keys of `train` for this stage. None is taken from the system's own training."""


def _has_a_map_to_train(heads: Json) -> Json:
    if not isinstance(heads.get("train", {}), dict):
        raise ValueError("`train` must have keys and values")
    return heads


class Layer(Strict):
    """What a size, a system, a task or an override may set."""

    tokenizer: Json = {}
    """The keys of `tokenizer`."""
    model: Json = {}
    """The keys of `model`."""
    train: Json = {}
    """The keys of `train`."""
    tune: TrainingGrid | None = None
    """A grid of training settings. Each combination is trained, and the validation split chooses the model."""
    decodes: dict[Name, Json] = {}
    """The named ways to decode, each with the keys of a decode. A system that has none gets one named `default`."""
    heads: Annotated[Json, AfterValidator(_has_a_map_to_train)] = {}
    """The keys of `heads`."""
    pretrained: Text | None = None
    """The Hugging Face id or the folder whose weights and tokenizer training starts from: a BERT-like encoder for
    `editor`, an encoder-decoder for `seq2seq`, or a GPT-2 for `gpt2`. With `null`, training starts from nothing."""
    preset: Any = None
    """The name of a preset, or a list of names. The presets' keys join this entry."""


class SizedLayer(Layer):
    sizes: dict[Name, Layer] = {}
    """For each size, a layer that holds only at that size."""


class Override(SizedLayer):
    folder: str | None = None
    """A model folder that takes the place of training. It is not inherited, and may not lie in
    `results/<task>/models/`."""
    init: Text | None = None
    """A system, or else a model folder, whose weights and tokenizer training starts from. The networks must have the
    same shapes. A folder also gives its `model` settings, in place of the size's."""
    targets: SystemAndSetting | None = None
    """A decode as `system/setting`. Its outputs for the training sources, or for their first `rows`, replace the
    training targets."""
    reflow: bool = False
    """Whether each of those targets is paired with the noise from which it was made. The decode must have one
    candidate."""
    teacher: Name | None = None
    """A system whose frozen model the loss may consult, as NAT's fine-tuning does. It must have the same tokenizer."""
    align: bool = False
    """Whether each target token is first linked to a source token. NAT needs those links."""


class System(Override):
    method: str | None = None
    """A built-in method, or your own as `module:Class`."""
    extends: Name | None = None
    """The system whose settings this one starts from. Under a built-in system's name, this makes a new system in its
    place."""
    trains: bool = True
    """Whether the method has weights to train."""
    baseline: bool = False
    """Whether the system runs only on the tasks that list it."""
    outputs: Text | dict[Name, Text] | None = None
    """A file of outputs that takes the place of a model, or such a file for each task by name."""
    chooses: bool = False
    """Whether its model is a copy of the best of the main table's other models, as that of `best` is."""

    @property
    def is_trained(self) -> bool:
        return self.trains and not (self.outputs or self.chooses or self.folder)


class Task(SizedLayer):
    data: DataSettings
    """A file of pairs, a list of parallel files, or the keys of `data`."""
    benchmark: bool = False
    """Whether the settings are taken as they are written, so that none follows from the data. The built-in tasks set
    this."""
    metric: Text | None = None
    """The name of the main metric: `chrf`, which is the default, `bleu`, `rouge_l`, `exact_match`, `wer`, `cer`,
    `error_rate`, or one of `metrics`. The paper's tasks set `bleu`."""
    metrics: list[MetricAddress] = []
    """Metrics of your own, each as `my_file.py:function`."""
    size: Name = "small"
    """The scale of the networks and of their training: `tiny` for tests, `small` for a CPU, or `paper`."""
    normalizer: Normalizer = "none"
    """With `bert`, all texts are lower-cased and spaced as in the paper, for every system."""
    bertscore: HubName | None = None
    """The Hugging Face model with which the column `bertscore` is computed."""
    tokenized_bleu: Annotated[str, matching("[a-z]{2}", "a language's two letters, such as de")] | None = None
    """The targets' language, such as `de`, for Moses's tokenizer. It adds the column `tokenized_bleu`."""
    systems: list[Name] | None = None
    """Exactly the systems that the task's tables show."""
    baselines: list[Name] = []
    """The baselines that run too. On your own task, `fmseq` is a baseline."""
    budget_minutes: Annotated[float, Field(gt=0)] = 20
    """On your own task of size `small`, the most minutes for which the candidates train together."""
    main: list[SystemAndSetting] = []
    """Further rows of the main table. Even a target without baselines trains them."""
    steps_share: Annotated[float, Field(gt=0)] = 1
    """A factor for the built-in steps of size `small`. Steps that you write are not scaled."""
    seeds: Annotated[int, Field(ge=1, le=100)] | Annotated[list[Seed], Field(min_length=1, max_length=100)] = 1
    """A number of training seeds, or a list of them. A further seed is a system named like `fmseq.seed1`, and is tuned
    by itself. Speed, samples and probes use the first seed."""
    overrides: dict[Name, Override] = {}
    """For each system by name, a layer that holds only on this task."""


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
    """The named targets build only these tasks."""
    systems: Annotated[list[Name], Field(min_length=1)] | None = None
    """The named targets build only these systems."""


class Rehearsal(Strict):
    """A rehearsal's limits."""

    updates: PositiveInt = 4
    """The most updates of a training."""
    rows: Annotated[int, Field(ge=2)] = 4
    """The most rows of the validation split, of the test split and of a teacher's decode."""
    steps: PositiveInt = 3
    """The most steps of a sampler."""
    cpu_batch_size: PositiveInt = 16
    """The most pairs in an update on CPUs. A GPU takes the real batch."""


class Latex(Strict):
    """How the `.tex` tables of scores look."""

    columns: Annotated[list[str], Field(min_length=1)] | None = None
    """The columns that follow the system, in this order. They are the CSV file's or a swept setting. A table that has
    none of them keeps its usual columns."""
    names: dict[str, str] = {}
    """The words that tables and figures print for a column, a system or a `system/setting`. They are text, not
    LaTeX."""
    baseline: SystemAndSetting | None = None
    """A row as `system/setting`. In a table with this row, another row's metric gets `*` if it is clearly better, and a
    dagger if it is clearly worse."""


class Config(Strict):
    results: Folder = "results"
    """The folder for results. Changing a built-in task's size needs another folder, so that a small run cannot pass for
    the paper's."""
    downloads: Folder = "downloads"
    """The folder for downloaded corpora and models."""
    runtime: Runtime = Runtime()
    """The keys of `runtime`."""
    only: Only = Only()
    """The keys of `only`."""
    rehearsal: Rehearsal | None = None
    """The keys of `rehearsal`, which cuts all work short. It needs another folder than `results`."""
    metrics: list[MetricAddress] = []
    """Metrics of your own for every task, each as `my_file.py:function`."""
    latex: Latex = Latex()
    """The keys of `latex`."""
    corpora: dict[Name, Corpus] = {}
    """The built-in corpora by name."""
    presets: dict[Name, Json] = {}
    """Named sets of keys, which other entries take with `preset`."""
    sizes: dict[Name, Layer]
    """A layer for each size, by name."""
    systems: dict[Name, System]
    """The systems by name."""
    tasks: dict[TaskName, Task]
    """The tasks by name."""
    tables: dict[Name, list[str]]
    """Each table's rows. A row is `system` for all of its decodes, `system/decode` for a decode's whole grid,
    `system/decode+key~value`, or `system/valid/decode` for its tuning sweep."""
    figures: dict[Literal["velocity", "rounding", "anisotropy", "training", "paths"], list[str]] = {}
    """The systems in the figures `velocity`, `rounding`, `anisotropy` and `training`, and the decodes in `paths`."""
    targets: dict[Name, dict[Name, list[Name]]] = {}
    """For each named target, each task's tables and figures."""
    without_baselines: list[Name] = []
    """The targets that train no baseline but those in a task's `main`. Their tables show the baselines that are trained
    already."""
