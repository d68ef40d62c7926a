"""`fmseq.train`: from pairs to a model folder. The call stands for a config with one task and one system."""

import logging
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from fmseq.core.errors import UserError
from fmseq.core.files import Json, checksum, fingerprint
from fmseq.core.hardware import Hardware
from fmseq.core.runtime import Runtime
from fmseq.core.settings import MetricName, Strict, validate
from fmseq.data import splitting
from fmseq.data.pairs import Pair, stratified_sample
from fmseq.data.reading import read_rows
from fmseq.data.reading.fields import rows_of
from fmseq.data.reading.rows import Notes, Row, by_source, without_bad_rows
from fmseq.data.settings import Reading
from fmseq.data.store import save_store
from fmseq.data.tokenizers import Tokenizer
from fmseq.experiment.graph import SPLIT_NAMES, Train
from fmseq.experiment.loading import built_in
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
)
from fmseq.methods.registry import method_class
from fmseq.metrics.definitions import METRICS
from fmseq.metrics.outputs import Output
from fmseq.metrics.units import units_for
from fmseq.stages.shared.validation import validation_of
from fmseq.training.memory import restarting
from fmseq.training.network import Network, given_settings
from fmseq.training.process_group import ProcessGroup
from fmseq.training.run import TrainingRun
from fmseq.training.run_folder import BEST, EVENTS, FINAL, LAST, RUN, Run, locked
from fmseq.training.specs import NetworkSpec, TrainSpec
from fmseq.upgrade.calls import upgrade_call

log = logging.getLogger(__name__)

Pairs = str | os.PathLike[str] | Iterable[Any]

TASK = "pairs"
VALIDATION_KEYS = {"validations", "validation_rows"}
WORK = ".training-"
ROWS_FOR_METRIC_SET = 10_000


class Options(Strict):
    method: str = "fmseq-fast"
    pretrained: str | Path | None = None
    metric: MetricName = "chrf"
    model: Json = {}
    train: Json = {}
    tokenizer: Json = {}
    data: Reading = Reading()
    runtime: Runtime = Runtime()


def train(pairs: Pairs, folder: Path, valid: Pairs | None, options: Json) -> Generator:
    given = validate(Options, options, "fmseq.train")
    rows, held_out = _splits(pairs, valid, given.data)
    flat = [(source, target) for source, references in rows for target in references]
    job = job_for(given)
    planned = job.first_run({SPLIT_NAMES["train"]: fingerprint(flat), SPLIT_NAMES["valid"]: fingerprint(held_out)})
    deciding = given.model_dump(mode="json", exclude={"runtime": Runtime.model_fields.keys() - VALIDATION_KEYS})
    planned = planned.replace(config=fingerprint(deciding))
    upgrade_call(folder, given.model_dump(mode="json", exclude={"runtime"}), flat, held_out, planned)
    run = next((run for run in _stored_runs(folder) if _is_of_this_call(run, planned)), planned)
    if _holds_model(folder, run.key) and is_sound(folder):
        if run.hash != planned.hash:
            log.warning("%s was trained by an earlier built-in recipe; train into a new folder for today's", folder)
        return Generator.load(folder, trust_code=True)

    work = folder / f"{WORK}{run.key}"
    _require_free(folder, run.key, work / FINAL)
    with locked(work), torch.random.fork_rng(devices=[]):
        if not is_sound(work / FINAL):
            run.write(work / RUN)
            _train(job, run, work, rows, held_out)
        _require_free(folder, run.key, work / FINAL)
        shutil.copytree(work / EVENTS, folder / EVENTS, dirs_exist_ok=True)
        for name in (LAST, BEST):  # The weights that did not become the model, unless the user has such a file.
            if not (work / name).is_symlink() and is_sound(work / name) and not os.path.lexists(folder / name):
                (work / name).rename(folder / name)
        copy_files(work / FINAL, folder)
        read_config(work / FINAL).write(folder / CONFIG)
    shutil.rmtree(work)
    return Generator.load(folder, trust_code=True)


def job_for(given: Options) -> Train:
    """The workflow's job for a user's own task: the built-in system of the method's name, or else a new one."""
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
    task = {"data": "the pairs", "metric": given.metric, "overrides": {system: override}}
    config = {"tasks": {TASK: task}, "runtime": given.runtime.model_dump(exclude_unset=True)}
    if system == "own":
        config["systems"] = {system: {"method": given.method}}
    try:
        job = Train(Plan(config), TASK, system)
        needs = kind.needs(given_settings(job.network))
    except UserError as error:
        raise UserError(str(error).replace(f"config for {system} on {TASK}", "fmseq.train")) from None
    if needs or given.train.get("cost_of"):
        raise UserError("fmseq.train: `cost_of`, and methods that need `align` or a `teacher`, need the workflow")
    return job


