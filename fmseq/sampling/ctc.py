"""Decoding the frames of a CTC model: by a search with a language model, by the best path, and by sampled paths."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fmseq.sampling.arrays import Array, download, gather, namespace, near_best, sample_categorical
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.language_model import LanguageModel
from fmseq.sampling.noise import uniform
from fmseq.sampling.prefix_search import BLANK, WRITTEN, Lattice, collapse, prefix_search
from fmseq.sampling.settings import PrefixSearchDecoding

# A frame offers the search this many labels more than the beam is wide.
SPARE_LABELS = 2


def margin_of(settings: PrefixSearchDecoding) -> float:
    """How many nats a label or a prefix may lie behind the best. That is 4 for a beam of 4, and 5.5 for one of 8."""
    return 1 + 1.5 * math.log2(settings.width)


def lattices(
    scores: Array, lengths: Sequence[int], blank: int, settings: PrefixSearchDecoding, tokens: Sequence[int] = ()
) -> list[Lattice]:
    """Pick each source's labels from the `scores` of all sources' frames, (frames, classes).

    Logits in place of log-probabilities shift all of a source's texts alike. `tokens` names a shortlist's classes.
    """
    rows, classes, best = near_best(scores, margin_of(settings), settings.width + SPARE_LABELS)
    frames: Lattice = [[] for _ in range(len(scores))]
    for row, label, probability in zip(
        rows.tolist(), classes.tolist(), np.exp(best, dtype=float).tolist(), strict=True
    ):
        token = tokens[label] if tokens else label
        frames[row].append((BLANK if token == blank else token, probability, WRITTEN))
    return [frames[start:stop] for start, stop in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def search(lattices: list[Lattice], language_model: LanguageModel, settings: PrefixSearchDecoding) -> list[Candidate]:
    """Each source's best texts, of which the first is charged with the pass.

    If the search finds too few, the best fills the list, as a text that is repeated would win the vote of MBR.
    """
    count = settings.candidates
    least_share = math.exp(-margin_of(settings))
    candidates = []
    for lattice in lattices:
        texts = prefix_search(lattice, settings.width, language_model, count, least_share)
        for rank in range(count):
            tokens, origins, score = texts[rank if rank < len(texts) else 0]
            copied = origins if max(origins, default=WRITTEN) != WRITTEN else []
            candidates.append(Candidate(tokens, score, 0 if rank else 1, 1, copied=copied))
    return candidates


def sample(log_probs: Array, lengths: Array, blank: int, keys: Array, temperature: float) -> list[Candidate]:
    """Collapse each of the `draw_paths` to a text. `lengths` holds each source's number of frames."""
    frame_counts, scores, paths = download(lengths, *draw_paths(log_probs, keys, temperature))
    candidates = []
    for source, length in enumerate(frame_counts.tolist()):
        for number, path in enumerate(paths[source, :, :length].tolist()):
            score = float(scores[source, number, :length].sum())
            candidates.append(Candidate(collapse(path, blank), score, 0 if number else 1))
    return candidates


def draw_paths(log_probs: Array, keys: Array, temperature: float) -> tuple[Array, Array]:
    """Choose a path for each of the `keys`. A source's first path is its best one, and the others are sampled.

    `log_probs` is (sources, frames, labels). Return the chosen labels' log-probabilities and the labels themselves,
    each (sources, candidates, frames).
    """
    xp = namespace(log_probs)
    sources, frames, _ = log_probs.shape
    count = len(keys) // sources
    paths = [log_probs.argmax(-1)]
    for number in range(1, count):
        paths.append(sample_categorical(log_probs / temperature, uniform(keys[number::count], "frames", frames)))
    return xp.stack([gather(log_probs, path) for path in paths], 1), xp.stack(paths, 1)
