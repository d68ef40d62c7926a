"""What a task's training pairs show about its texts. It is stored with the tokenizer, so every export has it too.

`fmseq.data.profiling` learns it. `fmseq.data.spans` and `fmseq.data.sentences` apply it to a source.
"""

from functools import cached_property

from pydantic import BaseModel


class CopiedKind(BaseModel, frozen=True, defer_build=True):
    """A kind of span, such as numbers, that the targets copy from their sources."""

    familiar: list[str] = []
    """The shapes that the model has often seen copied. It reads those as they are."""
    changed: list[str] = []
    """The shapes that the targets do not copy. The model decides what becomes of those."""
    stand_ins: list[str] = []
    """Familiar values, which the model reads in place of unfamiliar ones."""


class TextProfile(BaseModel, frozen=True, defer_build=True):
    alphabet: str
    """The characters of the training sources."""
    mostly_copies: bool
    """Whether this is an editing task."""
    in_order: bool
    """Whether targets follow their sources in order, so that a long source can be answered in parts."""
    copied: dict[str, CopiedKind]
    """By kind of span."""
    capitalized: bool
    """Whether the sources start with a capital, so that no sentence starts in lower case."""
    abbreviations: list[str]
    usual_sentences: int
    most_sentences: int
    usual_length: int
    most_length: int
    """The sentences and the characters of a usual source, and the most that a source may have without being split."""

    @cached_property
    def characters(self) -> frozenset[str]:
        return frozenset(self.alphabet)
