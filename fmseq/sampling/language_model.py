"""Shallow fusion: each token of a search's text adds `lm_weight` times its n-gram log-probability, and a bonus."""

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from fmseq.sampling.arrays import Array, download, upload
from fmseq.sampling.autoregressive import NextToken
from fmseq.sampling.ngrams import START, Ngrams

log = logging.getLogger(__name__)


class SearchWeights(BaseModel, frozen=True, defer_build=True):
    """The values that validation chose for a model, which `auto` stands for in its decodes."""

    lm_weight: float = 0.0
    token_bonus: float = 0.0


@dataclass(frozen=True)
class LanguageModel:
    ngrams: Ngrams
    weight: float = 0.0
    bonus: float = 0.0

    @classmethod
    def load(cls, folder: Path, weights: SearchWeights) -> "LanguageModel":
        return cls(Ngrams.load(folder), weights.lm_weight, weights.token_bonus)

    def save(self, folder: Path) -> SearchWeights:
        """Write the n-grams, and return the rest for the folder's config."""
        self.ngrams.save(folder)
        return SearchWeights(lm_weight=self.weight, token_bonus=self.bonus)

    def fused(self, first: Array, predict: NextToken, end: int) -> tuple[Array, NextToken]:
        """Add this model's terms to an autoregressive model's first log-probabilities, and to all later ones."""
        states = [START] * len(first)

        def terms() -> Array:
            log_probs = {state: self.ngrams.next_log_probs(state, first.shape[-1], end) for state in set(states)}
            return upload(self.weight * np.stack([log_probs[state] for state in states]) + self.bonus, first)

        def predict_fused(rows: Array, parents: Array, newest: Array) -> Array:
            extensions = zip(*(array.tolist() for array in download(parents, newest)), strict=True)
            states[:] = [self.ngrams.step(states[parent], token)[1] for parent, token in extensions]
            return predict(rows, parents, newest) + terms()

        return first + terms(), predict_fused


def in_force(stored: LanguageModel | None, weight: float | str, bonus: float | str) -> LanguageModel | None:
    """A model's language model with a decode's values, of which `auto` keeps the stored one. A weight of 0 is none."""
    if not stored:
        if weight not in (0, "auto"):
            _warn_of_no_language_model()
        return None
    weight = stored.weight if isinstance(weight, str) else weight
    bonus = stored.bonus if isinstance(bonus, str) else bonus
    return LanguageModel(stored.ngrams, weight, bonus) if weight else None


@cache
def _warn_of_no_language_model() -> None:
    log.warning("lm_weight has no effect, as this model was stored without a language model; train it again for one")
