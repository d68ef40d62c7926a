"""The prefix search against a sum over all paths."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fmseq.sampling import ctc
from fmseq.sampling.arrays import near_best
from fmseq.sampling.language_model import LanguageModel
from fmseq.sampling.prefix_search import BLANK, prefix_search
from fmseq.sampling.settings import CtcDecoding
from ngram_models import fitted, text_log_prob

NGRAMS = fitted([[1, 2, 2], [2, 1], [1, 2, 1, 1], []], 3)
WEIGHTS = st.lists(st.tuples(*[st.floats(0.01, 1)] * 3), max_size=5)


def lattice_of(weights):
    labels = ([(token, weight, -1) for token, weight in zip((BLANK, 1, 2), row, strict=True)] for row in weights)
    return [sorted(frame, key=lambda label: -label[1]) for frame in labels]


def scores_of_all_texts(lattice, weight=0, bonus=0):
    sums = Counter()
    for path in itertools.product(*lattice):
        text = tuple(token for token, _ in itertools.groupby(label[0] for label in path) if token != BLANK)
        sums[text] += math.prod(label[1] for label in path)
    return {
        text: math.log(total) + weight * text_log_prob(NGRAMS, text) + bonus * (len(text) + 1)
        for text, total in sums.items()
    }


@given(WEIGHTS)
def test_a_wide_beam_finds_the_likeliest_text(weights):
    scores = scores_of_all_texts(lattice_of(weights))
    (found,) = prefix_search(lattice_of(weights), 100)
    assert pytest.approx(found.score) == scores[tuple(found.tokens)]
    assert pytest.approx(found.score) == max(scores.values())


@settings(max_examples=100)
@given(WEIGHTS, st.floats(0, 2), st.floats(-1, 3))
def test_with_a_language_model_it_scores_and_ranks_every_text(weights, weight, bonus):
    found = prefix_search(lattice_of(weights), 100, LanguageModel(NGRAMS, weight, bonus), count=100)
    expected = scores_of_all_texts(lattice_of(weights), weight, bonus)
    assert {tuple(text.tokens): text.score for text in found} == pytest.approx(expected, abs=1e-9)
    assert [text.score for text in found] == pytest.approx(sorted(expected.values(), reverse=True), abs=1e-9)


@settings(max_examples=50)
@given(WEIGHTS, WEIGHTS, st.floats(0.1, 2))
def test_merging_the_prefixes_of_one_state_at_sure_frames_loses_nothing(before, after, weight):
    sure = [[(token, 0.9, -1)] for token in (3, BLANK, BLANK, 4)]
    lattice = lattice_of(before[:3]) + sure + lattice_of(after[:2])
    (found,) = prefix_search(lattice, 100, LanguageModel(NGRAMS, weight, 1))
    assert found.score == pytest.approx(max(scores_of_all_texts(lattice, weight, 1).values()), abs=1e-9)


def test_a_word_that_no_frame_is_sure_of_is_written_between_the_copies():
    unsure = [(BLANK, 0.6, -1), (9, 0.4, -1)]
    (found,) = prefix_search([[(7, 1, 0)], unsure, unsure, [(8, 1, 1)]], 8)
    assert found[:2] == ([7, 9, 8], [0, -1, 1])


def test_the_language_model_keeps_two_wordings_apart():
    probabilities = np.array([[1e-9, 0.55, 1e-9, 0.45, 1e-9], [1e-9, 1e-9, 0.4, 1e-9, 0.6]], np.float32)
    assert probabilities.argmax(-1).tolist() == [1, 4]
    decode = CtcDecoding(candidates=2)
    lattices = ctc.lattices(np.log(probabilities), [2], 0, decode)
    found = ctc.search(lattices, LanguageModel(fitted([[1, 2], [3, 4]] * 5, 2), 1), decode)
    assert [(candidate.output, candidate.passes) for candidate in found] == [([3, 4], 1), ([1, 2], 0)]


def test_a_long_text_does_not_underflow():
    (found,) = prefix_search([[(1, 0.1, -1)], [(2, 0.1, -1)]] * 2000, 4, LanguageModel(NGRAMS, 1), least_share=0.01)
    assert found.tokens == [1, 2] * 2000
    assert -math.inf < found.score < 4000 * math.log(0.1)


@pytest.mark.parametrize(("classes", "margin", "count"), [(50, 1, 6), (50, 100, 6), (3, 100, 6), (13, 0, 4)])
def test_numpy_and_torch_pick_the_labels_that_sorting_picks(classes, margin, count):
    values = np.random.default_rng(0).normal(size=(9, classes)).astype(np.float32)
    expected = [
        (row, label)
        for row, scores in enumerate(values)
        for label in np.argsort(-scores)[:count]
        if scores[label] >= scores.max() - margin
    ]
    for array in (values, torch.from_numpy(values)):
        rows, labels, best = near_best(array, margin, count)
        assert list(zip(rows, labels, strict=True)) == expected
        assert best.tolist() == values[rows, labels].tolist()
