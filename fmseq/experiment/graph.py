"""Every job of the workflow: its files, what it needs, and its spec. `fmseq.stages` does the work.

A spec names an earlier job by that job's `hash` if the same spec always gives the same result, as tokenising does. It
names the job's `content` if a second run may give another result, as a training or a decode may.
"""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, cast

from fmseq.core import user_code
from fmseq.core.code_hash import PACKAGE, folder_hash
from fmseq.core.errors import UserError
from fmseq.core.files import HOME, Json, fingerprint
from fmseq.core.records import Record
from fmseq.core.settings import NAME, SPLITS, Spec, look_up
from fmseq.data.settings import DataSettings
from fmseq.experiment import settings_in_force as in_force
from fmseq.experiment.candidates import SURVEY_FILE, Survey
from fmseq.experiment.config import WORD_TABLE, Recipe
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.inputs import dataset_name
from fmseq.experiment.job import LARGEST_VERIFIED, DecodeJob, Job, memoized
from fmseq.experiment.own_tasks import BEST_SYSTEM, own_tasks
from fmseq.experiment.plan import Plan
from fmseq.experiment.published import published_tables
from fmseq.experiment.records import (
    CardRecord,
    DataRecord,
    DecodeRecord,
    OutputsRecord,
    PilotRecord,
    ProbeRecord,
    ScoresRecord,
    ShardRecord,
    TunedRecord,
)
from fmseq.experiment.specs import (
    ArtifactSpec,
    DataSpec,
    DecodeSpec,
    DistilSpec,
    NetworkProbeSpec,
    ScoreSpec,
    TokensSpec,
)
from fmseq.experiment.tables import (
    MAIN,
    OF_ONE_SEED,
    PATHS,
    PROBED,
    RUNTIMES,
    draws_its_table,
    rows_of,
    table_rows,
)
from fmseq.experiment.targets import named_targets, optional_baselines, spares_baselines, target_tables, trained_systems
from fmseq.inference import model_folder
from fmseq.inference.model_folder import CONFIG, ModelConfig
from fmseq.methods.registry import users_code_of
from fmseq.methods.settings import BUILT_IN
from fmseq.metrics.definitions import behaviour
from fmseq.metrics.own import metric_file
from fmseq.sampling.settings import PrefixSearchDecoding
from fmseq.training.run_folder import CHECKPOINT, FINAL, RUN, Run, changed_values
from fmseq.training.specs import LOCAL, NetworkSpec, TrainSpec, ValidationSpec

AnyJob = Job[Any]

STORE_FILES = ("tokens.json", "tokenizer.json", "ids.bin", "ends.bin")
DECODE_FOLDER = "{task}/decodes/{system}/{split}/{setting}"
MOST_SHARDS = 64
FEWEST_SHARD_ROWS = 100
# A new main metric marks the weights that the old one chose, and trains nothing.
METRIC_KEYS = {"validation.metric", "teaching.metric", "search_metric"}
SPLIT_NAMES = {"train": "the training pairs", "valid": "the validation pairs", "test": "the test pairs"}


# Downloads


class Download(Job[Record]):
    """A file that is in its place is whole, and the specs of its readers hold the checksums of what matters."""

    @property
    def root(self) -> Path:
        return self.plan.inputs.downloads

    def stored(self) -> None:
        return None

    def is_current(self) -> bool:
        return self.path.exists()


@dataclass(frozen=True)
class FetchCorpus(Download):
    corpus: str
    split: str

    STAGE = "fetch:fetch_corpus"
    OUTPUTS = ("data/{corpus}/{split}.jsonl",)


@dataclass(frozen=True)
class FetchDataset(Download):
    name: str

    STAGE = "fetch:fetch_dataset"
    OUTPUTS = ("datasets/{name}.jsonl",)


@dataclass(frozen=True)
class FetchVocabulary(Download):
    model: str

    STAGE = "fetch:fetch_vocabulary"
    OUTPUTS = ("vocabularies/{model}/vocab.txt",)


@dataclass(frozen=True)
class FetchModel(Download):
    model: str

    STAGE = "fetch:fetch_model"
    OUTPUTS = ("models/{model}",)


def all_downloads(plan: Plan) -> list[AnyJob]:
    """What `fetch` gets: for the tasks under `only`, or else for those of `all` and the user's own."""
    jobs: list[AnyJob] = []
    for task in plan.config.only.tasks or [*plan.config.targets.get("all", {}), *own_tasks(plan.config)]:
        jobs += Prepare(plan, task).needs()
        for system in plan.needed_systems(task):
            jobs += Tokenize.for_system(plan, task, system).downloads()
        if model := plan.task(task).bertscore:
            jobs.append(FetchModel(plan, model))
    return list(dict.fromkeys(jobs))


# Data


