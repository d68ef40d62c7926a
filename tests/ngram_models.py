"""N-gram models of a few texts."""

import numpy as np

from fmseq.sampling.ngrams import EOS, START
from fmseq.training.kneser_ney import estimate


def fitted(texts, order, size=10, **options):
    ids = np.array([token for text in texts for token in text], np.int32)
    return estimate(ids, np.array(list(map(len, texts))), order, size, **options)


def state_after(ngrams, tokens):
    state = START
    for token in tokens:
        state = ngrams.step(state, token)[1]
    return state


def text_log_prob(ngrams, text):
    return sum(ngrams.step(state_after(ngrams, text[:place]), token)[0] for place, token in enumerate([*text, EOS]))
