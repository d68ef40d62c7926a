"""The JSON records that the stages write. A model's is `model_folder.ModelConfig`."""

from fmseq.core.files import Json
from fmseq.core.records import Record
from fmseq.data.statistics import SplitStatistics, Truncation
from fmseq.inference.model_folder import ModelConfig
from fmseq.metrics.outputs import TextCandidate
from fmseq.metrics.scores import Scores
from fmseq.metrics.units import Units


class DataRecord(Record):
    rows: dict[str, int]
    checksums: dict[str, str | None]
    """The raw files' checksums, by split."""
    vectors: dict[str, str] = {}
    """By split, a hash of the files of vectors that its sources name."""
    note: str | None = None
    """Why the files are not the official corpus, if they are not."""
    metric_set: Units = "paper"
    statistics: dict[str, SplitStatistics] = {}
    dropped: dict[str, int] = {}
    remarks: list[str] = []


class OutputsRecord(ModelConfig):
    """The `config.json` of a system that is a file of outputs."""

    method: str = "copy"
    model: Json = {}
    outputs: str


class CardRecord(Record):
    vocabulary: int
    max_length: int | None
    splits: dict[str, Truncation]


class DecodeSummary(Record):
    key: str | None
    settings: Json
    passes: float | None = None
    sequential_passes: float | None = None
    best_score: float | None = None
    tokens_per_pass: float | None = None
    """Of the passes that check a draft, EOS included."""
    truncated_sources: int | None = None
    """How many sources were too long for the model."""


class DecodeRecord(DecodeSummary):
    hardware: str | None
    seconds: float


class ShardRecord(DecodeRecord):
    candidates: dict[int, list[TextCandidate]]


class ScoresRecord(DecodeSummary, Scores):
    pass


class TunedRecord(Record):
    values: Json
    trials: list[Json]
    """Each has its `values`, and its score under the main metric's name."""


class ProbeRecord(Record):
    rows: dict[str, Json]
    """Each row's measurements, and the `hash` of what was measured."""


class PilotRecord(Record):
    hardware: str
    ranks: int
    pass_positions: int
    seconds_per_step: float
    peak_memory_gb: float | None = None
    checkpoint_bytes: int
    model_bytes: int
    seconds_per_pass: dict[str, float]
    """By decode: for a row, a step and a candidate."""
    candidate_bytes: float