@dataclass(frozen=True)
class Prepare(Job[DataRecord]):
    task: str

    STAGE = "prepare:prepare"
    OUTPUTS = tuple(f"{{task}}/data/{name}" for name in ("data.json", "train.jsonl", "valid.jsonl", "test.jsonl"))
    RECORD = DataRecord

    @property
    def data(self) -> DataSettings:
        return self.plan.task(self.task).data

    def file(self, split: str) -> Path:
        return self.folder / f"{split}.jsonl"

    def needs(self) -> list[AnyJob]:
        """The downloads. A built-in corpus can be planned before it is there; a user's own file cannot."""
        if self.data.dataset:
            return [FetchDataset(self.plan, dataset_name(self.data))]
        splits = self.plan.inputs.downloaded(self.data)
        return [FetchCorpus(self.plan, str(self.data.corpus), split) for split in splits]

    def write(self, record: DataRecord, files: Iterable[Path] = ()) -> None:
        """The record's own checksums give its hash, as a download may have arrived since the job was planned."""
        record = record.replace(hash=self.spec_for(record.checksums).hash, files=self.checksums_of(files))
        record.write(self.memory_of(str(record.hash)))
        record.write(self.path)
        self.plan.memo.clear()

    def require_files(self) -> None:
        if problem := self.plan.inputs.what_is_missing(self.task, self.data):
            raise UserError(problem)

    def raw_checksums(self) -> dict[str, str | None]:
        """A file that cannot be reached keeps the checksum that it had in the last run."""
        record = self.stored()
        before = record.checksums if record else {}
        files = self.plan.inputs.files(self.data)
        checksums = {
            split: self.plan.checksum(path) if path.is_file() else before.get(split) for split, path in files.items()
        }
        if self.data.features:
            folder = Path(self.data.features).expanduser()
            vectors = [
                (str(path.relative_to(folder)), self.plan.checksum(path)) for path in sorted(folder.rglob("*.npy"))
            ]
            checksums["features"] = fingerprint(vectors)
        return checksums

    @property
    @memoized
    def spec(self) -> DataSpec:
        record = self.stored()
        return self.spec_for(record.checksums if record and self.plan.in_a_job else self.raw_checksums())

    def spec_for(self, checksums: dict[str, str | None]) -> DataSpec:
        task, rehearsal = self.plan.task(self.task), self.plan.config.rehearsal
        return DataSpec(
            settings=self.data.model_dump(
                exclude_defaults=True, exclude=set() if self.data.dataset else {"file", *SPLITS}
            ),
            normalizer=task.normalizer,
            held_out_rows=rehearsal.rows if rehearsal else None,
            has_papers_metrics=bool(self.data.corpus and task.benchmark),
            inputs={name: value or "missing" for name, value in checksums.items()},
        )

    def memory_of(self, spec_hash: str) -> Path:
        """A copy of the record that outlasts `data/`, so that losing that folder makes nothing else stale."""
        return self.plan.results / self.task / "stamps" / f"data-{spec_hash}.json"

    @property
    @memoized
    def _splits(self) -> dict[str, str]:
        """Each split is known by its content, so that a new test row leaves the models as they are."""
        try:
            record = self.read() if self.is_current() else DataRecord.read(self.memory_of(self.hash))
        except (FileNotFoundError, NotADirectoryError, UserError):
            return dict.fromkeys(SPLITS, f"pending {self.hash}")
        return {
            split: fingerprint(
                record.files[self.file(split).name],
                self.spec.normalizer,
                self.merges(split),
                self.data.features,
                record.vectors.get(split),
            )
            for split in SPLITS
        }

    def merges(self, split: str) -> bool:
        """Whether the rows that share a source become one row with several references."""
        return split != "train" and not self.data.corpus and self.data.repeated_rows == "merge"

    def inputs(self, *splits: str) -> dict[str, str]:
        """What a later spec says of these splits."""
        return {SPLIT_NAMES[split]: self._splits[split] for split in splits}


@dataclass(frozen=True)
class SurveyData(Job[Survey]):
    """What a user's small task should train. It has no rule, because it decides which jobs there are."""

    task: str

    STAGE = "survey:survey"
    OUTPUTS = (SURVEY_FILE,)
    RECORD = Survey

    def needs(self) -> list[AnyJob]:
        return [Prepare(self.plan, self.task)]

    @property
    def spec(self) -> Spec:
        """The task's keys are those that decide which weights are needed."""
        keys = self.plan.task(self.task).model_dump(include={"systems", "budget_minutes"})
        return Spec(inputs=Prepare(self.plan, self.task).inputs("train", "valid") | {"the task": fingerprint(keys)})


@dataclass(frozen=True)
class Tokenize(Job[Record]):
    """Systems with one tokenizer share a token store."""

    task: str
    tokenizer: str

    STAGE = "tokenize:tokenize"
    OUTPUTS = tuple(f"{{task}}/tokens/{{tokenizer}}/{name}" for name in STORE_FILES)

    @classmethod
    def for_system(cls, plan: Plan, task: str, system: str) -> "Tokenize":
        recipe = plan.recipe(task, system)
        if recipe.origin:
            return cls(plan, task, f"taken-{fingerprint(recipe.origin)[:6]}")
        settings = fingerprint(recipe.tokenizer.model_dump(), plan.task(task).normalizer)
        return cls(plan, task, f"{recipe.tokenizer.kind}-{settings[:6]}")

    @property
    @memoized
    def recipe(self) -> Recipe:
        """The recipe of any system that has this tokenizer."""
        recipes = self.plan.recipes(self.task)
        by_name = {
            self.for_system(self.plan, self.task, name).tokenizer: recipes[name] for name in self.plan.config.systems
        }
        return look_up(by_name, self.tokenizer, "tokenizer")

    def downloads(self) -> list[AnyJob]:
        settings = self.recipe.tokenizer
        if (
            settings.kind not in ("wordpiece", "pretrained")
            or self.recipe.origin
            or in_force.local_vocabulary(settings)
        ):
            return []
        if settings.kind == "wordpiece":
            return [FetchVocabulary(self.plan, settings.vocabulary)]
        if not re.fullmatch(f"{NAME}(/{NAME})?", settings.vocabulary):
            raise UserError(
                f"config for {self.task}: pretrained: {settings.vocabulary} is neither a folder nor a Hugging Face id"
            )
        return [FetchModel(self.plan, settings.vocabulary)]

    @property
    def vocabulary(self) -> Path | None:
        """The file of word pieces or the pretrained model's folder: a download, or the user's own."""
        if downloads := self.downloads():
            return downloads[0].path
        return None if self.recipe.origin else in_force.local_vocabulary(self.recipe.tokenizer)

    @property
    def pretrained(self) -> Path | None:
        return self.vocabulary if self.recipe.tokenizer.kind == "pretrained" else None

    def needs(self) -> list[AnyJob]:
        return [Prepare(self.plan, self.task), *self.downloads()]

    @property
    def spec(self) -> TokensSpec:
        tokenizer, inputs = in_force.tokenizer_in_force(self.plan, self.recipe)
        inputs |= Prepare(self.plan, self.task).inputs("train")
        inputs["the code"] = folder_hash(PACKAGE / "data")
        return TokensSpec(tokenizer=tokenizer, normalizer=self.plan.task(self.task).normalizer, inputs=inputs)


