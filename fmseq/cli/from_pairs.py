"""`fmseq.train`: from pairs to a model folder. The call stands for a config with one task."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field

from fmseq.core.errors import UserError
from fmseq.core.files import Json, checksum, fingerprint
from fmseq.core.hardware import Hardware
from fmseq.core.runtime import Runtime
from fmseq.core.settings import MetricName, Strict, Units, validate
from fmseq.data.facts import SAMPLED_PAIRS, Facts
from fmseq.data.given_pairs import Pairs, given_splits
from fmseq.data.pairs import Pair, reservoir_sample, stratified_sample
from fmseq.data.reading.rows import Row
from fmseq.data.settings import Reading
from fmseq.data.store import save_store
from fmseq.experiment.candidates import Survey
from fmseq.experiment.graph import SPLIT_NAMES, Tokenize, Train
from fmseq.experiment.loading import built_in
from fmseq.experiment.own_tasks import DEFAULT_SYSTEM
from fmseq.experiment.plan import Plan
from fmseq.inference.export_folder import CONFIG as EXPORT_CONFIG
from fmseq.inference.generator import Generator
from fmseq.inference.model_folder import (
    CONFIG,
    FILES,
    METRICS_LOG,
    NGRAMS,
    ModelConfig,
    copy_files,
    is_sound,
    read_config,
    verify,
)
from fmseq.methods.registry import BUILT_IN, method_class
from fmseq.metrics.definitions import METRICS
from fmseq.metrics.outputs import Output
from fmseq.metrics.units import units_for
from fmseq.stages.shared.models import folders_method
from fmseq.stages.shared.surveys import with_downloads
from fmseq.stages.shared.tokens import tokenizer_of
from fmseq.stages.shared.validation import validation_of
from fmseq.training.memory import restarting
from fmseq.training.network import Network, given_settings
from fmseq.training.process_group import ProcessGroup
from fmseq.training.run import TrainingRun
from fmseq.training.run_folder import BEST, EVENTS, FINAL, LAST, RUN, Run, locked
from fmseq.training.selection import MOST_ROWS, Judge
from fmseq.training.specs import NetworkSpec, TrainSpec
from fmseq.upgrade.calls import upgrade_call

log = logging.getLogger(__name__)

TASK = "pairs"
VALIDATION_KEYS = {"validations", "validation_rows"}
WORK = ".training-"
STORE = "pairs"
SURVEY = "survey.json"
ROWS_FOR_METRIC_SET = 10_000


class Options(Strict):
    method: str = DEFAULT_SYSTEM
    pretrained: str | Path | None = None
    init: str | Path | None = None
    metric: MetricName = "chrf"
    budget_minutes: Annotated[float, Field(gt=0)] | None = None
    model: Json = {}
    train: Json = {}
    tokenizer: Json = {}
    data: Reading = Reading()
    runtime: Runtime = Runtime()

    @property
    def names_a_method(self) -> bool:
        """A network's or a tokenizer's settings are those of one method too."""
        return bool("method" in self.model_fields_set or self.init or self.pretrained or self.model or self.tokenizer)

    def as_json(self, runtime_keys: set[str]) -> Json:
        """The options that decide the model. A key that is not given is left out if stored hashes lack it."""
        values = self.model_dump(mode="json", exclude={"runtime"})
        if runtime_keys:
            values["runtime"] = self.runtime.model_dump(include=runtime_keys)
        return {key: value for key, value in values.items() if value or key not in ("init", "budget_minutes")}


@dataclass(frozen=True)
class Call:
    options: Options
    rows: list[Row]
    held_out: list[Row]

    @cached_property
    def pairs(self) -> list[Pair]:
        return [(source, target) for source, references in self.rows for target in references]

    @cached_property
    def facts(self) -> Facts:
        sample = reservoir_sample(self.pairs, SAMPLED_PAIRS)
        return Facts.of(sample, len(self.pairs), min(MOST_ROWS, len(self.held_out)))

    @cached_property
    def units(self) -> Units:
        return units_for(stratified_sample(self.rows, ROWS_FOR_METRIC_SET))

    @property
    def validation_rows(self) -> list[Output]:
        return [Output(*row, "") for row in self.held_out]

    def planned_run(self, job: Train) -> Run:
        splits = {SPLIT_NAMES["train"]: fingerprint(self.pairs), SPLIT_NAMES["valid"]: fingerprint(self.held_out)}
        return job.first_run(splits).replace(config=fingerprint(self.options.as_json(VALIDATION_KEYS)))


def train(pairs: Pairs, folder: Path, valid: Pairs | None, options: Json) -> Generator:
    given = validate(Options, {key: value for key, value in options.items() if value is not None}, "fmseq.train")
    if given.init and "method" not in given.model_fields_set:
        given = given.model_copy(update={"method": _method_of(Path(given.init).expanduser())})
    call = Call(given, *given_splits(pairs, valid, given.data))
    job = job_for(given, Survey(facts=call.facts))
    planned = call.planned_run(job)
    upgrade_call(folder, given.as_json(set()), call.pairs, call.held_out, planned)
    # Where this call once meant the default system alone, its folder keeps that model.
    stored = next((run for run in _stored_runs(folder) if _is_of_this_call(run, planned)), None)
    with _showing_messages(), torch.random.fork_rng(devices=[]):
        if given.names_a_method or stored:
            _train_one(
                call, job, stored or planned, folder, is_earlier_recipe=bool(stored and stored.hash != planned.hash)
            )
        else:
            _train_candidates(call, folder)
    return Generator.load(folder, trust_code=True)


def _method_of(start: Path) -> str:
    method = verify(start).method
    if method not in BUILT_IN:  # A folder from elsewhere must not choose which code runs.
        raise UserError(f"fmseq.train: init: {start} holds a model of your own method; also give method={method!r}")
    return method


@contextmanager
def _showing_messages() -> Iterator[None]:
    """Show the expected time and the winner even to a caller who has set up no logging."""
    package_log = logging.getLogger("fmseq")
    if package_log.hasHandlers():
        yield
        return
    handler = logging.StreamHandler(sys.stderr)
    level = package_log.level
    package_log.addHandler(handler)
    package_log.setLevel(logging.INFO)
    try:
        yield
    finally:
        package_log.removeHandler(handler)
        package_log.setLevel(level)


def _train_one(call: Call, job: Train, run: Run, folder: Path, is_earlier_recipe: bool) -> None:
    if _holds_model(folder, run.key) and is_sound(folder):
        if is_earlier_recipe:
            log.warning("%s was trained by an earlier built-in recipe; train into a new folder for today's", folder)
        return
    work = folder / f"{WORK}{run.key}"
    _require_free(folder, run.key, [work / FINAL])
    with locked(work):
        _train(call, job, run, work)
        _install(work, folder, read_config(work / FINAL))
    shutil.rmtree(work)


def _train_candidates(call: Call, folder: Path) -> None:
    """Train each candidate in a hidden folder, and keep the best."""
    key = fingerprint("candidates", call.options.as_json(VALIDATION_KEYS), call.pairs, call.held_out)
    if _holds_model(folder, key) and is_sound(folder):
        return
    work = folder / f"{WORK}{key}"
    _require_free(folder, key, list(work.glob(f"*/{FINAL}")))
    plan = _plan_for(call.options, {"train": call.options.train})
    with locked(work):
        if not (work / SURVEY).exists():
            survey = with_downloads(
                plan, TASK, call.facts, lambda tokens, system: _download(tokens, work / system / STORE)
            )
            survey.write(work / SURVEY)
        plan.set_survey(TASK, Survey.read(work / SURVEY))
        jobs = {system: Train(plan, TASK, system) for system in plan.candidates(TASK)}
        log.info("%s", plan.announcement(TASK))
        for system, job in jobs.items():
            path = work / system / RUN
            _train(call, job, Run.read(path) if path.exists() else call.planned_run(job), work / system)

        judge = Judge(stratified_sample(call.validation_rows, MOST_ROWS), METRICS[call.options.metric], call.units)
        choice = judge.choose({system: partial(Generator.load, work / system / FINAL) for system in jobs})
        winner = work / choice.system
        _install(winner, folder, read_config(winner / FINAL).replace(key=key, run=None, choice=choice))
    shutil.rmtree(work)
    log.info("%s is %s", folder, choice)


def _plan_for(given: Options, task: Json, systems: Json | None = None) -> Plan:
    task = task | {"data": "the pairs", "metric": given.metric}
    if given.budget_minutes:
        task["budget_minutes"] = given.budget_minutes
    runtime = given.runtime.model_dump(exclude_unset=True)
    return Plan({"tasks": {TASK: task}, "systems": systems or {}, "runtime": runtime})


def job_for(given: Options, survey: Survey) -> Train:
    """The workflow's job for one method on a user's task: the built-in system of that name, or else a new one."""
    kind = method_class(given.method)
    validate(
        kind.Settings,
        {key: value for key, value in given.model.items() if key not in kind.Settings.model_fields},
        "fmseq.train: model",
    )
    if given.pretrained and not kind.can("start_from"):
        raise UserError(
            "fmseq.train: pretrained: needs a method that can start from such a model, as editor or seq2seq"
        )
    system = given.method if given.method in built_in()["systems"] else "own"
    override = given.model_dump(include={"model", "train", "tokenizer"})
    override["pretrained"] = given.pretrained and str(given.pretrained)
    if kind.copies_characters and system == "own":
        override["tokenizer"]["verbatim"] = True
    if given.init:
        start = Path(given.init).expanduser().absolute()
        if given.pretrained or given.tokenizer:
            raise UserError("fmseq.train: init: the model brings its own weights and tokenizer; give no others")
        folders_method(start, given.method, f"fmseq.train: init: {given.init}")
        override |= {"init": str(start), "preset": "fine-tuning"}
    # Without a budget, some systems get the training time of the default system, which must then be listed.
    task = {"systems": [system] if given.budget_minutes else [system, DEFAULT_SYSTEM], "overrides": {system: override}}
    try:
        plan = _plan_for(given, task, {system: {"method": given.method}} if system == "own" else None)
        plan.set_survey(TASK, survey)
        job = Train(plan, TASK, system)
        needs = kind.needs(given_settings(job.network))
    except UserError as error:
        raise UserError(str(error).replace(f"config for {system} on {TASK}", "fmseq.train")) from None
    if needs or given.train.get("cost_of"):
        raise UserError("fmseq.train: `cost_of`, and methods that need `align` or a `teacher`, need the workflow")
    return job


def _train(call: Call, job: Train, run: Run, work: Path) -> None:
    """Tokenise the pairs in `work`, and train there, unless that is done."""
    if is_sound(work / FINAL):
        return
    run.write(work / RUN)
    spec = TrainSpec(**run.spec)
    network = _tokenized(spec, job.tokens, call.pairs, work / STORE)
    cost_of = None
    if spec.cost_of:
        cost_of = _tokenized(spec.cost_of, (job.cost_of or job).tokens, call.pairs, work / "cost-of")
    training = TrainingRun(
        spec=spec,
        name=spec.method if job.system == "own" else job.system,
        folder=work,
        network=network,
        training_set=network.tokens,
        pairs=lambda: call.pairs,
        validation=lambda: validation_of(job, spec, call.validation_rows, METRICS[call.options.metric], call.units),
        describe=lambda config: config.replace(key=run.key, run=run.as_json()),
        start=Path(job.recipe.init) if job.recipe.init else None,
        cost_of=cost_of,
    )
    training.begin()
    runtime = job.plan.config.runtime
    restarting(work, lambda: training.train(ProcessGroup(), Hardware.detect(spec.train.precision, runtime), runtime))


def _tokenized(spec: NetworkSpec, job: Tokenize, pairs: list[Pair], folder: Path) -> Network:
    """The network, with a token store in `folder`."""
    vocabulary = _download(job, folder)
    save_store(folder, tokenizer_of(job, lambda: pairs, vocabulary), pairs)
    return Network(spec, folder, vocabulary if job.pretrained else None)


def _download(job: Tokenize, folder: Path) -> Path | None:
    """The file of word pieces or the pretrained model's folder. One from the Hub is downloaded into `folder`."""
    if not job.downloads():
        return job.vocabulary
    from fmseq.data.downloads import hub

    path = folder / ("pretrained" if job.pretrained else "vocab.txt")
    if not path.exists():
        (hub.fetch_model if job.pretrained else hub.fetch_vocabulary)(job.recipe.tokenizer.vocabulary, path)
    return path