def _train(job: Train, run: Run, work: Path, rows: list[Row], held_out: list[Row]) -> None:
    """Tokenise the pairs in `work`, and train there."""
    spec = TrainSpec(**run.spec)
    flat = [(source, target) for source, references in rows for target in references]
    network = _tokenized(spec, job, flat, work / "pairs")
    cost_of = _tokenized(spec.cost_of, job.cost_of or job, flat, work / "cost-of") if spec.cost_of else None
    outputs = [Output(*row, "") for row in held_out]
    units = units_for(stratified_sample(rows, ROWS_FOR_METRIC_SET))
    training = TrainingRun(
        spec=spec,
        name=spec.method,
        folder=work,
        network=network,
        training_set=network.tokens,
        pairs=lambda: flat,
        validation=lambda: validation_of(job, spec, outputs, METRICS[job.plan.metric_name(TASK)], units),
        describe=lambda config: config.replace(key=run.key, run=run.as_json()),
        cost_of=cost_of,
    )
    training.begin()
    runtime = job.plan.config.runtime
    restarting(work, lambda: training.train(ProcessGroup(), Hardware.detect(spec.train.precision, runtime), runtime))


def _tokenized(spec: NetworkSpec, job: Train, pairs: list[Pair], folder: Path) -> Network:
    """The network, with a token store in `folder`. What it needs from the Hub is downloaded there too."""
    from fmseq.data.downloads import hub

    assert spec.tokenizer
    settings, vocabulary = spec.tokenizer, job.tokens.vocabulary
    if job.tokens.downloads():
        is_pretrained = settings.kind == "pretrained"
        vocabulary = folder / ("pretrained" if is_pretrained else "vocab.txt")
        if not vocabulary.exists():
            (hub.fetch_model if is_pretrained else hub.fetch_vocabulary)(settings.vocabulary, vocabulary)
    if vocabulary:
        settings = settings.model_copy(update={"vocabulary": str(vocabulary)})
    save_store(folder, Tokenizer.fit(settings, "none", pairs), pairs)
    return Network(spec, folder, vocabulary if settings.kind == "pretrained" else None)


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


def _require_free(folder: Path, key: str, trained: Path) -> None:
    """Refuse a folder in which the model would replace a file, or hide behind an export.

    An earlier try may have been cut off while it copied the `trained` model there.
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
        path, ours = folder / name, trained / name
        if os.path.lexists(path) and not (ours.is_file() and path.is_file() and checksum(path) == checksum(ours)):
            raise UserError(f"{path}: is in the way of the model's own {name}; move it, or name another folder")


def _splits(pairs: Pairs, valid: Pairs | None, reading: Reading) -> tuple[list[Row], list[Row]]:
    """The training and validation rows. Without `valid`, sources are held out by hash, as in the workflow."""
    rows = _read(pairs, "pairs", reading)
    if valid is not None:
        return rows, by_source(_read(valid, "valid", reading))
    if not (held := splitting.held_out((row.source for row in rows), ["valid"])):
        raise UserError(
            f"pairs: has fewer than {splitting.FEWEST_TO_SPLIT} different sources; give more, or give `valid`"
        )
    sides = [[row for row in rows if (splitting.hash_of(row.source) in held) == side] for side in (False, True)]
    return sides[0], by_source(sides[1])


def _read(pairs: Pairs, name: str, reading: Reading) -> list[Row]:
    notes = Notes()
    if isinstance(pairs, str | os.PathLike):
        if not Path(pairs).is_file():
            raise UserError(f"{name}: there is no file {pairs}")
        rows = list(read_rows([Path(pairs)], reading, notes))
    else:
        places = ((f"{name}: item {index}", item) for index, item in enumerate(pairs))
        entries = rows_of(((place, _as_object(place, item)) for place, item in places), name, reading, notes)
        rows = list(filter(None, without_bad_rows(entries, reading, notes)))
    for note in notes:
        log.warning("%s", note)
    if not rows:
        raise UserError(f"{name}: has no pairs")
    return rows


def _as_object(place: str, item: object) -> Json:
    if isinstance(item, Mapping):
        return dict(item)
    if not (isinstance(item, tuple | list) and len(item) == 2):
        raise UserError(f"{place}: expected (source, target), or a dict as a row of a dataset is")
    return {"src": item[0], "trg": item[1]}