@dataclass(frozen=True)
class SystemJob(Job[Any]):
    """A job that belongs to one system on one task."""

    task: str
    system: str

    @property
    def recipe(self) -> Recipe:
        return self.plan.recipe(self.task, self.system)

    @property
    def data(self) -> Prepare:
        return Prepare(self.plan, self.task)

    @property
    def tokens(self) -> Tokenize:
        return Tokenize.for_system(self.plan, self.task, self.system)

    @property
    def training_set(self) -> AnyJob:
        """What the system trains on: the task's pairs, or its sources with a teacher's outputs."""
        return Distil(self.plan, self.task, self.system) if self.recipe.targets else self.tokens

    @property
    @memoized
    def network(self) -> NetworkSpec:
        return in_force.network_spec(self.plan, self.task, self.system)


class Distil(SystemJob):
    STAGE = "distil:distil"
    OUTPUTS = tuple(f"{{task}}/distilled/{{system}}/{name}" for name in STORE_FILES)

    @property
    def decoded(self) -> "Decode":
        if not (row := self.plan.teacher_decode(self.task, self.system)):
            raise UserError(f"config for {self.system} on {self.task}: names no `targets`")
        return Decode.of_row(self.plan, row)

    @property
    def chooses(self) -> bool:
        """Whether the main metric chooses among several candidates."""
        return bool(self.plan.decode_values(self.decoded.row).get("candidates", 1) != 1)

    def needs(self) -> list[AnyJob]:
        return [self.data, model_job(self.plan, self.task, self.decoded.system), self.decoded, self.tokens]

    @property
    def spec(self) -> DistilSpec:
        inputs = {"the tokens": self.tokens.hash, "the teacher's decode": self.decoded.hash}
        if self.chooses:
            inputs |= main_metric(self.plan, self.task)
        return DistilSpec(reflow=self.recipe.reflow, inputs=inputs)


class Align(SystemJob):
    STAGE = "align:align"
    OUTPUTS = ("{task}/aligned/{system}/links.json", "{task}/aligned/{system}/links.bin")

    def needs(self) -> list[AnyJob]:
        return [self.training_set]

    @property
    def spec(self) -> Spec:
        return Spec(inputs={"the training set": self.training_set.hash})


# Models


def model_job(plan: Plan, task: str, system: str) -> "ModelJob":
    recipe = plan.recipe(task, system)
    if recipe.folder:
        return CopyFolder(plan, task, system)
    if recipe.chooses:
        return Choose(plan, task, system)
    if recipe.outputs == WORD_TABLE:
        return ApplyWordTable(plan, task, system)
    if recipe.outputs is not None:
        return TakeOutputs(plan, task, system)
    if recipe.trials:
        return PickBest(plan, task, system)
    return Train(plan, task, system)


class ModelJob(SystemJob):
    """Fills `models/<system>/`: by training, from a user's folder, with the best of several, or for outputs."""

    OUTPUTS = tuple(f"{{task}}/models/{{system}}/{name}" for name in model_folder.FILES)
    RECORD: ClassVar[type[Record]] = ModelConfig

    @classmethod
    def of(cls, plan: Plan, *wildcards: str) -> AnyJob:
        return model_job(plan, *wildcards)

    @property
    def runs(self) -> Path:
        """The folder with a run for each training that was ever begun."""
        return self.plan.results / self.task / "runs" / self.system

    def needs(self) -> list[AnyJob]:
        return [self.data]

    def read(self) -> ModelConfig:
        return cast(ModelConfig, super().read())

    @memoized
    def is_done(self) -> bool:
        return self.is_current() and model_folder.is_sound(self.folder, LARGEST_VERIFIED)


