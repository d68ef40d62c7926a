"""What an exported folder holds, and whether it is sound."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fmseq.errors import UserError
from fmseq.files import Json, checksum
from fmseq.records import Record
from fmseq.settings.base import MetricName

# `config.json` and `tokenizer.json` are left to the other libraries that read such a folder.
CONFIG, TOKENIZER, DRAFTER = "fmseq.json", "fmseq_tokenizer.json", "drafter"

SamplerName = Literal["unmasking", "ctc", "flow", "editor", "autoregressive", "ctranslate2", "one-pass"]


class Shapes(BaseModel, frozen=True, defer_build=True):
    """What a sampler must know beside its graphs."""

    sampler: SamplerName
    marks: list[int] = []
    """The tokens around a source. Only the last comes after it."""
    lengths: list[int] = []
    """For each length of a source, that of its frames or its canvas."""
    written: list[int] = []
    """The token of each logit, where the output layer is a shortlist."""
    start: int = 0
    """The decoder's first input."""
    target_limit: int = 0
    frames: int = 0
    """The editor's, for each token."""
    target_position: int | None = None
    """On a canvas whose target has positions of its own, the first of them."""


class ExportConfig(Record):
    method: str
    precision: Literal["fp32", "int8"]
    source_limit: int
    shapes: Shapes
    decode: Json
    metric: MetricName
    checksums: dict[str, str] = {}
    """Of the files that running it reads."""


def is_exported(folder: Path) -> bool:
    return (folder / CONFIG).is_file()


def verify(folder: Path) -> ExportConfig:
    config = ExportConfig.read(folder / CONFIG)
    for name, expected in config.checksums.items():
        if not (path := folder / Path(name).name).is_file():
            raise UserError(f"{folder}: not a whole exported folder, as there is no file {path}")
        if checksum(path) != expected:
            raise UserError(f"{path}: damaged, as its checksum is not the one in {CONFIG}. Copy or export it again")
    return config
