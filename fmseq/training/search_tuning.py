"""The end of a training: fit a language model to the targets, and choose its weight in the search on validation."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from fmseq.data.pairs import stratified_sample
from fmseq.data.store import TokenStore
from fmseq.inference.generator import Generator
from fmseq.methods.settings import NgramSettings
from fmseq.metrics.scores import score_of
from fmseq.sampling import ctc
from fmseq.sampling.language_model import LanguageModel
from fmseq.sampling.ngrams import EOS, START, Ngrams
from fmseq.sampling.settings import FastDecoding, PrefixSearchDecoding
from fmseq.training.kneser_ney import estimate
from fmseq.training.validation import Validation

log = logging.getLogger(__name__)

# Of a larger training set, a sample of about this many target tokens is counted. That takes a little over 1 GB.
MOST_TOKENS = 10_000_000
WEIGHTS = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8)
# A bonus makes up for what the language model takes from a mean token, and adds one of these.
BONUS_OFFSETS = (-0.5, 0.25, 1.0)


def add_language_model(generator: Generator, store: TokenStore, validation: Validation, name: str) -> None:
    """Give the generator's method a language model, if its settings ask for one."""
    model = generator.model
    method = model.method
    if not (isinstance(method.settings, NgramSettings) and method.settings.ngram_order):
        return
    share = MOST_TOKENS / max(1, store.target_lengths.sum(dtype=np.int64))
    rows = np.array(stratified_sample(range(len(store)), max(1, int(share * len(store)))))
    method.language_model = LanguageModel(
        estimate(*store.targets(rows), method.settings.ngram_order, method.vocabulary.size)
    )
    settings = model.decoding({"steps": 1} if issubclass(method.Decoding, FastDecoding) else {})
    if not isinstance(settings, PrefixSearchDecoding):
        return
    method.language_model = tuned = _tuned(generator, method.language_model.ngrams, settings, validation)
    log.info("%s: the validation split chose lm_weight %g and token_bonus %g", name, tuned.weight, tuned.bonus)
    if tuned.weight:  # The searched pass becomes the default decode.
        model.config = model.config.replace(decode=settings.model_dump())


def _tuned(
    generator: Generator, ngrams: Ngrams, settings: PrefixSearchDecoding, validation: Validation
) -> LanguageModel:
    """All searches share one pass of the network, and a weight of 0 is a plain decode. The smallest wins a tie."""
    rows = validation.search_rows
    sources = [row.source for row in rows]
    lattices = generator.lattices(sources, settings)
    cost = _mean_cost(ngrams, generator.tokenizer.encode([row.references[0] for row in rows], target=True))

    def signed_score(choice: LanguageModel) -> float:
        if choice.weight:
            candidates = generator.as_texts(sources, ctc.search(lattices, choice, settings))
            texts = [row[0]["text"] for row in candidates]
        else:
            texts = [row[0]["text"] for row in generator.decode(sources, settings, needs_scores=False)]
        outputs = [replace(row, text=text) for row, text in zip(rows, texts, strict=True)]
        return validation.metric.sign * score_of(outputs, validation.metric, validation.units)

    choices = [
        LanguageModel(ngrams, weight, round(weight * cost + offset, 2))
        for weight in WEIGHTS
        for offset in BONUS_OFFSETS
    ]
    return max([LanguageModel(ngrams), *choices], key=signed_score)


def _mean_cost(ngrams: Ngrams, texts: Sequence[list[int]]) -> float:
    """The cross-entropy of the `texts`, in nats for each token."""
    costs = []
    for text in texts:
        state = START
        for token in [*text, EOS]:
            log_prob, state = ngrams.step(state, token)
            costs.append(-log_prob)
    return fmean(costs)
