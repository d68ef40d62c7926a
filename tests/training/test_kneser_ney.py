"""The n-gram model against counts by hand, and against the textbook's recursion."""

import copy
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmseq.sampling.ngrams import BOS, EOS, Ngrams
from ngram_models import fitted, state_after

# Of a vocabulary of 10, the token 9 is EOS, and 0 and 6 to 8 occur in no text.
TEXTS = st.lists(st.lists(st.integers(1, 5), max_size=7), min_size=1, max_size=12)
CONTEXTS = st.lists(st.integers(0, 6), max_size=5)


def probability(ngrams, context, token):
    return math.exp(ngrams.step(state_after(ngrams, context), token)[0])


def by_recursion(texts, order, context, token):
    marked = [(BOS, *text, EOS) for text in texts]
    seen = Counter(text[i : i + n] for text in marked for n in range(1, order + 1) for i in range(len(text) - n + 1))

    def count(ngram):
        if len(ngram) == order or ngram[0] == BOS:
            return seen[ngram]
        return sum(longer[1:] == ngram for longer in seen)

    def given_context(context):
        lower = given_context(context[1:]) if context else 1 / 10
        counts = {ngram: count(ngram) for ngram in seen if len(ngram) == len(context) + 1 and ngram != (BOS,)}
        following = {ngram[-1]: each for ngram, each in counts.items() if ngram[:-1] == context}
        if not following:
            return lower
        frequencies = Counter(counts.values())
        discount = min(0.9, max(0.1, frequencies[1] / max(1, frequencies[1] + 2 * frequencies[2])))
        return (max(following.get(token, 0) - discount, 0) + discount * len(following) * lower) / sum(
            following.values()
        )

    return given_context((BOS, *context)[1 - order :] if order > 1 else ())


def test_a_bigram_model_has_the_probabilities_of_counting_by_hand():
    ngrams = fitted([[1, 2], [1, 3], [2]], 2)
    # 1 and 3 follow one token each, and 2 and EOS follow two. So the unigrams' discount is 2 / (2 + 2 * 2).
    uniform = (1 / 3) * 4 / 6 / 10
    unigram = (2 - 1 / 3) / 6 + uniform
    # Four bigrams occur once and two twice, so their discount is 1 / 2. The token 1 is followed by 2 and by 3.
    assert probability(ngrams, [1], 2) == pytest.approx(0.5 / 2 + 0.5 * unigram)
    assert probability(ngrams, [1], EOS) == pytest.approx(0.5 * unigram)
    assert probability(ngrams, [1], 7) == pytest.approx(0.5 * uniform)
    assert probability(ngrams, [7], 2) == pytest.approx(unigram)


@settings(max_examples=100)
@given(TEXTS, st.integers(1, 5), CONTEXTS, st.sampled_from([EOS, *range(7)]))
def test_it_gives_what_the_recursion_gives(texts, order, context, token):
    expected = by_recursion(texts, order, context, token)
    assert probability(fitted(texts, order), context, token) == pytest.approx(expected, rel=1e-5)


@settings(max_examples=100)
@given(TEXTS, st.integers(1, 4), CONTEXTS, st.integers(0, 60))
def test_a_pruned_model_keeps_to_its_size_and_is_still_a_distribution(texts, order, context, most):
    ngrams = fitted(texts, order, most=most)
    assert len(ngrams) <= most + len({token for text in texts for token in text}) + 2
    one_by_one = [probability(ngrams, context, token) for token in [*range(9), EOS]]
    assert sum(one_by_one) == pytest.approx(1, rel=1e-5)
    assert np.exp(ngrams.next_log_probs(state_after(ngrams, context), 10, 9)) == pytest.approx(one_by_one, rel=1e-5)


def test_pruning_keeps_the_commonest():
    texts = [[1, 2, 3]] * 5 + [[3, 2, 4], [4, 2, 5]]
    pruned = fitted(texts, 3, most=7)
    assert len(pruned) == 7 + 7 < len(fitted(texts, 3))
    assert probability(pruned, [1, 2], 3) > 0.8
    assert probability(copy.deepcopy(pruned), [1, 2], 3) > 0.8


def test_ids_as_large_as_an_editors_survive_the_file(tmp_path):
    largest = 2**31 - 2
    fitted([[largest, 0, largest], [0]], 3).save(tmp_path)
    expected = probability(fitted([[2, 0, 2], [0]], 3), [2, 0], 2)
    assert probability(Ngrams.load(tmp_path), [largest, 0], largest) == expected
