"""From an engine to a model folder: train, validate, keep the right weights, and save."""

import logging
import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from fmseq.core.runtime import Runtime
from fmseq.inference.generator import Generator
from fmseq.inference.model import Model
from fmseq.inference.model_folder import METRICS_LOG, ModelConfig
from fmseq.methods.registry import code_of
from fmseq.metrics.scores import empty_warning
from fmseq.training.checkpoints import Progress, remove_checkpoints
from fmseq.training.compiling import compile_if_it_pays
from fmseq.training.engine import Engine
from fmseq.training.events import Events
from fmseq.training.loop import VALIDATING, train_loop
from fmseq.training.run_folder import BEST, FINAL, LAST
from fmseq.training.search_tuning import add_language_model
from fmseq.training.selection import Judge
from fmseq.training.truncation import truncation
from fmseq.training.validation import Validation

log = logging.getLogger(__name__)


def train_model(
    model: Model,
    engine: Engine,
    validation: Validation,
    runtime: Runtime,
    name: str,
    work: Path,
    describe: Callable[[ModelConfig], ModelConfig],
) -> None:
    """Train on every rank, and save the model in the run folder `work`. `describe` completes the config."""
    settings = engine.settings
    metric = validation.metric
    key = f"valid_{metric.name}"
    log.info("%s: %s parameters, %s steps, %s", name, f"{model.parameters:,}", f"{settings.steps:,}", engine)
    _warn_about(engine, name)
    compile_if_it_pays(engine, runtime)
    config = model.config.replace(metric=metric.utility, metric_set=validation.units)
    averaged = replace(model, method=engine.ema.method, config=config)
    generator = Generator(averaged, runtime)

    identity = validation.identity

    def validate(progress: Progress, events: Events) -> str:
        outputs, scores = validation.decode(generator)
        scores |= validation.loss(averaged, engine.hardware)
        progress.log(work, scores | {"validated_on": identity})
        events.scalars(progress.step, scores)
        events.samples(progress.step, outputs)
        # A resumed run may have earlier scores on other rows, or by another metric, which cannot be compared.
        comparable = [line for line in progress.metrics if line.get("validated_on") == identity]
        rivals = [line for line in comparable if line["step"]]
        if rivals and max(map(validation.signed_score, rivals)) <= validation.signed_score(scores):
            progress.best_step = progress.step
            progress.best_weights = _copy_of_weights(averaged)
        return f"{metric.title} {scores[key]:.3f}"

    chooses = settings.keep == "best" and engine.group.is_main and runtime.validations
    weights = {0: _copy_of_weights(averaged)} if chooses and validation.may_keep_start else {}
    progress = train_loop(engine, work, runtime, validate, name)
    if not engine.group.is_main:
        return
    steps = {LAST: progress.step}
    weights[progress.step] = _copy_of_weights(averaged)
    if progress.best_weights:
        steps[BEST] = progress.best_step
        weights[progress.best_step] = progress.best_weights
    if chooses:
        steps[BEST] = _best_step(generator, weights, validation, name)
    kept = steps[BEST] if chooses else progress.step
    averaged.method.load_state_dict(weights[kept])
    _report(progress, kept, validation, name)
    add_language_model(generator, engine.store, validation, name)
    seconds = VALIDATING * progress.seconds if settings.is_bounded else math.inf
    decode = validation.best_decode(generator, seconds) if runtime.validations else {}
    config = averaged.config.replace(
        decode=averaged.decoding(decode).model_dump(),
        train=settings.model_dump(),
        updates=progress.step,
        own_minutes=progress.seconds / 60,
        train_minutes=progress.seconds / 60,
        hardware=str(engine),
        torch=str(torch.__version__),
        code=code_of(model.config.method),
    )

    def save(folder: Path, step: int) -> None:
        folder.mkdir(exist_ok=True)
        shutil.copyfile(work / METRICS_LOG, folder / METRICS_LOG)
        averaged.method.load_state_dict(weights[step])
        replace(averaged, config=describe(config.replace(kept_step=step))).save(folder)

    for label, step in steps.items():
        if (work / label).is_symlink():
            (work / label).unlink()
        if step != kept:
            save(work / label, step)
        else:
            _link_to_final(work / label)
    save(work / FINAL, kept)  # This comes last, because it marks the run as finished.
    remove_checkpoints(work)


def _best_step(
    generator: Generator, weights: dict[int, dict[str, torch.Tensor]], validation: Validation, name: str
) -> int:
    """Choose among the `weights`: the last, those of the best validation, and at step 0 a trained start."""
    judge = Judge(validation.all_rows, validation.metric, validation.units)

    @cache
    def statistics(step: int) -> np.ndarray:
        generator.model.method.load_state_dict(weights[step])
        return judge.statistics(judge.outputs(generator, validation.watched_decode(generator)))

    last = max(weights)
    best = min(step for step in weights if step)
    # The validations saw only a sample of the rows, on which earlier weights may have led by chance.
    has_more_rows = len(validation.all_rows) > len(validation.rows)
    if best != last and has_more_rows and not judge.is_ahead(statistics(best), statistics(last), standard_errors=0):
        best = last
    if 0 in weights and judge.is_ahead(statistics(0), statistics(best), standard_errors=2):
        scores = judge.score(statistics(0)), judge.score(statistics(best))
        log.warning(
            "%s: training took the validation %s from %.3f to %.3f, so the model keeps its first weights",
            *(name, judge.metric.title, *scores),
        )
        return 0
    return best


def _copy_of_weights(model: Model) -> dict[str, torch.Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in model.method.state_dict().items()}


def _link_to_final(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)  # An earlier try of this run may have ended otherwise.
    with suppress(OSError):  # Not every file system has links.
        path.symlink_to(FINAL, target_is_directory=True)


def _warn_about(engine: Engine, name: str) -> None:
    store = engine.store
    method = engine.method
    found = truncation(method, store.source_lengths, store.target_lengths, store.count(method.vocabulary.unknown))
    for side, lengths in {"source": found.source, "target": found.target}.items():
        if lengths.cut:
            log.warning("%s: %d of %d training %ss are cut (model.max_length)", name, lengths.cut, len(store), side)
    if found.unknown:
        log.warning(
            "%s: %d training tokens are not in the vocabulary, so the model cannot write them", name, found.unknown
        )


def _report(progress: Progress, kept: int, validation: Validation, name: str) -> None:
    """Say so if the model is not simply the end of a training that helped."""
    key, title = f"valid_{validation.metric.name}", validation.metric.title
    scores = {line["step"]: line for line in progress.metrics if key in line}
    if not (last := scores.get(progress.step)):
        return
    if kept and 0 in scores and validation.signed_score(scores[0]) > validation.signed_score(last):
        log.warning("%s: training took the validation %s from %.3f to %.3f", name, title, scores[0][key], last[key])
    if kept not in (0, progress.step):
        log.info("%s: keeping the weights of step %d, whose validation %s is the best", name, kept, title)
    if warning := empty_warning(scores.get(kept, last)["valid_empty_rate"]):
        log.warning("%s: %s", name, warning)