class Train(ModelJob):
    """Training works in `runs/<system>/<key>/`, which is no rule's output. `models/<system>/` is a copy of its end."""

    STAGE = "train:train"

    @property
    def runs_a_network(self) -> bool:
        return self.recipe.trains

    @property
    def start(self) -> ModelJob | None:
        """The system that `init` names, unless it names a folder."""
        init = self.recipe.init
        return model_job(self.plan, self.task, init) if init and init in self.plan.recipes(self.task) else None

    @property
    def teacher(self) -> ModelJob | None:
        return model_job(self.plan, self.task, self.recipe.teacher) if self.recipe.teacher else None

    @property
    def alignment(self) -> Align | None:
        return Align(self.plan, self.task, self.system) if self.recipe.align else None

    @property
    def teaching(self) -> "Decode | None":
        """The decode whose outputs are the targets."""
        return Distil(self.plan, self.task, self.system).decoded if self.recipe.targets else None

    @property
    def cost_of(self) -> "Train | None":
        other = self.recipe.train.cost_of
        return Train(self.plan, self.task, other) if other else None

    def needs(self) -> list[AnyJob]:
        if self.final_config():
            return []
        jobs: list[AnyJob | None] = [self.data, self.tokens, self.cost_of and self.cost_of.tokens, self.training_set]
        jobs += [self.start, self.teacher, self.alignment]
        return [job for job in dict.fromkeys(jobs) if job]

    def _inputs(self, splits: dict[str, str]) -> dict[str, str]:
        validation, teaching = self._validation(), self.teaching
        earlier = [job for job in (self.start, self.teacher) if job]
        inputs = self.network.inputs | splits
        if teaching:
            earlier += teaching.models()
            inputs |= in_force.solver_inputs(self.plan, teaching.row)
        if not ((validation and validation.count) or (teaching and teaching.tuning) or self._tunes_its_search()):
            del inputs[SPLIT_NAMES["valid"]]
        return inputs | {f"the model of {job.system}": job.content for job in earlier}

    def _planned(self, inputs: dict[str, str]) -> TrainSpec:
        """The spec that today's config gives."""
        recipe, network, rehearsal = self.recipe, self.network, self.plan.config.rehearsal
        start_settings = self.start.network.model if self.start and not self.start.recipe.folder else {}
        return TrainSpec(
            **dict(network) | {"inputs": inputs},
            trains=recipe.trains,
            normalizer=self.plan.task(self.task).normalizer,
            validation=self._validation(),
            search_metric=self._metric() if self._tunes_its_search() else None,
            cost_of=self.cost_of and in_force.cost_spec(self.plan, self.task, self.cost_of.system),
            init=recipe.init if self.start or not recipe.init else LOCAL,
            inherited=sorted(key for key, value in network.model.items() if (key, value) in start_settings.items()),
            teacher=recipe.teacher,
            align=recipe.align,
            targets=recipe.targets,
            reflow=recipe.reflow,
            teaching=self._teaching(self.teaching) if self.teaching else {},
            is_heads=recipe.is_heads,
            cpu_batch_size=rehearsal.cpu_batch_size if rehearsal else None,
        )

    def _validation(self) -> ValidationSpec | None:
        if self.recipe.train.keep != "best":
            return None
        runtime = self.plan.config.runtime
        return ValidationSpec(
            count=runtime.validations,
            rows=runtime.validation_rows if runtime.validations else 0,
            metric=self._metric(),
            metric_set=self.data.data.metrics,
        )

    def _tunes_its_search(self) -> bool:
        """Planning does not import a user's method, which may be a subclass of one that searches."""
        method = BUILT_IN.get(self.recipe.method)
        if not method:
            return self.recipe.trains and self.network.model.get("ngram_order") != 0
        return issubclass(method.Decoding, PrefixSearchDecoding) and bool(self.network.model["ngram_order"])

    def _metric(self) -> str:
        name = self.plan.metric_name(self.task)
        code = _own_metrics(self.plan, self.task).get(name)
        return f"{name} with the code {code}" if code else name

    def _teaching(self, decode: "Decode") -> Json:
        """The values are named as in the teacher's recipe. A sweep stands for its choice, which is not made yet."""
        decodes = {}
        if sweep := decode.tuning:
            grid = self.plan.sweep_of(self.task, decode.system, sweep.name)[1]
            decodes[sweep.name] = in_force.decode_settings(self.plan, sweep.trials()[0].row) | {"tune": grid}
        settings = in_force.decode_settings(self.plan, decode.row, in_force.first_point(self.plan, decode.row))
        decodes[decode.row.name] = decodes.get(decode.row.name, {}) | settings
        is_chosen = decode.tuning or Distil(self.plan, self.task, self.system).chooses
        return {"decodes": decodes, "metric": self._metric() if is_chosen else None}

    def _written_keys(self) -> set[str]:
        """The keys of the spec's values that the user wrote."""
        keys = set(self.recipe.written)
        runtime = self.plan.halves.under("runtime").user
        keys |= {"validation.count"} if "validations" in runtime else set()
        keys |= {"validation.rows"} if "validation_rows" in runtime else set()
        if self.cost_of:
            keys |= {f"cost_of.{key}" for key in self.cost_of.recipe.written}
        if self.teaching:
            keys |= {f"teaching.{key}" for key in self.plan.recipe(self.task, self.teaching.system).written}
        return keys

    @memoized
    def stored_runs(self) -> list[Run]:
        """The runs on disk. The model under `models/` stands for its run if that was deleted."""
        runs = {}
        if (published := self.stored()) and published.run:
            runs[published.run["key"]] = Run(**published.run)
        for path in self.runs.glob(f"*/{RUN}"):
            with suppress(UserError):
                runs[path.parent.name] = Run.read(path).replace(key=path.parent.name)
        return list(runs.values())

    def first_run(self, splits: dict[str, str]) -> Run:
        """A run of today's spec on these training and validation pairs."""
        spec = self._planned(self._inputs(splits))
        return Run(hash=spec.hash, key=spec.hash, spec=spec.model_dump(mode="json"), config=self.plan.users_hash)

    @memoized
    def new_run(self) -> Run:
        """A run of today's spec that comes after all stored ones."""
        run = self.first_run(self.data.inputs("train", "valid"))
        number = max((stored.number + 1 for stored in self.stored_runs()), default=0)
        is_repeated = any(stored.key == run.key for stored in self.stored_runs())
        return run.replace(number=number, key=f"{run.key}-{number}" if is_repeated else run.key)

    @property
    @memoized
    def run(self) -> Run:
        """The run that gives the model: the latest with today's spec, or else the latest that is kept, or a new one."""
        planned = self.new_run()
        latest_first = sorted(self.stored_runs(), key=lambda run: run.number, reverse=True)
        exact = next((run for run in latest_first if run.hash == planned.hash), None)
        return exact or next(filter(self._is_kept, latest_first), planned)

    def _is_kept(self, run: Run) -> bool:
        """Whether a run has work to lose, and differs from today's spec by no doing of the user's.

        So no upgrade trains a model again unasked. The test plans the user's earlier config with today's built-ins.
        """
        planned = self.new_run()
        if run.changed_inputs(planned):
            return False
        if run.config != planned.config:
            try:
                earlier = Train(self.plan.with_saved_config(self.task, run.config), self.task, self.system)
                changed = changed_values(earlier._planned({}).model_dump(mode="json"), planned.spec).keys()
                newly_written = self._written_keys() - earlier._written_keys()
            except (UserError, FileNotFoundError):
                return False
            if changed - METRIC_KEYS or newly_written & run.changed_values(planned).keys():
                return False
        return bool(self._final_config(run)) or run.can_resume(self.runs / run.key, planned)

    def write_run(self, run: Run) -> None:
        """Begin a run's folder. A run of today's config saves that config too."""
        if run.config == self.plan.users_hash:
            self.plan.save_users_config(self.task, self.plan)
        run.write(self.runs / run.key / RUN)

    @property
    def run_folder(self) -> Path:
        return self.runs / self.run.key

    @memoized
    def final_config(self) -> ModelConfig | None:
        """The config of the run's final weights, if there is a sound copy of them."""
        return self._final_config(self.run)

    def _final_config(self, run: Run) -> ModelConfig | None:
        for folder in (self.folder, self.runs / run.key / FINAL):
            with suppress(UserError):
                if model_folder.read_config(folder).key == run.key:
                    return model_folder.verify(folder, LARGEST_VERIFIED)
        return None

    @property
    def spec(self) -> TrainSpec:
        return TrainSpec(**self.run.spec)

    @property
    def hash(self) -> str:
        return str(self.run.hash)

    def is_current(self) -> bool:
        record = self.stored()
        return record is not None and record.hash == self.hash and record.key == self.run.key

    @property
    def content(self) -> str:
        config = self.final_config()
        return fingerprint(config.key, config.checksums) if config else f"pending {self.run.key}"

    def progress(self) -> tuple[int, ...]:
        # The final weights replace the checkpoints, and the time can run out just after that.
        written = [*self.runs.glob(f"*/{CHECKPOINT}"), *self.runs.glob(f"*/{FINAL}/{CONFIG}")]
        return (max(path.stat().st_mtime_ns for path in written),) if written else ()


