"""What an exported folder holds, and whether it is sound."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, model_validator

from fmseq.core.errors import UserError
from fmseq.core.files import Json, has_checksum
from fmseq.core.records import Record
from fmseq.core.settings import MetricName, Units
from fmseq.sampling.language_model import SearchWeights

# `config.json` and `tokenizer.json` are left to the other libraries that read such a folder.
CONFIG = "fmseq.json"
TOKENIZER = "fmseq_tokenizer.json"
DRAFTER = "drafter"

SamplerName = Literal["unmasking", "ctc", "flow", "editor", "autoregressive", "ctranslate2", "one-pass"]


class Shapes(BaseModel, frozen=True, defer_build=True):
    """The sizes and token ids that a sampler needs beside its graphs."""

    sampler: SamplerName
    marks: list[int] = []
    """The special tokens around a source. The last follows the source, and the others precede it."""
    lengths: list[int] = []
    """For each length of a source, the number of frames or the length of the canvas."""
    written: list[int] = []
    """The token of each logit, where the output layer is a shortlist."""
    start: int = 0
    """The decoder's first input."""
    target_limit: int = 0
    """The length of the longest training target, from which an output's limit follows."""
    capacity: int | None = None
    """The most tokens of an output for which the decoder has positions, unless they are relative."""
    frames: int = 0
    """The editor's number of frames for each source token."""
    target_position: int | None = None
    """The target's first position, on a canvas whose target has positions of its own."""


class ExportConfig(Record):
    method: str
    precision: Literal["fp32", "int8"]
    source_limit: int
    shapes: Shapes
    decode: Json
    search: SearchWeights | None = None
    """None if the export has no language model."""
    metric: MetricName
    metric_set: Units = "unicode"
    checksums: dict[str, str] = {}
    """The checksums of the files that running the export reads."""
    files: dict[str, str] = {}
    """The checksum of every file that the export wrote, by its path in the folder."""

    @model_validator(mode="before")
    @classmethod
    def _with_capacity(cls, values: Json) -> Json:
        """A Transformer's export that does not state its capacity has positions for its longest training target."""
        shapes = values.get("shapes")
        if values.get("method") == "transformer" and isinstance(shapes, dict):
            return values | {"shapes": {"capacity": shapes.get("target_limit")} | shapes}
        return values


def is_exported(folder: Path) -> bool:
    """A folder that also holds a trained model counts as that model, which must have been written last."""
    return (folder / CONFIG).is_file() and not (method_of(folder) and (folder / "model.safetensors").is_file())


def method_of(folder: Path) -> object:
    """The method that a model folder names; None for any other folder."""
    try:
        return json.loads((folder / "config.json").read_bytes())["method"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def verify(folder: Path) -> ExportConfig:
    config = ExportConfig.read(folder / CONFIG)
    for name, expected in config.checksums.items():
        if not (path := folder / Path(name).name).is_file():
            raise UserError(f"{folder}: not a whole exported folder, as there is no file {path}")
        if not has_checksum(path, expected):
            raise UserError(f"{path}: damaged, as its checksum is not the one in {CONFIG}. Copy or export it again")
    return config