def _install(work: Path, folder: Path, config: ModelConfig) -> None:
    """Copy the model that was trained in `work` into the user's folder."""
    _require_free(folder, str(config.key), [work / FINAL])
    shutil.copytree(work / EVENTS, folder / EVENTS, dirs_exist_ok=True)
    for name in (LAST, BEST):  # The weights that did not become the model, unless the user has such a file.
        if not (work / name).is_symlink() and is_sound(work / name) and not os.path.lexists(folder / name):
            (work / name).rename(folder / name)
    copy_files(work / FINAL, folder)
    config.write(folder / CONFIG)


def _is_of_this_call(run: Run, planned: Run) -> bool:
    """The same call on the same inputs has another spec only after an upgrade, which trains nothing again."""
    return run.hash == planned.hash or (run.config == planned.config and not run.changed_inputs(planned))


def _stored_runs(folder: Path) -> list[Run]:
    """The run of the folder's model, or else those that were interrupted there."""
    try:
        return [Run(**ModelConfig.read(folder / CONFIG).run or {})]
    except (UserError, OSError, ValueError):
        return [Run.read(path) for path in folder.glob(f"{WORK}*/{RUN}")]


def _holds_model(folder: Path, key: str) -> bool:
    """Whether the folder has the model of this very call, whole or damaged."""
    try:
        return ModelConfig.read(folder / CONFIG).key == key
    except (UserError, OSError):
        return False


def _require_free(folder: Path, key: str, trained: list[Path]) -> None:
    """Refuse a folder in which the model would replace a file, or hide behind an export.

    An earlier try may have been cut off while it copied one of the `trained` models there.
    """
    if _holds_model(folder, key):
        return
    if folder.is_file():
        raise UserError(f"{folder}: is a file; name a folder for the model")
    if (folder / EXPORT_CONFIG).exists():
        raise UserError(f"{folder}: holds an exported model; name another folder")
    if is_sound(folder):
        raise UserError(f"{folder}: holds a model of other pairs or settings; name another folder")
    if (folder / EVENTS).is_file():
        raise UserError(f"{folder / EVENTS}: is in the way of the training's events; move it, or name another folder")
    for name in (*FILES, NGRAMS, METRICS_LOG):
        path = folder / name
        ours = (checksum(model / name) for model in trained if (model / name).is_file())
        if os.path.lexists(path) and not (path.is_file() and checksum(path) in ours):
            raise UserError(f"{path}: is in the way of the model's own {name}; move it, or name another folder")