class CopyFolder(ModelJob):
    STAGE = "publish:copy_folder"

    @property
    def written_settings(self) -> Json:
        """The user's keys of `model`. Those count which a subclass adds to the method that trained the folder."""
        written = {key.split(".")[1] for key in self.recipe.written if key.startswith("model.")}
        return {key: value for key, value in self.recipe.model.items() if key in written}

    @property
    def spec(self) -> Spec:
        inputs = {
            "the folder": in_force.model_folder_hash(self.plan, str(self.recipe.folder)),
            "the method": self.recipe.method,
        }
        if self.recipe.method not in BUILT_IN:
            inputs["the method's code"] = users_code_of(self.recipe.method)
            inputs["the method's settings"] = fingerprint(self.written_settings)
        return Spec(inputs=inputs)

    @property
    def content(self) -> str:
        return self.hash


class PickBest(ModelJob):
    """A training grid's best model, by the main metric on the validation split."""

    STAGE = "publish:pick_best"

    def needs(self) -> list[AnyJob]:
        rows = self.plan.grid_decodes(self.task, self.system)
        models = [model_job(self.plan, self.task, row.system) for row in rows]
        return [self.data, *models, *(Score.of_row(self.plan, row) for row in rows)]

    @property
    def spec(self) -> Spec:
        rows = self.plan.grid_decodes(self.task, self.system)
        inputs = {f"the decode {row}": Decode.of_row(self.plan, row).hash for row in rows}
        return Spec(inputs=inputs | main_metric(self.plan, self.task))

    @property
    def content(self) -> str:
        if not self.is_current():
            return f"pending {self.hash}"
        config = self.read()
        return fingerprint(config.key, config.checksums)


class Choose(PickBest):
    """The best of the main table's models, each with its default decode, on the validation split."""

    STAGE = "publish:choose"

    @property
    def runs_a_network(self) -> bool:
        return True

    @memoized
    def contenders(self) -> list[ModelJob]:
        systems = dict.fromkeys(row.system for row in table_rows(self.plan, self.task, MAIN))
        jobs = (model_job(self.plan, self.task, system) for system in systems)
        return [job for job in jobs if job.recipe.trains and not job.recipe.chooses]

    def needs(self) -> list[AnyJob]:
        return [self.data, *self.contenders()]

    @property
    def spec(self) -> Spec:
        inputs = {f"the model of {job.system}": job.content for job in self.contenders()}
        return Spec(inputs=inputs | self.data.inputs("valid") | main_metric(self.plan, self.task))


def best_of(plan: Plan, task: str) -> Choose | None:
    """The job that fills `models/best`, on a user's own task that has any model."""
    job = model_job(plan, task, BEST_SYSTEM)
    return job if isinstance(job, Choose) and not plan.task(task).benchmark and job.contenders() else None


class TakeOutputs(ModelJob):
    """The file of a system that was run elsewhere, and so has no weights."""

    STAGE = "publish:take_outputs"
    OUTPUTS = ModelJob.OUTPUTS[:1]
    RECORD = OutputsRecord

    @property
    def file(self) -> Path:
        return Path(str(self.recipe.outputs)).expanduser()

    @property
    def spec(self) -> Spec:
        checksum = self.plan.checksum(self.file) if self.file.is_file() else "missing"
        return Spec(inputs={"the file of outputs": checksum} | self.data.inputs("test"))

    def is_done(self) -> bool:
        return self.is_current()


class ApplyWordTable(TakeOutputs):
    """The baseline that replaces words. Its file of outputs is computed from the training pairs."""

    STAGE = "publish:apply_word_table"

    @property
    def file(self) -> Path:
        return self.folder / "outputs.jsonl"

    @property
    def spec(self) -> Spec:
        return Spec(inputs={"the code": folder_hash(PACKAGE / "data")} | self.data.inputs("train", "test"))


# Decodes and scores


def main_metric(plan: Plan, task: str) -> dict[str, str]:
    """What the main metric adds to the inputs of a result that it chooses."""
    name = plan.metric_name(task)
    code = _own_metrics(plan, task).get(name) or behaviour(name)
    return {"the main metric": fingerprint(name, code, plan.task(task).data.metrics)}


def _own_metrics(plan: Plan, task: str) -> dict[str, str]:
    key = "own metrics", task
    if key not in plan.memo:
        addresses = plan.own_metrics(task)
        plan.memo[key] = {
            name: user_code.hash_of(address) for name, address in addresses.items() if metric_file(address)
        }
    return dict(plan.memo[key])


