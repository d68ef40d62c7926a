"""The `Method` interface: all that the trainer, the decoder and the metrics know of a method."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fmseq.core.files import Json
from fmseq.core.random_keys import key_of
from fmseq.core.settings import Strict
from fmseq.core.transfers import HostBuffers
from fmseq.data.batches import Batch, Tokens
from fmseq.data.vocabulary import Vocabulary
from fmseq.nn.noise import Noise
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.language_model import LanguageModel
from fmseq.sampling.prefix_search import Lattice
from fmseq.sampling.settings import DecodeSettings

ModelSettings = Strict


@dataclass(frozen=True)
class Context:
    step: int
    progress: float
    """The fraction of the training done: 0 at the first step, rising towards 1."""
    noise: Noise
    """Per-row random stream. Drawing only from here makes a loss independent of how the batch is split."""
    notes: dict[str, Tensor] = field(default_factory=dict)
    """Per-row values, each (rows,), that `loss` may store. `after_step` gets the whole batch's, on every rank."""
    totals: dict[str, Tensor] = field(default_factory=dict)
    """Sums over rows, of any shape, that `loss` may store. `after_step` gets them summed over the whole batch."""
    start_keys: Tensor | None = None
    teacher: "Method | None" = None
    """The frozen model that the system names as its `teacher`."""
    seed: int = 0
    """The training run's seed, for a draw that all rows of a step share."""

    def shared_uniform(self, count: int) -> Tensor:
        """Draws on the CPU that all micro-batches of a step share, as for a sample of the vocabulary."""
        # Seed 0 keeps the key that released versions used.
        key = key_of(self.seed, self.step) if self.seed else key_of(self.step)
        return Noise(torch.tensor([key])).uniform("softmax", count)[0]

    @property
    def start(self) -> Noise:
        """The stream for a flow's starting noise: under reflow the one that generated the target, otherwise `noise`."""
        return self.noise if self.start_keys is None else Noise(self.start_keys)


@dataclass(frozen=True)
class Sources:
    texts: list[str]
    tokens: Tokens


class Method(HostBuffers):
    """The base class of all methods. Keep state that is not learned by gradients in buffers, so that it is saved."""

    Settings: ClassVar[type[Strict]] = Strict
    Decoding: ClassVar[type[DecodeSettings]] = DecodeSettings
    reads_vectors: ClassVar[bool] = False
    """Whether a source may be feature vectors."""
    copies_characters: ClassVar[bool] = False
    """Whether the method needs a verbatim tokenizer."""
    language_model: LanguageModel | None = None
    """The n-gram model of the training targets, once a method with an `ngram_order` is trained."""

    def __init__(self, settings: Any, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary

    @classmethod
    def needs(cls, settings: Any) -> set[str]:
        """Which of the config keys `align` and `teacher` a system with these settings must set."""
        return set()

    @classmethod
    def can(cls, name: str) -> bool:
        """Whether the class implements the optional function `name`."""
        return getattr(cls, name) is not getattr(Method, name)

    def fit(self, source_lengths: np.ndarray, target_lengths: np.ndarray) -> None:
        """Gather statistics from the training set's lengths. Called once, before the first step."""

    def fit_tokens(self, batches: Iterable[Batch]) -> None:
        """Gather statistics from the training set's tokens. Called once, after `fit`."""

    def start_from(self, folder: Path) -> None:
        """Optional: load the weights of the downloaded model that a system names under `pretrained`."""
        raise NotImplementedError

    @classmethod
    def settings_of(cls, folder: Path) -> Json:
        """Optional: the settings that follow from the pretrained model, such as its architecture."""
        return {}

    @classmethod
    def settings_for(cls, settings: Any, batches: Iterable[Batch], vocabulary: Vocabulary) -> Json:
        """Optional: the settings that must be raised for these training pairs to fit, with their new values."""
        return {}

    def extended(self, vocabulary: Vocabulary) -> "Method":
        """Optional: this model with weights for the tokens that new pairs added to its vocabulary, under `init`."""
        return self

    def pretrained_part(self) -> nn.Module | None:
        """Optional: the part that `start_from` loaded, which learns at `train.pretrained_rate`."""
        return None

    def added_part(self) -> nn.Module | None:
        """Optional: a part that this model may have although the model under `init` lacks it, or the reverse."""
        return None

    @property
    def source_limit(self) -> int:
        """The maximum source length in tokens. Longer sources are truncated."""
        return sys.maxsize

    def positions(self, source_lengths: np.ndarray, target_lengths: np.ndarray | None = None) -> np.ndarray:
        """Each row's cost in positions, by which rows are sorted into batches. Decoding gives no target lengths."""
        return source_lengths + (source_lengths if target_lengths is None else target_lengths)

    def loss(self, batch: Batch, context: Context) -> dict[str, Tensor]:
        """Compute the named loss terms, each (rows,). The trainer minimises the mean of their sum."""
        raise NotImplementedError

    def after_step(self, notes: dict[str, Tensor]) -> None:
        """Update buffers after an optimiser step, from the context's `notes` and `totals`."""

    def probes(self) -> dict[str, float]:
        """Cheap measurements of the weights, which the trainer adds to the metrics log."""
        return {}

    def generate(self, sources: Sources, settings: Any, noise: Noise) -> list[Candidate]:
        """Decode `settings.candidates` outputs for each source, in the order of the rows of `noise`."""
        raise NotImplementedError

    def lattices(self, sources: Sources, settings: Any) -> list[Lattice]:
        """Optional, for a method that decodes by prefix search: the likeliest labels in each source's frames."""
        raise NotImplementedError

    def exported(self) -> nn.Module:
        """Optional, for `fmseq export`: a module from (source ids, their lengths) to output ids, (rows, any length)."""
        raise NotImplementedError

    def log_prob(self, source: Tokens, target: Tokens, owners: Tensor, noise: Noise, samples: int) -> Tensor:
        """Optional: log p(target and EOS | source), (rows,). `owners` indexes `source`; an estimate draws `samples`."""
        raise NotImplementedError

    def next_token_log_probs(self, source: Tokens, target: Tokens) -> Tensor:
        """Optional, for a teacher: log-probabilities after each target prefix, (rows, length + 1, vocabulary)."""
        raise NotImplementedError
