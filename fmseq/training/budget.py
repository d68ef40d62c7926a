"""Training for a time: how many steps it buys, and keeping to it when the machine's speed changes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, zip_longest
from pathlib import Path

import numpy as np

from fmseq.core.files import read_record, write_record
from fmseq.core.timer import Timer
from fmseq.data.batches import epoch_batches
from fmseq.training.engine import Engine
from fmseq.training.process_group import ProcessGroup
from fmseq.training.settings import TrainSettings

# The seconds for which each engine runs: first to warm up, and then to be timed.
SECONDS = (1.0, 5.0)
LEAST_STEPS = 3
GOLDEN_RATIO = (5**0.5 - 1) / 2
# The schedule is stretched once the run would miss its budget by this share of the budget.
TOLERANCE = 0.03
# The pace is judged only after this share of the budget has passed.
LEAST_EVIDENCE = 0.02


def time_updates(engine: Engine, batches: Sequence[np.ndarray]) -> float | None:
    """The seconds that updates on the `batches` take, or None if the time includes a try that ran out of memory."""
    limit = engine.hardware.pass_positions
    with Timer(engine.hardware.synchronize) as timer:
        for number, (rows, following) in enumerate(zip_longest(batches, batches[1:])):
            engine.update(rows, number % engine.settings.steps, following)
    return timer.seconds if engine.hardware.pass_positions == limit else None


def _evenly_spread_batches(engine: Engine) -> Iterator[np.ndarray]:
    """Batches of which any few span the lengths evenly. A batch has texts of one length, so random ones would not."""
    batches = epoch_batches(engine.positions, engine.settings.batch_size, 0, 0)
    by_length = np.argsort(engine.positions[batches].max(1), kind="stable")
    for number in count():
        yield batches[by_length[int((0.5 + number * GOLDEN_RATIO) % 1 * len(batches))]]


def seconds_per_step(engines: Sequence[Engine]) -> list[float]:
    """Time each engine's update. The engine that has run least goes next, so that a busy machine slows all alike."""
    group = engines[0].group
    batches = list(map(_evenly_spread_batches, engines))
    for duration in SECONDS:
        seconds = np.zeros(len(engines))
        steps = np.zeros(len(engines))
        while group.broadcast(seconds.min() < duration or steps.min() < LEAST_STEPS):
            turn = int(group.broadcast(int(seconds.argmin())))
            if (taken := time_updates(engines[turn], [next(batches[turn])])) is not None:
                seconds[turn] += taken
                steps[turn] += 1
    return [group.broadcast(mean) for mean in (seconds / steps).tolist()]


@dataclass(frozen=True)
class Pace:
    """How updates map to the schedule's planned steps: from `step` on, each advances `position` by `stride`.

    Without a budget in minutes, the position is the step. With one, the stride is set again whenever the run would end
    too early or too late, so that the learning rate reaches 0 when the time is up. Checkpoints store the pace.
    """

    step: int = 0
    seconds: float = 0.0
    position: float = 0.0
    stride: float = 1.0

    def position_at(self, step: int) -> float:
        return self.position + (step - self.step) * self.stride

    def adjusted(
        self, step: int, seconds: float, planned_steps: int, budget: float, most_steps: float = math.inf
    ) -> "Pace":
        """The pace at which a run ends after `budget` seconds, or after `most_steps` if those come first.

        The run has taken `seconds` for `step` updates.
        """
        position = self.position_at(step)
        elapsed = seconds - self.seconds
        left = planned_steps - position
        per_step = elapsed / (step - self.step)
        budget = min(budget, seconds + per_step * (most_steps - step))
        expected_end = seconds + per_step * left / self.stride
        if left <= 0 or elapsed < LEAST_EVIDENCE * budget or abs(expected_end - budget) < TOLERANCE * budget:
            return self
        return Pace(step, seconds, position, left / max(1, (budget - seconds) / per_step))


def with_timed_steps(
    settings: TrainSettings, folder: Path, group: ProcessGroup, affordable: Callable[[], float]
) -> TrainSettings:
    """The settings with the number of steps that `affordable` finds. The number is kept with the run."""
    path = folder / "budget.json"
    if not group.broadcast(path.exists()):
        steps = max(1, round(affordable()))
        if group.is_main:
            write_record(path, {"steps": steps})
    steps = int(group.broadcast(read_record(path)["steps"] if group.is_main else 0))
    return settings.model_copy(update={"steps": steps})
