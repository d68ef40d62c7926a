"""Grouping rows of similar length."""

import numpy as np

MAX_PADDING_SHARE = 1 / 16


def micro_batches(positions: np.ndarray, limit: int, ranks: int = 1) -> list[np.ndarray]:
    """Group the indices of `positions` by length, so that no padded group exceeds `limit` unless it is one row.

    A group also ends where its padding would cost more than another micro-batch. With several `ranks`, the
    limit holds for each one's share, `group[rank::ranks]`.
    """
    order = np.argsort(-positions, kind="stable")
    groups = []
    while len(order):
        longest = max(1, int(positions[order[0]]))
        padding = np.cumsum(longest - positions[order[: limit // longest * ranks]])
        count = max(ranks, int(np.sum(padding <= limit * ranks * MAX_PADDING_SHARE)))
        groups.append(order[:count])
        order = order[count:]
    return groups
