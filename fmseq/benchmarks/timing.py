"""Timing two ways of doing the same work."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from fmseq.files import Json

# Does a piece of work, waits for the device, and returns how many units that was.
Round = Callable[[], int]


def race(ours: Sequence[Round], baseline: Sequence[Round], unit: str) -> Json:
    """The two take turns, so that a machine whose speed drifts treats them alike."""
    seconds, units = np.zeros((2, len(ours))), np.zeros((2, len(ours)))
    for turn, pair in enumerate(zip(ours, baseline, strict=True)):
        for side, work in enumerate(pair):
            started = time.perf_counter()
            units[side, turn] = work()
            seconds[side, turn] = time.perf_counter() - started
    fast, slow = (units.sum(1) / seconds.sum(1)).tolist()
    return {"ratio": fast / slow, "unit": f"{unit} per second", "ours": fast, "baseline": slow}


def typical(costs: np.ndarray, count: int) -> list[int]:
    """Indices of `count` items that cost what all do on average: from each slice by cost, the nearest to its mean."""
    slices = np.array_split(np.argsort(costs, kind="stable"), min(count, len(costs)))
    return [int(rows[np.abs(costs[rows] - costs[rows].mean()).argmin()]) for rows in slices]
