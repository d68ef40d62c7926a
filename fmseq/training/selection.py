"""Choosing among trained models, or among a training's weights, on the whole validation split."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fmseq.core.files import Json
from fmseq.core.timer import Timer
from fmseq.inference.generating import TextGenerator
from fmseq.inference.model_folder import Choice, Contender
from fmseq.metrics.definitions import Metric
from fmseq.metrics.intervals import estimate
from fmseq.metrics.outputs import Output
from fmseq.metrics.scores import groups_of, statistics_of
from fmseq.metrics.units import Units

MOST_ROWS = 2000
# The settings by which a decode is named, even where they are the method's defaults.
_NAMED_SETTINGS = ("steps", "beam")


@dataclass(frozen=True)
class Judge:
    """Scores models on the same validation rows, so that their differences can be tested in pairs."""

    rows: Sequence[Output]
    metric: Metric
    units: Units

    def statistics(self, generator: TextGenerator, decode: Json) -> np.ndarray:
        texts = generator.outputs([row.source for row in self.rows], generator.decoding(decode))
        outputs = [replace(row, text=text) for row, text in zip(self.rows, texts, strict=True)]
        return statistics_of(outputs, self.metric, self.units)

    def score(self, statistics: np.ndarray) -> float:
        return self.metric.value(statistics.sum(0))

    def is_ahead(self, first: np.ndarray, second: np.ndarray, standard_errors: float) -> bool:
        """Whether the first leads by more than so many standard errors of the paired difference."""
        lead = estimate(self.metric, groups_of(self.rows), first[None], second[None])
        error = lead.resamples.std() if lead.resamples.size else 0
        return bool(self.metric.sign * lead.value > standard_errors * error)

    def choose(self, models: Mapping[str, Callable[[], TextGenerator]]) -> Choice:
        """The fastest model within one standard error of the best. Each runs its default decode."""
        statistics: dict[str, np.ndarray] = {}
        contenders = []
        for system, load in models.items():
            generator = load()
            generator.outputs([self.rows[0].source], generator.decoding({}))  # The first call is slow.
            with Timer() as timer:
                statistics[system] = self.statistics(generator, {})
            contenders.append(
                Contender(
                    system=system,
                    decode=_named_settings(generator),
                    score=self.score(statistics[system]),
                    sentences_per_second=len(self.rows) / timer.seconds,
                )
            )
        contenders.sort(key=lambda contender: -self.metric.sign * contender.score)
        best = statistics[contenders[0].system]
        tied = [each for each in contenders if not self.is_ahead(best, statistics[each.system], standard_errors=1)]
        winner = max(tied, key=lambda contender: contender.sentences_per_second)
        return Choice(system=winner.system, metric=self.metric.title, rows=len(self.rows), contenders=contenders)


def _named_settings(generator: TextGenerator) -> Json:
    settings = generator.decoding({})
    return settings.model_dump(include=set(_NAMED_SETTINGS)) | settings.model_dump(exclude_defaults=True)
