"""Where a task's pairs are, and how they become tokens."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, field_validator, model_validator

from fmseq.core.settings import SPLITS, Name, Strict, Text, Units
from fmseq.core.text_files import text_encoding

Column = PositiveInt | str
Columns = Column | Annotated[list[Column], Field(min_length=1)]
Files = str | list[str]
"""One file, or parallel text files: the sources, then one for each reference."""


class Reading(Strict):
    """How to find the pairs in a file."""

    source: Columns = "src"
    target: Columns = "trg"
    """The defaults stand for any of the usual names. Numbers count the columns of a table that has no header."""
    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: bool | None = None
    bad_rows: Literal["error", "skip"] = "error"

    _known_encoding = field_validator("encoding")(text_encoding)

    @field_validator("delimiter")
    @classmethod
    def _can_part_cells(cls, value: str | None) -> str | None:
        if value is not None and (not value or set(value) & set('"\r\n')):
            raise ValueError("expected one or more characters, with no double quote and no line break")
        # A shell, and YAML outside double quotes, leave the backslash as it is.
        return "\t" if value == r"\t" else value

    @field_validator("source")
    @classmethod
    def _a_list_of_one_is_that_column(cls, value: Column | list[Column]) -> Column | list[Column]:
        return value[0] if isinstance(value, list) and len(value) == 1 else value

    @property
    def sources(self) -> list[Column]:
        return self.source if isinstance(self.source, list) else [self.source]

    @property
    def targets(self) -> list[Column]:
        return self.target if isinstance(self.target, list) else [self.target]

    @property
    def is_numbered(self) -> bool:
        """Whether the columns are given by number, as for a table with no header."""
        return isinstance(self.sources[0], int)

    @property
    def has_usual_columns(self) -> bool:
        """Whether both sides are left to the usual names."""
        return (self.source, self.target) == ("src", "trg")

    @model_validator(mode="after")
    def _columns_agree(self) -> "Reading":
        if len({type(column) for column in self.sources + self.targets}) > 1:
            raise ValueError("give `source` and `target` both as names or both as numbers")
        return self


class DataSettings(Reading):
    """A built-in corpus, a Hugging Face dataset, one file to split, or files for some of the splits."""

    corpus: Name | None = None
    dataset: Annotated[str, Field(min_length=1)] | None = None
    subset: str | None = None
    file: Files | None = None
    train: Files | None = None
    valid: Files | None = None
    test: Files | None = None
    """With a `dataset`, these three name its splits."""
    repeated_rows: Literal["merge", "keep"] = "merge"
    """Whether the rows of valid or test that share a source become one row with all of their references."""
    metrics: Literal["auto", Units] = "auto"
    features: Text | None = None
    """A folder. Each source is then the name of a file of vectors in it."""

    @model_validator(mode="before")
    @classmethod
    def _a_path_is_enough(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str | list) else value

    @field_validator("file", *SPLITS, mode="before")
    @classmethod
    def _one_file_or_parallel_ones(cls, value: Any) -> Any:
        if not isinstance(value, str | None) and not (isinstance(value, list) and len(value) > 1):
            raise ValueError("expected a file, or parallel text files as [sources, targets]")
        return value

    @model_validator(mode="after")
    def _names_its_files(self) -> "DataSettings":
        if self.file and any(getattr(self, split) for split in SPLITS):
            raise ValueError("give either one `file` or a file for each split, not both")
        if self.dataset and (self.file or self.corpus or any(isinstance(getattr(self, each), list) for each in SPLITS)):
            raise ValueError("a `dataset` goes with no corpus and no files")
        if self.subset and not self.dataset:
            raise ValueError("`subset` needs a `dataset`")
        if not (self.corpus or self.dataset or self.file or self.train):
            raise ValueError("no file is named for train")
        return self


class TokenizerSettings(Strict):
    kind: Literal["auto", "wordpiece", "sentencepiece", "characters", "words", "pretrained"] = "sentencepiece"
    target_kind: Literal["characters", "words"] | None = None
    size: Annotated[int, Field(ge=16, le=1_000_000)] | Literal["auto"] = 8000
    vocabulary: str = "google-bert/bert-base-uncased"
    byte_fallback: bool = True
    """For the kind `auto`."""
    verbatim: bool = False
    """Whether tokens remember their characters. It follows from the method."""
    preserve: bool = False
    """Whether the tokenizer learns a `TextProfile`, by which copied spans are kept and long texts are split."""

    @model_validator(mode="after")
    def _sides_agree(self) -> "TokenizerSettings":
        if self.target_kind and self.kind not in ("characters", "words"):
            raise ValueError(f"`target_kind` needs the kind characters or words; set it to null for {self.kind}")
        return self
