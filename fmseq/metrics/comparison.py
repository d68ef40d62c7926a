"""A paired bootstrap test of two systems' outputs for the same rows, over their training seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fmseq.metrics.definitions import Metric
from fmseq.metrics.intervals import RESAMPLES, resampled
from fmseq.metrics.outputs import Output
from fmseq.metrics.scores import groups_of, statistics_of
from fmseq.metrics.units import Units

# A system's outputs, for each training seed.
Seeds = Sequence[Sequence[Output]]


@dataclass(frozen=True)
class Comparison:
    """Two means over seeds, and the first minus the second with its 95% interval and two-sided p."""

    a: float
    b: float
    difference: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_sacrebleu: float | None = None
    """By the formula of sacreBLEU's `--paired-bs`, which for a clear difference is about one-sided."""

    @classmethod
    def of(cls, metric: Metric, first: np.ndarray, second: np.ndarray, groups: Sequence[int]) -> "Comparison":
        """From statistics of (seeds, sentences, statistics). The interval excludes 0 exactly when p is below 0.05."""
        rows = min(first.shape[1], second.shape[1])
        sides = first[:, :rows], second[:, :rows]
        scores = [np.array([metric.value(seed.sum(0)) for seed in side]) for side in sides]
        a, b = (float(each.mean()) for each in scores)
        ours, theirs = (np.mean([resampled(seed, groups[:rows], metric.value) for seed in side], 0) for side in sides)
        if not ours.size:
            return cls(a, b, a - b)
        differences, tail = np.sort(ours - theirs + _luck_of_seeds(scores)), RESAMPLES // 40
        rarer_side = int(min((differences <= 0).sum(), (differences >= 0).sum()))
        p = min(1.0, 2 * (1 + rarer_side) / (1 + RESAMPLES))
        as_large = int((abs(differences) - abs(differences).mean() >= abs(a - b)).sum())
        return cls(
            a, b, a - b, float(differences[tail - 1]), float(differences[-tail]), p, (1 + as_large) / (1 + RESAMPLES)
        )

    @property
    def direction(self) -> int:
        """1 if the first is clearly higher, -1 if it is clearly lower, and else 0."""
        return ((self.low or 0) > 0) - ((self.high or 0) < 0)

    def winner(self, metric: Metric) -> int:
        """1 if the first is clearly better, -1 if the second is, and else 0."""
        return metric.sign * self.direction


def _luck_of_seeds(scores: list[np.ndarray]) -> np.ndarray | float:
    """Draws of the error in a difference of means, by Welch's t. Resampling three seeds would understate it."""
    errors = [(each.var(ddof=1) / len(each), len(each) - 1) for each in scores if np.ptp(each)]
    if not errors:
        return 0.0
    variance = sum(error for error, _ in errors)
    freedom = variance**2 / sum(error**2 / count for error, count in errors)
    return np.asarray(variance**0.5 * np.random.default_rng(1).standard_t(freedom, RESAMPLES))


def compare(first: Seeds, second: Seeds, metrics: Mapping[str, Metric], units: Units) -> dict[str, Comparison]:
    """Test each metric, on the first rows that all outputs have."""
    rows = min(map(len, [*first, *second]))
    groups = groups_of(first[0][:rows])

    def statistics(seeds: Seeds, metric: Metric) -> np.ndarray:
        return np.array([statistics_of(outputs[:rows], metric, units) for outputs in seeds])

    return {
        name: Comparison.of(metric, statistics(first, metric), statistics(second, metric), groups)
        for name, metric in metrics.items()
    }
