"""Choosing among trained models, or among a training's weights, on the whole validation split."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fmseq.core.files import Json
from fmseq.core.timer import Timer
from fmseq.inference.generating import TextGenerator
from fmseq.inference.model_folder import Choice, Contender
from fmseq.metrics.definitions import METRICS, Metric
from fmseq.metrics.intervals import estimate
from fmseq.metrics.outputs import Output
from fmseq.metrics.scores import groups_of, statistics_of
from fmseq.metrics.units import Units

MOST_ROWS = 2000
# Few rows have a wide standard error, which is no evidence of a tie. So a tie is also within this share of the best.
WIDEST_TIE = 0.01
# The settings by which a decode is named, even where they are the method's defaults.
_NAMED_SETTINGS = ("steps", "beam")


@dataclass(frozen=True)
class Judge:
    """Scores models on the same validation rows, so that their differences can be tested in pairs."""

    rows: Sequence[Output]
    metric: Metric
    units: Units

    def outputs(self, generator: TextGenerator, decode: Json) -> list[Output]:
        texts = generator.outputs([row.source for row in self.rows], generator.decoding(decode))
        return [replace(row, text=text) for row, text in zip(self.rows, texts, strict=True)]

    def statistics(self, outputs: list[Output]) -> np.ndarray:
        return statistics_of(outputs, self.metric, self.units)

    def score(self, statistics: np.ndarray) -> float:
        return self.metric.value(statistics.sum(0))

    def is_ahead(self, first: np.ndarray, second: np.ndarray, standard_errors: float) -> bool:
        """Whether the first leads by more than so many standard errors of the paired difference."""
        lead = estimate(self.metric, groups_of(self.rows), first[None], second[None])
        error = lead.resamples.std() if lead.resamples.size else 0
        return bool(self.metric.sign * lead.value > standard_errors * error)

    def level_with_the_best(self, statistics: Mapping[str, np.ndarray], standard_errors: float) -> list[str]:
        """The models that the best does not lead by more than so many standard errors."""
        best = max(statistics.values(), key=lambda each: self.metric.sign * self.score(each))
        return [system for system, each in statistics.items() if not self.is_ahead(best, each, standard_errors)]

    def choose(self, models: Mapping[str, Callable[[], TextGenerator]]) -> Choice:
        """The fastest model that ties with the best. Each runs its default decode."""
        exact_judge = replace(self, metric=METRICS["exact_match"])
        main: dict[str, np.ndarray] = {}
        exact: dict[str, np.ndarray] = {}
        contenders = []
        for system, load in models.items():
            generator = load()
            generator.outputs([self.rows[0].source], generator.decoding({}))  # The first call is slow.
            with Timer() as timer:
                outputs = self.outputs(generator, {})
            main[system] = self.statistics(outputs)
            exact[system] = exact_judge.statistics(outputs)
            contenders.append(
                Contender(
                    system=system,
                    decode=_named_settings(generator),
                    score=self.score(main[system]),
                    sentences_per_second=len(self.rows) / timer.seconds,
                )
            )
        contenders.sort(key=lambda contender: -self.metric.sign * contender.score)

        # Where the edits are small, a metric of overlap hardly tells a model that makes them from one that copies.
        # So among the models that it cannot tell apart, those with clearly fewer exact matches drop out.
        close = self.level_with_the_best(main, standard_errors=2)
        close = exact_judge.level_with_the_best({system: exact[system] for system in close}, standard_errors=2)
        close = self.level_with_the_best({system: main[system] for system in close}, standard_errors=1)
        best, *others = (each for each in contenders if each.system in close)
        tied = [each for each in others if abs(each.score - best.score) <= WIDEST_TIE * abs(best.score)]
        winner = max([best, *tied], key=lambda each: each.sentences_per_second)
        return Choice(system=winner.system, metric=self.metric.title, rows=len(self.rows), contenders=contenders)


def _named_settings(generator: TextGenerator) -> Json:
    settings = generator.decoding({})
    return settings.model_dump(include=set(_NAMED_SETTINGS)) | settings.model_dump(exclude_defaults=True)
