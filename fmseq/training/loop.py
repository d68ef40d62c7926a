"""The training loop. Every rank runs it; the main one also logs and validates."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import torch

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.core.progress import progress_bar
from fmseq.core.runtime import Runtime
from fmseq.core.timer import Timer
from fmseq.data.batches import training_batches
from fmseq.training.checkpoints import Progress, resume, save_checkpoint
from fmseq.training.engine import Engine, NotFiniteError, learning_rate
from fmseq.training.events import Events
from fmseq.training.memory import halved_file
from fmseq.training.run_folder import CHECKPOINT

log = logging.getLogger(__name__)

LOG_LINES = 200
# A batch has texts of one length, so its loss says little. The smoothed loss is the mean of this many lines.
SMOOTHED_LINES = 10

# A bounded training skips validations, but never the last, while they have taken this share of its updates' time.
VALIDATING = 0.1
# After a perfect validation, a bounded training ends its schedule at this multiple of the steps so far.
AFTER_PERFECT = 2

# Returns a score to show.
Validate = Callable[[Progress, Events], str]


def train_loop(engine: Engine, folder: Path, runtime: Runtime, validate: Validate, name: str) -> Progress:
    """Train to the end, from the checkpoint in `folder` if it has one."""
    settings = engine.settings
    group = engine.group
    progress = resume(folder, engine)
    engine.remembering_in(halved_file(folder))
    shown: dict[str, str] = {}
    if progress.step:
        log.info("%s: resuming after step %d", name, progress.step)
    batches = pairwise(training_batches(engine.positions, settings.batch_size, settings.seed, progress.step))
    saved_step = progress.step
    saved_at = time.monotonic()
    validating_seconds = 0.0
    recent_losses: list[dict[str, float]] = []

    def is_due(times: int) -> bool:
        """True at `times` evenly spaced steps, of which the last is the final one."""
        return min(progress.position, settings.steps) * times // settings.steps > before * times // settings.steps

    bar = progress_bar(name, settings.steps, "step", int(progress.position), shown=group.is_main)
    try:
        event_writer = Events(folder, progress.step) if group.is_main else nullcontext()
        with bar, event_writer as events, _deferred_interrupt() as interrupt:
            if events and runtime.validations and not progress.step and not settings.is_bounded:
                shown["valid"] = validate(progress, events)
            while (before := progress.position) < settings.steps:
                with Timer() as timer:
                    rows, following = next(batches)
                    recent_losses.append(engine.update(rows, progress.step, following, before))
                progress.seconds += timer.seconds
                progress.step += 1

                # One collective tells every rank what the main one's clock and keyboard say.
                is_old = time.monotonic() - saved_at >= 60 * runtime.checkpoint_minutes
                progress.seconds, should_checkpoint, should_stop, most_steps = group.broadcast_all(
                    [progress.seconds, is_old, interrupt.is_set(), _most_steps(engine, progress)]
                )
                if settings.minutes:
                    progress.pace = progress.pace.adjusted(
                        progress.step, progress.seconds, settings.steps, 60 * settings.minutes, most_steps
                    )

                if is_due(LOG_LINES):
                    line = _log_line(engine, progress, recent_losses, before)
                    recent_losses.clear()
                    shown["loss"] = f"{line['smoothed_loss']:.4f}"
                    if events:
                        progress.log(folder, line)
                        events.scalars(progress.step, line)
                is_affordable = not settings.is_bounded or validating_seconds < VALIDATING * progress.seconds
                if events and is_due(runtime.validations) and (is_affordable or is_due(1)):
                    with Timer() as timer:
                        shown["valid"] = validate(progress, events)
                    validating_seconds += timer.seconds
                if should_checkpoint or should_stop or is_due(max(1, runtime.validations)):
                    save_checkpoint(folder, engine, progress)
                    saved_step = progress.step
                    saved_at = time.monotonic()
                if should_stop:
                    raise KeyboardInterrupt(
                        f"{name} is saved after step {saved_step}; run the same command to carry on"
                    )
                bar.set_postfix(shown, refresh=False)
                bar.update(min(int(progress.position), settings.steps) - int(before))
    except NotFiniteError as error:
        kept = f"The last good checkpoint, from step {saved_step}, is {folder / CHECKPOINT}"
        raise UserError(
            f"{name}: training stopped because {error}. {kept if saved_step else 'No checkpoint had been taken yet'}. "
            "Try a lower train.learning_rate, a train.warmup or a train.clip."
        ) from None
    except torch.OutOfMemoryError:
        raise UserError(
            f"{name}: out of GPU memory between two updates, where a smaller micro-batch would not help. Free the "
            "device or use a larger one, and run again to go on from the last checkpoint."
        ) from None
    return progress


def _most_steps(engine: Engine, progress: Progress) -> float:
    """A bounded training ends with its epochs, or soon after a validation at which every output was right."""
    if not engine.settings.is_bounded:
        return math.inf
    perfect = (AFTER_PERFECT * line["step"] for line in progress.metrics if line.get("valid_exact_match") == 1)
    return float(min(engine.settings.steps_on(len(engine.store)), next(perfect, math.inf)))


def _log_line(engine: Engine, progress: Progress, losses: list[dict[str, float]], position: float) -> Json:
    """The means of the `losses` since the last line, and the state after the update at `position`."""
    terms = {term: fmean(each[term] for each in losses) for term in losses[0]}
    history = [*(line["loss"] for line in progress.metrics if "loss" in line), sum(terms.values())]
    return {
        "loss": history[-1],
        "smoothed_loss": fmean(history[-SMOOTHED_LINES:]),
        **terms,
        "learning_rate": learning_rate(engine.settings, position),
        "gradient_norm": engine.last_gradient_norm(),
        "done": min(1, progress.position / engine.settings.steps),
        **(engine.method.probes() if engine.group.is_main else {}),
    }


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that the update can end and be saved. A second one stops at once."""
    event = threading.Event()
    can_defer = threading.current_thread() is threading.main_thread()
    can_defer = can_defer and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def defer(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    if can_defer:
        signal.signal(signal.SIGINT, defer)
    try:
        yield event
    finally:
        if can_defer:
            signal.signal(signal.SIGINT, signal.default_int_handler)
