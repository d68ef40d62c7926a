"""Where a corpus is downloaded from, and how it is checked."""

from typing import Annotated

from pydantic import Field, PositiveInt, model_validator

from fmseq.core.settings import Strict, matching

Split = Annotated[str, matching("train|valid|test", "train, valid or test")]
Checksum = Annotated[str, matching("git:[0-9a-f]{40}|sha256:[0-9a-f]{64}", "git: or sha256: and the hash's digits")]

_FORMS = [
    {"url"},
    {"drive"},
    {"tsv"},
    {"sides", "languages"},
    {"archive", "parallel"},
    {"archive", "anki"},
    {"dataset", "name", "languages"},
]
MIRROR = "FMSEQ_DATA_MIRROR"


class Source(Strict):
    """One place to get a corpus from. `{split}` stands for train, valid or test."""

    url: str = ""
    """The address of each split's JSON Lines file, with `{split}` for the split's name."""
    drive: str = ""
    """The id of a Google Drive folder that has each split's file."""
    tsv: dict[Split, str] = Field(default_factory=dict, min_length=3)
    """Each split's address. A line has a source, a tab and a target."""
    sides: dict[Split, str] = Field(default_factory=dict, min_length=3)
    """Each split's address, which gives a file of lines for each `{language}`."""
    archive: str = ""
    """The address of an archive."""
    parallel: tuple[str, str] | None = None
    """The names of the sources' and the targets' files in that archive."""
    anki: str = ""
    """The name of the file of Tatoeba's pairs in that archive."""
    checksum: Checksum | None = None
    """The checksum of that archive."""
    dataset: str = ""
    """The name of a Hugging Face dataset."""
    name: str = ""
    """That dataset's configuration."""
    languages: tuple[str, str] = ("", "")
    """The sources' and the targets' language, for `sides` or `dataset`."""

    @model_validator(mode="after")
    def _has_one_form(self) -> "Source":
        if self.model_fields_set - ({"checksum"} if self.archive else set()) not in _FORMS:
            raise ValueError(f"a source has the keys of one of: {'; '.join(', '.join(sorted(f)) for f in _FORMS)}")
        return self


class Lengths(Strict):
    """Mean numbers of tokens, for `fmseq cost`. The defaults are those of typical sentences."""

    source: float = 28
    """The mean tokens of a source."""
    target: float = 28
    """The mean tokens of a target."""
    window: float = 42
    """The mean room that a tight canvas gives to a target."""


class Corpus(Strict):
    sources: tuple[Source, ...] = ()
    """The places to download the corpus from, which are tried in turn."""
    checksums: dict[Split, Checksum] = Field(default_factory=dict)
    """Each split's checksum, as `sha256:` or `git:` and its digits."""
    rows: dict[Split, PositiveInt] = Field(default_factory=dict)
    """Each split's number of rows."""
    estimated_rows: dict[Split, PositiveInt] = Field(default_factory=dict)
    """For `fmseq cost`, where the `rows` are not known exactly. No download is checked against them."""
    lengths: Lengths | None = None
    """The mean lengths, for `fmseq cost`."""
    contains: str = ""
    """Text that must occur in every split. It identifies the corpus's edition where no checksum can."""
