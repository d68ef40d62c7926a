"""CTC's prefix beam search (Hannun et al. 2014), which sums each text's probability over its alignments.

This loop runs for every sentence, beside a network pass of half a millisecond. So it uses plain tuples and floats.

No compiled decoder serves. flashlight-text and KenLM have no wheels for Python 3.14, and fast-ctc-decode takes no
language model. kaldi-decoder has wheels, but finds the best path through a prebuilt graph, and is untried.
"""

import math
from itertools import groupby
from typing import NamedTuple

from fmseq.sampling.language_model import LanguageModel
from fmseq.sampling.ngrams import EOS, START

BLANK = -1
WRITTEN = -1

# A token or `BLANK`, its probability, and the source position that it is copied from, or `WRITTEN`.
Label = tuple[int, float, int]
# The labels that are worth trying in each frame, the likeliest first.
Lattice = list[list[Label]]


class Hypothesis(NamedTuple):
    tokens: list[int]
    origins: list[int]
    score: float
    """The log of the text's summed probability, plus the language model's terms."""


def prefix_search(
    lattice: Lattice, width: int, language_model: LanguageModel | None = None, count: int = 1, least_share: float = 0.0
) -> list[Hypothesis]:
    """Up to `count` texts, the best first. With one label a frame, the only text is that path's.

    A prefix is not extended by a label if the two together have less than `least_share` of the best pair's probability.
    """
    step = language_model.ngrams.step if language_model else _without_language_model
    weight, bonus = (language_model.weight, language_model.bonus) if language_model else (0.0, 0.0)
    # A prefix is a node of a trie: its parent, its last token, that token's origin and the language model's state.
    nodes = [(0, BLANK, WRITTEN, START)]
    # A prefix and a token give the longer prefix, and the language model's factor for that token.
    children: dict[tuple[int, int], tuple[int, float]] = {}
    # Each prefix after its probability, which is then split into that of ending in a blank and in a token.
    beam = [(1.0, 0, 1.0, 0.0)]
    log_scale = 0.0
    ends_in_blanks = True
    for labels in lattice:
        is_sure = len(labels) == 1
        is_blank = is_sure and labels[0][0] == BLANK
        if is_blank and ends_in_blanks:  # This frame scales all prefixes alike.
            log_scale += math.log(labels[0][1])
            continue
        ends_in_blanks = is_blank
        top = beam[0][0]
        log_scale += math.log(top)
        least = least_share * labels[0][1]

        grown: dict[int, list[float]] = {}
        for total, prefix, in_blank, in_token in beam:
            _, last, _, state = nodes[prefix]
            for token, probability, origin in labels:
                probability /= top
                mass = total * probability
                if mass < least:
                    break
                if token == BLANK:
                    grown.setdefault(prefix, [0.0, 0.0])[0] += mass
                    continue
                if token == last:  # Only after a blank is a repeated label a new token.
                    grown.setdefault(prefix, [0.0, 0.0])[1] += in_token * probability
                    mass = in_blank * probability
                    if mass <= least:
                        continue
                child = children.get((prefix, token))
                if child is None:
                    log_prob, after = step(state, token)
                    child = children[prefix, token] = len(nodes), math.exp(weight * log_prob + bonus)
                    nodes.append((prefix, token, origin, after))
                grown.setdefault(child[0], [0.0, 0.0])[1] += mass * child[1]
        beam = [(in_blank + in_token, prefix, in_blank, in_token) for prefix, (in_blank, in_token) in grown.items()]
        beam.sort(reverse=True)
        del beam[width:]
        if is_sure and language_model and count == 1 and len(beam) > 1:
            # All prefixes now end alike, so of those that share a state only the best can win.
            beam = sorted({nodes[entry[1]][3]: entry for entry in reversed(beam)}.values(), reverse=True)

    finished = [
        (log_scale + math.log(total) + weight * step(nodes[prefix][3], EOS)[0] + bonus, prefix)
        for total, prefix, _, _ in beam
        if total
    ]
    return [_hypothesis(nodes, prefix, score) for score, prefix in sorted(finished, reverse=True)[:count]]


def _without_language_model(state: int, token: int) -> tuple[float, int]:
    return 0.0, state


def _hypothesis(nodes: list[tuple[int, int, int, int]], prefix: int, score: float) -> Hypothesis:
    tokens = []
    origins = []
    while prefix:
        prefix, token, origin, _ = nodes[prefix]
        tokens.append(token)
        origins.append(origin)
    return Hypothesis(tokens[::-1], origins[::-1], score)


def collapse(alignment: list[int], blank: int) -> list[int]:
    """The text of one alignment."""
    return [token for token, _ in groupby(alignment) if token != blank]
