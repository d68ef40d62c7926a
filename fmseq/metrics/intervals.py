"""Bootstrap intervals over groups of related rows."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

RESAMPLES = 1000
SIGNATURE = f"95% percentile bootstrap, {RESAMPLES} resamples of rows grouped by a shared source or reference"


def groups(keys: Iterable[Iterable[Hashable]]) -> list[int]:
    """Number the rows so that those linked by a chain of shared keys have the same number."""
    parent: list[int] = []
    first_with: dict[Hashable, int] = {}

    def root(row: int) -> int:
        while parent[row] != row:
            parent[row] = parent[parent[row]]
            row = parent[row]
        return row

    for row, row_keys in enumerate(keys):
        parent.append(row)
        for key in row_keys:
            parent[root(row)] = root(first_with.setdefault(key, row))
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(row), len(numbers)) for row in range(len(parent))]


def interval(values: Sequence[float], group_of: Sequence[int]) -> tuple[float, float] | tuple[None, None]:
    """The interval of the mean. Rows of a group are not independent, so they are drawn together."""
    sums, sizes = np.bincount(group_of, weights=values), np.bincount(group_of)
    if len(sizes) < 2:
        return None, None
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(RESAMPLES))
    low, high = np.quantile([sums[draw].sum() / sizes[draw].sum() for draw in draws], [0.025, 0.975])
    return float(low), float(high)
