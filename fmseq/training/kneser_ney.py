"""Estimating an n-gram model by interpolated Kneser-Ney smoothing (Chen and Goodman 1999), with one discount an order.

    p(w | h) = max(count(h w) - discount, 0) / count(h *) + backoff(h) p(w | h without its first token)

Below the highest order, an n-gram's count is the number of different tokens that it followed. An n-gram that begins a
text followed none, and keeps its plain count. The lowest order backs off to the uniform distribution.
"""

from dataclasses import dataclass

import numpy as np

from fmseq.sampling.ngrams import BOS, EOS, ROOT, Ngrams

# An n-gram takes 24 bytes. Past this number the rarest are pruned, and their probability goes to the backoff weights.
MOST_NGRAMS = 2_000_000
# The estimate n1 / (n1 + 2 n2) is 0 or 1 for very few or very regular texts.
DISCOUNT_RANGE = (0.1, 0.9)


@dataclass(frozen=True)
class _Order:
    """The different n-grams of one order, sorted. Prefixes and suffixes are indices into the order below."""

    prefixes: np.ndarray
    tokens: np.ndarray
    suffixes: np.ndarray
    occurrences: np.ndarray
    begins_text: np.ndarray


def estimate(ids: np.ndarray, lengths: np.ndarray, order: int, vocabulary_size: int, most: int = MOST_NGRAMS) -> Ngrams:
    """The model of texts with these `lengths`, whose `ids` follow each other in one array."""
    orders = _count(_with_bos_eos(ids, lengths), order)
    is_kept = _commonest(orders, most)

    # The lists have an entry for the root, and then one for each order.
    probabilities = [np.array([1 / vocabulary_size])]
    backoffs = []
    for ngrams, longer, kept in zip(orders, [*orders[1:], None], is_kept, strict=True):
        counts = ngrams.occurrences
        if longer:
            counts = np.where(ngrams.begins_text, counts, np.bincount(longer.suffixes, minlength=len(counts)))
        counts = counts * (ngrams.tokens != BOS)
        contexts = len(probabilities[-1])
        totals = np.bincount(ngrams.prefixes, counts, contexts)
        shares = kept * (counts - _discount(counts)).clip(min=0) / totals[ngrams.prefixes]
        backoffs.append(1 - np.bincount(ngrams.prefixes, shares, contexts))
        probabilities.append(shares + backoffs[-1][ngrams.prefixes] * probabilities[-1][ngrams.suffixes])
    backoffs.append(np.ones_like(probabilities[-1]))
    probabilities[0] *= backoffs[0]
    return _as_trie(orders, is_kept, probabilities, backoffs)


def _with_bos_eos(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    ends = np.cumsum(lengths, dtype=np.int64) + 2 * np.arange(1, len(lengths) + 1)
    text = np.zeros(ends[-1], np.int32)
    text[ends - 1] = EOS
    text[ends - 2 - lengths] = BOS
    text[text == 0] = ids
    return text


def _count(text: np.ndarray, order: int) -> list[_Order]:
    """Count the n-grams of each order. None reaches across the start of a text."""
    types = np.unique(text)
    ranks = np.searchsorted(types, text).astype(np.int32)
    # For each position, the index of the n-gram of the order below that ends there, or -1 if there is none.
    shorter = np.full(len(text), ROOT, np.int32)
    orders: list[_Order] = []
    while len(orders) < order:
        before = np.roll(shorter, 1)
        is_end = (before >= 0) & (text != BOS) if orders else np.full(len(text), True)
        keys = before[is_end].astype(np.int64) * len(types) + ranks[is_end]
        distinct, occurrences = np.unique(keys, return_counts=True)
        if not len(distinct):
            break
        indices = np.searchsorted(distinct, keys).astype(np.int32)
        prefixes = (distinct // len(types)).astype(np.int32)
        tokens = types[distinct % len(types)]
        suffixes = np.empty(len(distinct), np.int32)
        suffixes[indices] = shorter[is_end]
        begins_text = orders[-1].begins_text[prefixes] if orders else tokens == BOS
        orders.append(_Order(prefixes, tokens, suffixes, occurrences.astype(np.int32), begins_text))
        shorter = np.full(len(text), -1, np.int32)
        shorter[is_end] = indices
    return orders


def _discount(counts: np.ndarray) -> float:
    once = int(np.sum(counts == 1))
    twice = int(np.sum(counts == 2))
    return float(np.clip(once / max(1, once + 2 * twice), *DISCOUNT_RANGE))


def _commonest(orders: list[_Order], most: int) -> list[np.ndarray]:
    """For each order, a mask of the n-grams to keep: all single tokens, and at most `most` longer ones.

    The longest of the rarest go first. No n-gram is commoner than its prefix or its suffix, so those stay with it.
    """
    ranks = [ngrams.occurrences.astype(np.int64) * len(orders) - index for index, ngrams in enumerate(orders)]
    longer = np.concatenate([np.zeros(0, np.int64), *ranks[1:]])
    cutoff = np.partition(longer, -most - 1)[-most - 1] if len(longer) > most else 0
    return [ranks[0] > 0, *(rank > cutoff for rank in ranks[1:])]


def _as_trie(
    orders: list[_Order], is_kept: list[np.ndarray], probabilities: list[np.ndarray], backoffs: list[np.ndarray]
) -> Ngrams:
    """Number the kept n-grams of all orders in one sequence that starts with the root."""
    numbers = np.array([ROOT])
    tokens = [np.array([BOS])]
    prefixes = []
    suffixes = [numbers]
    for ngrams, kept in zip(orders, is_kept, strict=True):
        first = sum(map(len, tokens))
        tokens.append(ngrams.tokens[kept])
        prefixes.append(numbers[ngrams.prefixes[kept]])
        suffixes.append(numbers[ngrams.suffixes[kept]])
        numbers = first + kept.cumsum() - 1
    suffix_of = np.concatenate(suffixes)
    children = 1 + np.searchsorted(np.concatenate(prefixes), np.arange(len(suffix_of) + 1))
    is_context = np.diff(children) > 0
    states = np.arange(len(suffix_of))
    for _ in orders:
        states = np.where(is_context[states], states, suffix_of[states])

    def logs(values: list[np.ndarray]) -> np.ndarray:
        kept_values = [order[kept] for order, kept in zip(values[1:], is_kept, strict=True)]
        return np.log(np.concatenate([values[0], *kept_values])).astype(np.float32)

    return Ngrams(
        tokens=np.concatenate(tokens).astype(np.int32),
        log_probs=logs(probabilities),
        backoffs=logs(backoffs),
        suffixes=suffix_of.astype(np.int32),
        states=states.astype(np.int32),
        children=children.astype(np.int32),
    )