class Decode(DecodeJob[DecodeRecord]):
    """A long decode is cut into shards, each a job, which this job then only joins."""

    STAGE = "decode:decode"
    OUTPUTS = (f"{DECODE_FOLDER}/decode.json", f"{DECODE_FOLDER}/candidates.jsonl")
    RECORD = DecodeRecord

    @property
    def runs_a_network(self) -> bool:
        return self.plan.recipe(self.task, self.system).trains and not self.shards()

    @memoized
    def models(self) -> list[ModelJob]:
        """The models that the decode loads, its own first."""
        return [model_job(self.plan, self.task, system) for system in self.plan.systems_of(self.row)]

    @property
    @memoized
    def tuning(self) -> "Tune | None":
        """The sweep whose choice the decode reads."""
        if not self.plan.is_tuned(self.row):
            return None
        return Tune(self.plan, self.task, self.system, self.plan.sweep_of(self.task, self.system, self.row.name)[0])

    @property
    def rows(self) -> int | None:
        """How many of the split's rows are decoded, if not all."""
        return self.plan.decode_values(self.row).get("rows")

    def generating_needs(self) -> list[AnyJob]:
        """The jobs that generating needs, whether this job or another generates."""
        return [*self.models(), Prepare(self.plan, self.task), *([self.tuning] if self.tuning else [])]

    def needs(self) -> list[AnyJob]:
        return [*self.generating_needs(), *self.shards()]

    @memoized
    def shards(self) -> list["Shard"]:
        """The number of shards follows from the config, as the data may not be there yet."""
        count = min(MOST_SHARDS, math.ceil(self.plan.passes(self.row) / self.plan.config.runtime.shard_passes))
        corpus = self.plan.task(self.task).data.corpus
        rows = self.rows or (corpus and self.plan.config.corpora[corpus].rows.get(self.split))
        if isinstance(rows, int):
            count = min(count, math.ceil(max(1, rows) / FEWEST_SHARD_ROWS))
        if count == 1:
            return []
        return [
            Shard(self.plan, self.task, self.system, self.split, self.setting, str(number), str(count))
            for number in range(1, count + 1)
        ]

    @property
    def spec(self) -> DecodeSpec:
        inputs = {f"the model of {job.system}": job.content for job in self.models()}
        inputs |= Prepare(self.plan, self.task).inputs(self.split)
        inputs |= in_force.solver_inputs(self.plan, self.row)
        tuned = None
        if self.tuning and self.tuning.is_current():
            tuned = self.tuning.read().values
        elif self.tuning:
            tuned = in_force.first_point(self.plan, self.row)
            inputs["the sweep"] = f"pending {self.tuning.hash}"
        return DecodeSpec(settings=in_force.decode_settings(self.plan, self.row, tuned), inputs=inputs)

    def made_by(self) -> AnyJob:
        """The sweep, if it is to run: it decodes all its trials with one load of the model."""
        if self.split == "valid" and self.row in self.plan.trials(self.task, self.system, self.row.name):
            sweep = Tune(self.plan, self.task, self.system, self.row.name)
            return self if sweep.is_current() or self.is_current() else sweep
        return self

    def progress(self) -> tuple[int, ...]:
        return _batches_in(self.path)


@dataclass(frozen=True)
class Shard(DecodeJob[ShardRecord]):
    number: str
    shards: str

    STAGE = "decode:decode_shard"
    OUTPUTS = (f"{DECODE_FOLDER}/shards/{{number}}-of-{{shards}}.json",)
    RECORD = ShardRecord

    @property
    def runs_a_network(self) -> bool:
        return True

    @property
    def whole(self) -> Decode:
        return Decode.of_row(self.plan, self.row)

    def needs(self) -> list[AnyJob]:
        return self.whole.generating_needs()

    @property
    def spec(self) -> DecodeSpec:
        return self.whole.spec

    def progress(self) -> tuple[int, ...]:
        return _batches_in(self.path)


def _batches_in(record: Path) -> tuple[int, ...]:
    journal = record.with_suffix(".journal")
    return (journal.read_bytes().count(b"\n"),) if journal.exists() else ()


@dataclass(frozen=True)
class Tune(Job[TunedRecord]):
    """A sweep decodes the validation split at each point of a decode's `tune`, and keeps the best."""

    task: str
    system: str
    name: str

    STAGE = "tune:tune"
    OUTPUTS = ("{task}/decodes/{system}/tuned/{name}.json",)
    RECORD = TunedRecord

    @property
    def runs_a_network(self) -> bool:
        return self.plan.recipe(self.task, self.system).trains

    @memoized
    def trials(self) -> list[Decode]:
        return [Decode.of_row(self.plan, row) for row in self.plan.trials(self.task, self.system, self.name)]

    def needs(self) -> list[AnyJob]:
        return list(dict.fromkeys(need for trial in self.trials() for need in trial.generating_needs()))

    @property
    def spec(self) -> Spec:
        inputs = {f"the decode {trial.row}": trial.hash for trial in self.trials()}
        return Spec(inputs=inputs | main_metric(self.plan, self.task))

    def progress(self) -> tuple[int, ...]:
        self.plan.memo.clear()  # Other processes have written results since this one planned.
        done = sum(trial.is_current() for trial in self.trials())
        batches = tuple(count for trial in self.trials() for count in trial.progress())
        return (done, *batches) if done or batches else ()


class Scoring(DecodeJob[ScoresRecord]):
    RECORD = ScoresRecord

    @property
    def decoded(self) -> Decode:
        return Decode.of_row(self.plan, self.row)

    def needs(self) -> list[AnyJob]:
        return [self.decoded, Prepare(self.plan, self.task)]

    def _inputs(self) -> dict[str, str]:
        data = Prepare(self.plan, self.task)
        return {"the candidates": self.decoded.content} | data.inputs("test") | main_metric(self.plan, self.task)


class Score(Scoring):
    """The string metrics. Scoring is cheap, so any edit to the metrics' code does it again."""

    STAGE = "score:score"
    OUTPUTS = (f"{DECODE_FOLDER}/scores.json", f"{DECODE_FOLDER}/selected.jsonl")

    @property
    def spec(self) -> ScoreSpec:
        code = fingerprint(folder_hash(PACKAGE / "metrics"), _own_metrics(self.plan, self.task))
        return ScoreSpec(
            metric=self.plan.metric_name(self.task),
            language=self.plan.task(self.task).tokenized_bleu,
            inputs=self._inputs() | {"the metrics' code": code},
        )


