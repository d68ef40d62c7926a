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
    """The source's column. The default stands for any usual name. A nested one is `translation.de`,
    `messages.0.content` or, from a list's end, `turns.-1`. Numbers from 1 read a table without a header, and a list of
    columns is joined."""
    target: Columns = "trg"
    """The target's column, written in the same way. A list of columns gives several references."""
    encoding: str = "utf-8"
    """Any encoding that Python knows, such as `cp1252`, `utf-16` or `shift_jis`. It is never guessed."""
    delimiter: str | None = None
    """The characters between cells, where a backslash and `t` stand for a tab. Unless set, the header shows it."""
    quotes: bool | None = None
    """Whether double quotes enclose cells. Unless set, the file's form decides."""
    bad_rows: Literal["error", "skip"] = "error"
    """With `skip`, bad rows are left out and counted."""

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
    """The name of a built-in corpus. A split's file may be named beside it."""
    dataset: Annotated[str, Field(min_length=1)] | None = None
    """The name or the folder of a Hugging Face dataset."""
    subset: str | None = None
    """That dataset's configuration."""
    file: Files | None = None
    """One file, or a list of parallel files, which is split into train, valid and test."""
    train: Files | None = None
    """The training split's file or parallel files. With `dataset`, the name of that split, if it is not `train`."""
    valid: Files | None = None
    """The same for validation. Without it, rows are held out from train. A dataset's `validation`, `valid`, `dev` or
    `val` is found."""
    test: Files | None = None
    """The same for the test split."""
    repeated_rows: Literal["merge", "keep"] = "merge"
    """With `merge`, the rows of valid or test that share a source become one row with all of their references."""
    metrics: Literal["auto", Units] = "auto"
    """What the metrics count as a word. With `auto`, the test pairs decide."""
    features: Text | None = None
    """A folder of `.npy` files. Each source is then the name of a file of vectors in it."""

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
    """How texts become tokens. Your own task has `auto`, which is BPE that keeps every character and space."""
    target_kind: Literal["characters", "words"] | None = None
    """With `characters` or `words`, the targets' kind, if it differs from the sources'."""
    size: Annotated[int, Field(ge=16, le=1_000_000)] | Literal["auto"] = 8000
    """The most tokens to learn. Your own task has `auto`, which follows the data for the kind `auto`, is 8,000 for
    `sentencepiece`, and is 32,000 for `characters` and `words`."""
    vocabulary: str = "google-bert/bert-base-uncased"
    """For `wordpiece`, a Hugging Face model or a file that ends in `.txt`."""
    byte_fallback: bool = True
    """For the kind `auto`, whether 256 further tokens spell any character that the vocabulary lacks."""
    verbatim: bool = False
    """Whether tokens remember their exact characters. It follows from the method, so leave it."""
    preserve: bool = False
    """Whether the spans that targets copy are kept, and long texts are split. Your own task has `true`."""

    @model_validator(mode="after")
    def _sides_agree(self) -> "TokenizerSettings":
        if self.target_kind and self.kind not in ("characters", "words"):
            raise ValueError(f"`target_kind` needs the kind characters or words; set it to null for {self.kind}")
        return self
