"""What a model folder holds, and whether it is sound. Needs no torch."""

import shutil
from contextlib import suppress
from pathlib import Path

import safetensors
from pydantic import BaseModel

from fmseq.core.errors import UserError
from fmseq.core.files import Json, atomic, has_checksum
from fmseq.core.records import Record
from fmseq.core.settings import MetricName, Units
from fmseq.sampling import ngrams
from fmseq.sampling.language_model import SearchWeights

CONFIG, TOKENIZER, WEIGHTS = FILES = "config.json", "tokenizer.json", "model.safetensors"
METRICS_LOG = "metrics.jsonl"
NGRAMS = ngrams.FILE


class Contender(BaseModel, frozen=True, defer_build=True):
    system: str
    decode: Json
    """The settings that tell its default decode from others."""
    score: float
    sentences_per_second: float

    def __str__(self) -> str:
        settings = ", ".join(f"{key} {value}" for key, value in self.decode.items())
        return f"{self.system} ({settings})" if settings else self.system


class Choice(BaseModel, frozen=True, defer_build=True):
    """How the validation split chose a model among several."""

    system: str
    metric: str
    rows: int
    contenders: list[Contender]
    """The best score first."""

    @property
    def winner(self) -> Contender:
        return next(contender for contender in self.contenders if contender.system == self.system)

    def __str__(self) -> str:
        others = [f"{each.score:.4g} for {each.system}" for each in self.contenders if each.system != self.system]
        text = f"{self.winner}, whose {self.metric} on {self.rows:,} validation rows is {self.winner.score:.4g}"
        if others:
            text += f", against {' and '.join(others)}"
        if self.winner != self.contenders[0]:
            text += f". It ties with {self.contenders[0].system}, and is faster"
        return text


class ModelConfig(Record):
    """`config.json`. Only the first two fields are always there."""

    method: str
    model: Json
    decode: Json = {}
    """The settings that `generate` takes unless it is given others."""
    search: SearchWeights | None = None
    """None if the model has no language model."""
    metric: MetricName = "bleu"
    """By which MBR chooses, and by which the weights and the decode were chosen."""
    metric_set: Units = "unicode"
    checksums: dict[str, str] = {}
    key: str | None = None
    parameters: int | None = None
    task: str | None = None
    size: str | None = None
    imported: str | None = None
    train: Json | None = None
    updates: int | None = None
    kept_step: int | None = None
    """The update after which these weights were taken."""
    own_minutes: float | None = None
    train_minutes: float | None = None
    """With those of all earlier stages, which `stage_minutes` lists."""
    stage_minutes: dict[str, float | None] | None = None
    tuned: Json | None = None
    choice: Choice | None = None
    """Set if the model was chosen among several."""
    hardware: str | None = None
    torch: str | None = None
    code: str | None = None
    """A hash of our code that trained it."""
    run: Json | None = None
    """The record of its run, with the spec that it was trained with."""


def read_config(folder: Path) -> ModelConfig:
    for name in FILES:
        if not (folder / name).is_file():
            raise UserError(f"{folder}: not a model folder, as there is no file {folder / name}")
    return ModelConfig.read(folder / CONFIG)


def verify(folder: Path, largest: float = float("inf")) -> ModelConfig:
    """Check the weights' length, and the checksum of each file up to the `largest` size. Older folders have none."""
    config = read_config(folder)
    if config.imported and not config.checksums:
        raise UserError(
            f"{folder}: an earlier fmseq imported it with the wrong embeddings. Run `fmseq import-checkpoint` on "
            f"{config.imported} again, into a new folder"
        )
    try:
        safetensors.safe_open(folder / WEIGHTS, "numpy")
    except safetensors.SafetensorError:
        raise UserError(f"{folder / WEIGHTS}: damaged: it is cut short, or is no safetensors file") from None
    for path in (folder / name for name in (TOKENIZER, WEIGHTS, NGRAMS) if name in config.checksums):
        if not path.is_file():
            raise UserError(f"{folder}: not a whole model folder, as there is no file {path}")
        if path.stat().st_size <= largest and not has_checksum(path, config.checksums[path.name]):
            raise UserError(
                f"{path}: damaged, as its checksum is not the one in {CONFIG}. Copy the folder again, or in a "
                "results folder run `fmseq train TASK SYSTEM`, which restores it"
            )
    return config


def is_sound(folder: Path, largest: float = float("inf")) -> bool:
    try:
        return bool(verify(folder, largest))
    except UserError:
        return False


def copy_files(source: Path, target: Path) -> None:
    """Copy the model's own files but `config.json`, which is removed. The caller writes it last."""
    with suppress(UserError, OSError):
        if NGRAMS in ModelConfig.read(target / CONFIG).checksums:  # The new model may have none to replace it.
            (target / NGRAMS).unlink()
    (target / CONFIG).unlink(missing_ok=True)
    for name in (TOKENIZER, WEIGHTS, NGRAMS, METRICS_LOG):
        if (source / name).is_file():
            with atomic(target / name) as scratch:
                shutil.copyfile(source / name, scratch)