class BertScore(Scoring):
    """BERTScore has a job of its own, because it needs a network and nothing is tuned on it."""

    STAGE = "score:bertscore"
    OUTPUTS = (f"{DECODE_FOLDER}/bertscore.json",)

    @property
    def runs_a_network(self) -> bool:
        return True

    def needs(self) -> list[AnyJob]:
        return [*super().needs(), FetchModel(self.plan, self.plan.bertscore_model(self.task))]

    @property
    def spec(self) -> ScoreSpec:
        model = self.plan.task(self.task).bertscore
        return ScoreSpec(metric=self.plan.metric_name(self.task), bertscore=model, inputs=self._inputs())


# Measurements of the models themselves


def shown_rows(plan: Plan, task: str, name: str) -> list[DecodeId]:
    """A table's or a figure's rows, less those of the baselines that are spared and not trained."""
    optional = optional_baselines(plan, task) if spares_baselines(plan, task) else set()
    if not best_of(plan, task) and plan.recipe(task, BEST_SYSTEM).chooses:
        optional.add(BEST_SYSTEM)
    rows = rows_of(plan, task, name)
    return [row for row in rows if row.system not in optional or model_job(plan, task, row.system).is_current()]


@dataclass(frozen=True)
class Probe(Job[ProbeRecord]):
    """What a figure or a table measures on the models themselves, for all of its rows in one job."""

    task: str
    name: str

    STAGE = "probe:probe"
    OUTPUTS = ("{task}/probes/{name}.json",)
    RECORD = ProbeRecord

    @property
    def runs_a_network(self) -> bool:
        return True

    @property
    @memoized
    def rows(self) -> list[DecodeId]:
        rows = shown_rows(self.plan, self.task, self.name)
        if self.name == PATHS:  # The figure shows the first seed, but a claim is judged on all.
            return [seed for row in rows for seed in self.plan.for_each_seed(row)]
        return [row for row in rows if self.name != MAIN or self.plan.recipe(self.task, row.system).trains]

    def needs(self) -> list[AnyJob]:
        """The models, the tuned values of the decodes, and the outputs with which exports are compared."""
        jobs: list[AnyJob] = [Prepare(self.plan, self.task)]
        for row in self.rows:
            decode = Decode.of_row(self.plan, row)
            jobs += decode.generating_needs() if row.setting else [model_job(self.plan, self.task, row.system)]
            jobs += [decode] if self.name == RUNTIMES else []
        return list(dict.fromkeys(jobs))

    def hash_of(self, row: DecodeId) -> str:
        """A hash of what one row measures."""
        if row.setting:
            return Decode.of_row(self.plan, row).hash
        return fingerprint(
            model_job(self.plan, self.task, row.system).content, Prepare(self.plan, self.task).inputs("valid")
        )

    @property
    def spec(self) -> Spec:
        return Spec(inputs={str(row): self.hash_of(row) for row in self.rows})

    @property
    def content(self) -> str:
        return fingerprint(self.read().rows) if self.is_current() else f"pending {self.hash}"

    def current_rows(self) -> dict[str, Json]:
        """By row, those measurements that are still current, even if others are missing."""
        record = self.stored()
        if not record or self.name not in self.plan.config.tables | self.plan.config.figures:
            return {}
        current = [row for row in self.rows if record.rows.get(str(row), {}).get("hash") == self.hash_of(row)]
        return {str(row): dict(record.rows[str(row)]) for row in current}


class Card(SystemJob):
    """What a system's tokenizer and limits make of the data. It has no rule: training or the report writes it."""

    OUTPUTS = ("{task}/stamps/card-{system}.json",)
    RECORD = CardRecord

    def needs(self) -> list[AnyJob]:
        return [self.data, self.tokens]

    @property
    def spec(self) -> NetworkProbeSpec:
        return NetworkProbeSpec(network=self.network, inputs=self.data.inputs(*SPLITS))


def cards_of(plan: Plan, task: str) -> list[Card]:
    """A card for each system of the main table that is trained here, but for the large pretrained ones."""
    cards = dict.fromkeys(Card(plan, task, row.system) for row in table_rows(plan, task, MAIN))
    return [card for card in cards if card.recipe.is_trained_here and not card.recipe.pretrained]


class Pilot(SystemJob):
    """A few updates and a short decode of one full-size model, with the resources of its real training."""

    STAGE = "pilot:pilot"
    OUTPUTS = ("pilot/{task}/{system}.json",)
    RECORD = PilotRecord

    @property
    def runs_a_network(self) -> bool:
        return True

    def needs(self) -> list[AnyJob]:
        return [self.data, self.tokens]

    @property
    def spec(self) -> NetworkProbeSpec:
        return NetworkProbeSpec(
            network=self.network, decodes=list(self.recipe.decodes), inputs=self.data.inputs("train")
        )


@dataclass(frozen=True)
class Costs(Job[Record]):
    """What a target will cost. Its rule has no output, so it runs whenever it is asked for."""

    target: str

    STAGE = "costs:costs"
    OUTPUTS = ("pilot/costs.csv",)

    def needs(self) -> list[AnyJob]:
        """The pilots of the trained systems, and of those whose cost they are given."""
        pairs = trained_systems(self.plan, self.target)
        pilots = [
            Pilot(self.plan, task, name)
            for task, system in pairs
            for name in self.plan.systems_to_tokenize(task, system)
        ]
        return list(dict.fromkeys(pilots))


# Tables, figures and the report


def seeds_of(plan: Plan, row: DecodeId, table: str) -> list[DecodeId]:
    return [row] if table in OF_ONE_SEED else plan.for_each_seed(row)


def scorings(plan: Plan, row: DecodeId, table: str = "") -> list[Scoring]:
    """One seed's scores, then its BERTScore if the task and the table have one."""
    if plan.task(row.task).bertscore and table not in OF_ONE_SEED:
        return [Score.of_row(plan, row), BertScore.of_row(plan, row)]
    return [Score.of_row(plan, row)]


def _reporting_code() -> dict[str, str]:
    return {"the code": folder_hash(PACKAGE / "reporting"), "the templates": folder_hash(HOME / "workflow")}


def _reporting_inputs(jobs: list[AnyJob]) -> dict[str, str]:
    contents = [(job.wildcards, job.hash if isinstance(job, Prepare) else job.content) for job in jobs]
    return {"the results": fingerprint(contents)} | _reporting_code()


