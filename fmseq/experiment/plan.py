"""What a config describes: its tasks, each system's recipe on each, and the decodes."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import yaml

from fmseq.core.errors import UserError
from fmseq.core.files import Json, checksum, fingerprint, write_text
from fmseq.core.settings import MetricName, look_up, merge, validate
from fmseq.experiment.candidates import (
    SHARE_FOR_UPDATES,
    SURVEY_FILE,
    Shortlist,
    Survey,
    fitted_values,
    is_surveyed,
    shortlist,
)
from fmseq.experiment.config import Config, NamedDecode, Recipe, Task
from fmseq.experiment.decodes import DecodeId, plain
from fmseq.experiment.inputs import Inputs
from fmseq.experiment.lineage import parents
from fmseq.experiment.loading import SNAPSHOT, Halves, built_in, read_own_yaml, with_presets, without_replaced_entries
from fmseq.experiment.names import check_names
from fmseq.experiment.own_tasks import BEST_SYSTEM, WORD_TABLE_SYSTEM
from fmseq.experiment.recipes import resolve, seeded_names
from fmseq.sampling.settings import HEADS, HEADS_SUFFIX, SOURCE

# In pairs x layers x width²: about 50 ms on an H100. With less, a GPU waits for the host to launch its kernels.
WORK_OF_A_GPU = 3e9
DEFAULT_METRIC: MetricName = "chrf"


class Plan:
    def __init__(self, user: Mapping[str, Any], defaults: Json | None = None, in_a_job: bool = False) -> None:
        """In a job the prepared data stands for the raw files, which a compute node may not reach."""
        self.written = Halves(built_in() if defaults is None else defaults, dict(user))
        self.in_a_job = in_a_job
        self.halves = with_presets(without_replaced_entries(self.written))
        self.config = validate(Config, merge(*self.halves), "config")
        check_names(self.config, self.halves)
        for name in self.config.tasks:
            known = dict.fromkeys([*get_args(MetricName), *self.own_metrics(name)])
            look_up(known, self.metric_name(name), "metric", f"config: tasks.{name}.metric")
        self.results = Path(self.config.results).expanduser()
        self.inputs = Inputs(Path(self.config.downloads).expanduser())
        self.targets: list[str] = []
        """What Snakemake was asked for."""
        self.memo: dict[object, Any] = {}
        """What the jobs have worked out from the results. Writing a result clears it."""
        self._checksums: dict[object, str] = {}
        self._earlier: dict[str, Plan] = {}
        self._resolved: dict[str, dict[str, Recipe]] = {}
        self._surveys: dict[str, Survey | None] = {}

    @classmethod
    def from_snapshot(cls, path: Path, changes: Json, in_a_job: bool) -> "Plan":
        halves = Halves(**read_own_yaml(path))
        return cls(merge(halves.user, changes), halves.built_in, in_a_job)

    def save_snapshot(self) -> dict[str, str]:
        """Write the config, and return the environment in which a job reads it. Edits then disturb no run."""
        text = yaml.safe_dump(self.written._asdict(), sort_keys=False)
        path = self.results / "configs" / f"{fingerprint(text)}.yaml"
        write_text(path, text)
        return {SNAPSHOT: str(path)}

    @cached_property
    def _users_text(self) -> str:
        return yaml.safe_dump(self.written.user, sort_keys=False)

    @property
    def users_hash(self) -> str:
        return fingerprint(self._users_text)

    def save_users_config(self, task: str, of_plan: "Plan") -> None:
        write_text(self.results / task / "stamps" / f"config-{of_plan.users_hash}.yaml", of_plan._users_text)

    def with_saved_config(self, task: str, users_hash: str) -> "Plan":
        """The plan of a config that the user had earlier, with today's built-in values."""
        if users_hash not in self._earlier:
            user = read_own_yaml(self.results / task / "stamps" / f"config-{users_hash}.yaml")
            self._earlier[users_hash] = Plan(user, self.written.built_in, self.in_a_job)
        return self._earlier[users_hash]

    def checksum(self, path: Path) -> str:
        """A file's checksum. The file is read again only if it has been written to."""
        status = path.stat()
        key = path, status.st_ino, status.st_ctime_ns, status.st_size
        if key not in self._checksums:
            self._checksums[key] = checksum(path)
        return self._checksums[key]

    def recipes(self, task: str) -> dict[str, Recipe]:
        """A task's recipes by system. They are merged lazily, because a job needs only one task's."""
        if task not in self._resolved:
            self.task(task)
            self._refuse_folders_that_are_rewritten(
                task, recipes := resolve(self.config, self.halves, task, self.fitted(task))
            )
            self._resolved[task] = recipes
        return self._resolved[task]

    def survey(self, task: str) -> Survey | None:
        """What is known of a user's small task from its data. Until it is surveyed, the fixed recipes stand."""
        if task not in self._surveys:
            self._surveys[task] = None
            with suppress(OSError, UserError):
                if is_surveyed(self.config, task):
                    self._surveys[task] = Survey.read(self.results / SURVEY_FILE.format(task=task))
        return self._surveys[task]

    def set_survey(self, task: str, survey: Survey) -> None:
        self._surveys[task] = survey
        self._resolved.pop(task, None)
        self._earlier.clear()
        self.memo.clear()

    def shortlist(self, task: str) -> Shortlist | None:
        survey = self.survey(task)
        return shortlist(self.config, task, survey) if survey else None

    def candidates(self, task: str) -> list[str]:
        """The systems that the data, and not the config, has added to the task."""
        chosen = self.shortlist(task) if self.task(task).systems is None else None
        return [name for name in chosen.minutes if name in (self.config.only.systems or [name])] if chosen else []

    def announcement(self, task: str) -> str | None:
        """Which candidates the task trains and for how long, and why it leaves the others out."""
        if not (chosen := self.shortlist(task)) or not (candidates := self.candidates(task)):
            return None
        reasons = "".join(f" {system} is left out, because {reason}." for system, reason in chosen.left_out.items())
        budgets = [self.recipe(task, system).train.minutes for system in candidates]
        if None in budgets:
            return f"The candidates are {', '.join(candidates)}, and train for as long as you have set.{reasons}"
        minutes = [budget / SHARE_FOR_UPDATES for budget in filter(None, budgets)]
        shares = ", ".join(f"{system} {share:.1f}" for system, share in zip(candidates, minutes, strict=True))
        return f"The candidates train for up to {sum(minutes):.3g} minutes in all: {shares}.{reasons}"

    def fitted(self, task: str) -> dict[str, Json]:
        survey = self.survey(task)
        values = fitted_values(self.config, task, survey) if survey else {}
        # A system that the user has put in a built-in one's place may have other settings.
        return {
            name: {"train": each.get("train", {})} if self.is_users_system(name) else each
            for name, each in values.items()
        }

    def _refuse_folders_that_are_rewritten(self, task: str, recipes: dict[str, Recipe]) -> None:
        results = self.results.resolve()
        for system, recipe in recipes.items():
            place = f"config for {system} on {task}"
            folder, origin = (name and Path(name).expanduser().resolve() for name in (recipe.folder, recipe.origin))
            if folder and folder.parent.name == "models" and folder.is_relative_to(results):
                raise UserError(f"{place}: folder: the workflow rewrites {folder}; use a copy")
            if origin and origin.parent == results / task / "models":
                raise UserError(f"{place}: init: name the system, not its folder {origin}")

    def task(self, task: str) -> Task:
        return look_up(self.config.tasks, task, "task")

    def metric_name(self, task: str) -> str:
        """The name of the task's main metric."""
        return (self.task(task).metric or DEFAULT_METRIC).rpartition(":")[2]

    def is_users_system(self, system: str) -> bool:
        """Whether the user says what the system is, even if a built-in one has its name."""
        return bool({"method", "extends", "outputs"} & self.halves.under("systems", system).user.keys())

    def own_metrics(self, task: str) -> dict[str, str]:
        """The addresses of the user's metrics, by the name of their column."""
        settings, found = self.task(task), dict[str, str]()
        main = [settings.metric] if settings.metric and ":" in settings.metric else []
        for address in [*self.config.metrics, *settings.metrics, *main]:
            if found.setdefault(name := address.rpartition(":")[2], address) != address:
                raise UserError(f"config: tasks.{task}: the metrics {found[name]} and {address} have one name")
        return found

    def recipe(self, task: str, system: str) -> Recipe:
        return look_up(self.recipes(task), system, "system")

    def systems(self, task: str) -> list[str]:
        """The systems that the task's tables may show: its `systems`, or else all but the unlisted baselines."""
        settings, only = self.task(task), self.config.only.systems
        added = [*settings.baselines, *self.candidates(task)]
        if not settings.benchmark:
            survey = self.survey(task)
            names = [BEST_SYSTEM, WORD_TABLE_SYSTEM] if survey and survey.facts.mostly_copies else [BEST_SYSTEM]
            added += [name for name in names if not self.is_users_system(name)]
        usual = [name for name in self.config.systems if name in added or self._is_usual(task, name)]
        return [name for name in (usual if settings.systems is None else settings.systems) if name in (only or [name])]

    def needed_systems(self, task: str, with_seeds: bool = False) -> list[str]:
        """The systems that the task's tables may show and their dependencies, in topological order."""
        shown = [DecodeId(task, system, "test", "") for system in self.systems(task)]
        shown = [each for row in shown for each in self.for_each_seed(row)] if with_seeds else shown
        return list(dict.fromkeys(name for row in shown for name in self.lineage(task, row.system)))

    def _is_usual(self, task: str, name: str) -> bool:
        """Whether a system joins the task unasked. A file of outputs that names no task joins the user's own."""
        system = self.config.systems[name]
        has_outputs = task in system.outputs if isinstance(system.outputs, dict) else not self.task(task).benchmark
        is_baseline = system.baseline
        if self.is_users_system(name) and not self.task(task).benchmark:
            is_baseline = bool(self.halves.under("systems", name).user.get("baseline"))
        return not is_baseline and (has_outputs or not system.outputs)

    def for_each_seed(self, decode: DecodeId) -> list[DecodeId]:
        """The same decode of each training seed's model."""
        if not self.recipe(decode.task, decode.system).is_trained_here:
            return [decode]
        return [replace(decode, system=name) for name in seeded_names(self.config, decode.task, decode.system)]

    def lineage(self, task: str, system: str) -> list[str]:
        """The systems that this one starts or learns from, and then itself."""
        self.recipe(task, system)
        earlier = [name for parent in parents(self.recipes(task), system) for name in self.lineage(task, parent)]
        return list(dict.fromkeys([*earlier, system]))

    def teacher_decode(self, task: str, system: str) -> DecodeId | None:
        """The decode that `targets` names."""
        if not (targets := self.recipe(task, system).targets):
            return None
        teacher, setting = targets.split("/")
        return DecodeId(task, teacher, "train", setting).expand({})[0]

    def grid_decodes(self, task: str, system: str) -> list[DecodeId]:
        """The validation decodes that rank a training grid: each point's first."""
        recipe = self.recipe(task, system)
        return [DecodeId(task, trial, "valid", next(iter(recipe.decodes))) for trial in recipe.trials]

    def systems_to_tokenize(self, task: str, system: str) -> list[str]:
        """The systems whose tokens a training needs: its own, and the one whose cost it is given."""
        return [name for name in (system, self.recipe(task, system).train.cost_of) if name]

    def named_decode(self, task: str, system: str, name: str) -> NamedDecode:
        return look_up(self.recipe(task, system).decodes, name, "decode", f"config: systems.{system}")

    def sweep_of(self, task: str, system: str, name: str) -> tuple[str, dict[str, Any]]:
        """The decode that is swept on behalf of `name` (itself, unless its `tune` names another), and its grid."""
        tune = self.named_decode(task, system, name).tune
        if isinstance(tune, str):
            name, tune = tune, self.named_decode(task, system, tune).tune
        if isinstance(tune, str):
            raise UserError(
                f"config: systems.{system}.decodes.{name}.tune: must list values, as another decode uses it"
            )
        return name, tune

    def trials(self, task: str, system: str, name: str) -> list[DecodeId]:
        """The validation decodes among which tuning chooses."""
        tuner, grid = self.sweep_of(task, system, name)
        return DecodeId(task, system, "valid", tuner).expand(grid) if grid else []

    def is_tuned(self, decode: DecodeId) -> bool:
        """Whether the decode reads a sweep's choice, as it does unless its name sets all the tuned values."""
        return bool(self.tuned_keys(decode))

    def tuned_keys(self, decode: DecodeId) -> set[str]:
        """The keys that a sweep chooses. Those in the decode's name stand, and so does what the user fixed for it."""
        tuner, grid = self.sweep_of(decode.task, decode.system, decode.name)
        written = self.recipe(decode.task, decode.system).written
        fixed = {key for key in grid if tuner != decode.name and f"decodes.{decode.name}.{key}" in written}
        return set(grid) - set(decode.values) - fixed

    def decode_values(self, decode: DecodeId, tuned: Json | None = None) -> Json:
        """A decode's settings. Later wins: the config, tuning, the decode's name, a rehearsal's limits."""
        fixed = self.named_decode(decode.task, decode.system, decode.name).model_extra or {}
        chosen = {key: value for key, value in (tuned or {}).items() if key in self.tuned_keys(decode)}
        values = plain(fixed) | chosen | decode.values
        if rehearsal := self.config.rehearsal:
            values["rows"] = rehearsal.rows
            if isinstance(values.get("steps"), int):
                values["steps"] = min(values["steps"], rehearsal.steps)
        return values

    def systems_of(self, decode: DecodeId) -> list[str]:
        """The systems that a decode loads: its own, its rescorer, and each drafter that its sweep may choose."""
        values, place = self.decode_values(decode), f"config for {decode} on {decode.task}"
        tuned = self.sweep_of(decode.task, decode.system, decode.name)[1]
        drafts, with_heads = (
            tuned[key] if key in self.tuned_keys(decode) else [values.get(key)] for key in ("draft", "with_heads")
        )
        named = [
            ("rescore", values.get("rescore")),
            *(("draft", each) for each in drafts if each not in (SOURCE, HEADS)),
        ]
        for key, name in named:
            if name:
                look_up(self.recipes(decode.task), name, "system", f"{place}: {key}")
        heads = decode.system + HEADS_SUFFIX
        needs_heads = (HEADS in drafts or any(with_heads)) and heads in self.recipes(decode.task)
        return list(dict.fromkeys([decode.system, *(name for _, name in named if name), *[heads] * needs_heads]))

    def passes(self, decode: DecodeId) -> int:
        """Network passes for a sentence, as far as the config tells."""
        values = self.decode_values(decode)
        counts = [values.get(name) for name in ("candidates", "steps")]
        return math.prod(count for count in counts if isinstance(count, int) and count > 0)

    def gpus(self, task: str, system: str) -> int:
        """How many GPUs a training can keep busy: a power of two, by the matrix products in an update."""
        recipe = self.recipe(task, system)
        sizes = [plain(recipe.model.get(key)) for key in ("layers", "width", "width")]
        work = recipe.train.batch_size * math.prod(size if isinstance(size, int) else 1 for size in sizes)
        return 1 << max(0, int(work // WORK_OF_A_GPU).bit_length() - 1)

    def bertscore_model(self, task: str) -> str:
        if not (model := self.task(task).bertscore):
            raise UserError(f"config: tasks.{task}.bertscore: names no model")
        return model
