"""Every value that can change a model's weights. The workflow and `fmseq.train` build the same spec. Needs no torch."""

from fmseq.core.files import Json
from fmseq.core.settings import Normalizer, Spec, Strict
from fmseq.data.settings import TokenizerSettings
from fmseq.training.settings import TrainSettings, steps_for

# A spec names no path. It has this word in the path's place, and a checksum of the files among its `inputs`.
LOCAL = "local files"


class NetworkSpec(Spec):
    """A network, its tokens and its optimiser."""

    method: str
    model: Json
    train: TrainSettings
    auto: list[str] = []
    """The keys, such as `train.steps`, whose values are only a start from which the data decides."""
    steps_growth: float | None = None
    """The power of the number of pairs with which `auto` steps rise."""
    tokenizer: TokenizerSettings | None = None
    """None if a model folder under `init` gives the tokenizer."""
    pretrained: str | None = None


class ValidationSpec(Strict):
    """How the weights that are kept are chosen."""

    count: int
    rows: int
    metric: str
    metric_set: str


class TrainSpec(NetworkSpec):
    trains: bool = True
    normalizer: Normalizer = "none"
    validation: ValidationSpec | None = None
    """None if the last weights are kept."""
    search_metric: str | None = None
    """The metric by which the validation split chooses the language model's weight, if there is one to choose."""
    cost_of: NetworkSpec | None = None
    """The training whose time this one gets."""
    init: str | None = None
    inherited: list[str] = []
    """The keys of `model` that are those of the system under `init`, as that was really trained."""
    teacher: str | None = None
    align: bool = False
    targets: str | None = None
    reflow: bool = False
    teaching: Json = {}
    """The settings of the decode under `targets`, and of the sweep that tunes it."""
    is_heads: bool = False
    cpu_batch_size: int | None = None
    """A rehearsal's limit."""


def planned_steps(spec: NetworkSpec, pairs: int, trained_pairs: int) -> int:
    """The updates that `steps` or `epochs` come to. A student may train on fewer pairs than its task has."""
    if "train.steps" in spec.auto and spec.steps_growth:
        return steps_for(spec.train.steps, pairs, spec.steps_growth)
    return spec.train.steps_on(trained_pairs)