@dataclass(frozen=True)
class Artifact(Job[Record]):
    """A table or a figure. Its record lies in `stamps/`."""

    task: str
    name: str

    KIND: ClassVar[str]

    @property
    def path(self) -> Path:
        return self.plan.results / self.task / "stamps" / f"{self.KIND}-{self.name}.json"

    @memoized
    def needs(self) -> list[AnyJob]:
        """All that a table's rows are read from."""
        jobs: list[AnyJob] = [Prepare(self.plan, self.task)]
        for row in shown_rows(self.plan, self.task, self.name):
            for seed in seeds_of(self.plan, row, self.name):
                jobs += [model_job(self.plan, self.task, seed.system), Decode.of_row(self.plan, seed)]
                jobs += scorings(self.plan, seed, self.name)
        probe = Probe(self.plan, self.task, self.name)
        if self.name in (MAIN, *PROBED) and probe.rows:
            jobs.append(probe)
        return list(dict.fromkeys(jobs))

    @property
    def spec(self) -> ArtifactSpec:
        return ArtifactSpec(latex=self.plan.config.latex.model_dump(), inputs=_reporting_inputs(self.needs()))


class Tabulate(Artifact):
    STAGE = "tabulate:tabulate"
    OUTPUTS = tuple(f"{{task}}/{{name}}.{suffix}" for suffix in ("csv", "md", "tex"))
    KIND = "table"


class Plot(Artifact):
    STAGE = "tabulate:plot"
    OUTPUTS = tuple(f"{{task}}/figures/{{name}}.{suffix}" for suffix in ("png", "pdf"))
    KIND = "figure"

    def needs(self) -> list[AnyJob]:
        if draws_its_table(self.plan, self.name):
            return super().needs()
        probe = Probe(self.plan, self.task, self.name)
        return [probe] if self.name in PROBED else probe.needs()


def tables_and_figures(plan: Plan, targets: list[str]) -> list[Artifact]:
    """The tables and figures of the named targets that have any rows."""
    jobs: list[Artifact] = []
    for task, name in target_tables(plan, targets):
        if not shown_rows(plan, task, name):
            continue
        if name in plan.config.tables:
            jobs.append(Tabulate(plan, task, name))
        if draws_its_table(plan, name) or name in plan.config.figures:
            jobs.append(Plot(plan, task, name))
    return list(dict.fromkeys(jobs))


def _requested_targets(plan: Plan) -> list[str]:
    return sorted(set(plan.targets) & set(named_targets(plan)))


@dataclass(frozen=True)
class Reproduce(Job[Record]):
    """The paper's figures beside ours. Like the report, it shows what is on disk and asks for no decode of its own."""

    task: str

    STAGE = "tabulate:reproduce"
    OUTPUTS = ("{task}/reproduction.csv",)

    @property
    def path(self) -> Path:
        return self.plan.results / self.task / "stamps" / "table-reproduction.json"

    def needs(self) -> list[AnyJob]:
        """The task's tables that the command line asks for, through a named target or as files."""
        plan = self.plan
        if not published_tables(self.task):
            raise UserError(f"the paper has no figures for {self.task}, so there is no {self.outputs[0]}")
        in_targets = target_tables(plan, _requested_targets(plan))
        files = {Path(target).resolve() for target in plan.targets}
        jobs: list[AnyJob] = []
        for table in (Tabulate(plan, self.task, name) for name in plan.config.tables):
            is_requested = (self.task, table.name) in in_targets or files & set(map(Path.resolve, table.outputs))
            if is_requested and shown_rows(plan, self.task, table.name):
                jobs.append(table)
        return jobs

    @property
    def spec(self) -> Spec:
        tables = [Tabulate(self.plan, self.task, name) for name in published_tables(self.task)]
        on_disk = [job for table in tables for job in table.needs() if job.path.exists()]
        config = self.plan.config.model_dump(include={"rehearsal": True, "only": True, "tasks": {self.task}})
        return Spec(inputs=_reporting_inputs(on_disk) | {"the task": fingerprint(config)})

    def is_done(self) -> bool:
        return super().is_done() and all(need.is_done() for need in self.needs())


class Report(Job[Record]):
    STAGE = "report:report"
    OUTPUTS = ("report.html", "claims.csv")

    @property
    def path(self) -> Path:
        return self.plan.results / "configs" / "report.json"

    def tasks(self) -> list[str]:
        """The tasks that the targets on the command line show."""
        plan = self.plan
        if plan.targets == ["card"] and plan.config.only.tasks:
            return list(dict.fromkeys(plan.config.only.tasks))
        return list(dict.fromkeys(task for task, _ in target_tables(plan, _requested_targets(plan))))

    def needs(self) -> list[AnyJob]:
        """What the targets on the command line show, so that one report serves them all."""
        plan = self.plan
        if plan.targets != ["card"]:
            artifacts = tables_and_figures(plan, _requested_targets(plan))
            tasks = dict.fromkeys(artifact.task for artifact in artifacts)
            best = filter(None, (best_of(plan, task) for task in tasks))
            return [*artifacts, *best, *(Reproduce(plan, task) for task in tasks if published_tables(task))]
        jobs: list[AnyJob] = []
        for task in self.tasks():
            jobs += [Prepare(plan, task), *(card.tokens for card in cards_of(plan, task))]
        return list(dict.fromkeys(jobs))

    @property
    def spec(self) -> Spec:
        """The report shows all data, tokens, tables and figures that are on disk, whichever target made them."""
        patterns = (
            "*/data/data.json",
            "*/tokens/*/tokens.json",
            "*/stamps/table-*.json",
            "*/stamps/figure-*.json",
            f"*/models/{BEST_SYSTEM}/{CONFIG}",
        )
        records = sorted(path for pattern in patterns for path in self.plan.results.glob(pattern))
        return Spec(inputs={"the results": fingerprint(list(map(self.plan.checksum, records)))} | _reporting_code())

    def is_done(self) -> bool:
        return super().is_done() and all(need.is_done() for need in self.needs())
