"""A results folder of 9b3f961 or 2832bcf gets today's records. No model, checkpoint or decode is changed or moved.

The pairs are read again, with today's readers. A result then gets a record only if it is shown to be of those pairs.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fmseq.core.errors import UserError
from fmseq.core.files import Json, checksum, fingerprint, read_jsonl, read_record, write_record
from fmseq.core.settings import merge
from fmseq.data.pairs import read_pairs
from fmseq.data.store import KEYS
from fmseq.data.tokenizers import Tokenizer
from fmseq.experiment import settings_in_force as in_force
from fmseq.experiment.graph import (
    AnyJob,
    BertScore,
    Card,
    CopyFolder,
    Decode,
    Distil,
    PickBest,
    Prepare,
    TakeOutputs,
    Train,
    Tune,
    model_job,
)
from fmseq.experiment.loading import Halves, read_own_yaml
from fmseq.experiment.plan import Plan
from fmseq.experiment.recipes import STEPS_GROWTH
from fmseq.experiment.task_data import TaskData
from fmseq.inference.model_folder import CONFIG, TOKENIZER, WEIGHTS
from fmseq.methods.registry import method_class
from fmseq.metrics.definitions import behaviour
from fmseq.metrics.own import metric_file
from fmseq.sampling.settings import PrefixSearchDecoding
from fmseq.stages import runner
from fmseq.stages.shared.decoding import distilled_pairs
from fmseq.training.run_folder import FINAL, NETWORK, RUN, Run, has_checkpoint
from fmseq.training.specs import TrainSpec
from fmseq.upgrade.old_keys import OldSettings, keys_of, old_plans, store_checksum
from fmseq.upgrade.old_runs import old_runs

log = logging.getLogger(__name__)

RATES = ("learning_rate", "muon_rate", "pretrained_rate")
CHOSEN_BY_BLEU = (
    "An earlier release chose decode settings by the paper's BLEU, and its choices stand. To choose by the main "
    "metric, delete `decodes/*/tuned/`."
)


class TaskUpgrade:
    def __init__(self, plan: Plan, task: str) -> None:
        self.plan = plan
        self.task = task
        self.folder = plan.results / task
        self.data = Prepare(plan, task)
        self._stores: dict[object, str] = {}

    def run(self) -> None:
        """Raises a `UserError` if the pairs cannot be had."""
        log.info("%s: bringing the results of an earlier release up to date", self.folder)
        self._upgrade_data()
        while self._adopt_what_is_shown_current():
            pass

    @property
    def is_complete(self) -> bool:
        return not any(self._old_results())

    def _old_results(self) -> Iterator[Path]:
        yield from old_runs(self.folder)
        for pattern in (f"models/*/{CONFIG}", "decodes/*/*/*/decode.json"):
            yield from (
                path for path in self.folder.glob(pattern) if '"hash"' not in path.read_text("utf-8", "replace")
            )

    def _upgrade_data(self) -> None:
        old = self.data.stored()
        if self.data.is_done():
            return
        if all(path.is_file() for path in self.plan.inputs.files(self.data.data).values()):
            runner.run(self.data)
        elif old and not old.hash and all(path.exists() for path in self.data.outputs):
            self.data.write(old.replace(checksums=self.data.raw_checksums()), self.data.outputs[1:])
        else:
            raise UserError(f"{self.task}: neither the raw files nor the prepared ones are there")

    def _adopt_what_is_shown_current(self) -> bool:
        """One round over the results. Each may wait for an earlier stage, which this round then gives its record."""
        plan, task = self.plan, self.task
        systems = [
            name
            for name in plan.recipes(task)
            if any((self.folder / part / name).is_dir() for part in ("runs", "models"))
        ]
        steps: list[tuple[Callable[..., bool], AnyJob]] = []
        for system in systems:
            job = model_job(plan, task, system)
            steps.append((self._adopt_runs if isinstance(job, Train) else self._adopt_copy, job))
            steps.append((self._adopt_card, Card(plan, task, system)))
            for path in self.folder.glob(f"decodes/{system}/*/*/decode.json"):
                wildcards = task, system, path.parent.parent.name, path.parent.name
                steps += [
                    (self._adopt_decode, Decode(plan, *wildcards)),
                    (self._adopt_bertscore, BertScore(plan, *wildcards)),
                ]
            for path in self.folder.glob(f"decodes/{system}/tuned/*.json"):
                steps.append((self._adopt_sweep, Tune(plan, task, system, path.stem)))
        is_adopted = False
        for adopt, result in steps:
            record = result.stored()
            # A result of which today's config knows nothing stays as it is.
            with suppress(UserError, OSError):
                if isinstance(result, Train) or (record and not record.hash):
                    is_adopted |= adopt(result)
        return is_adopted

    def _adopt_runs(self, job: Train) -> bool:
        published = job.stored()
        runs = {run.name: run for run in old_runs(self.folder, job.system)}
        if published and published.key and not published.hash:
            runs.setdefault(published.key, job.runs / published.key)
        if not (runs and all(earlier.is_current() for earlier in (job.start, job.teacher, job.teaching) if earlier)):
            return False
        is_adopted = False
        for key, folder in runs.items():
            is_published = bool(published and published.key == key and not published.hash)
            finished = job.folder if is_published else folder / FINAL
            tokenizers = (
                [finished]
                if (finished / CONFIG).exists()
                else [path.parent for path in self.folder.glob(f"tokens/*/{TOKENIZER}")]
            )
            if match := self._match(job, key, tokenizers):
                config, old, settings, tokenizer = match
                run = self._run_of(job, config, old, settings, tokenizer, finished).replace(
                    key=key, number=2 * settings.revision + is_published
                )
                if has_checkpoint(folder):
                    Tokenizer.load(tokenizer).save(folder)
                    write_record(folder / NETWORK, {"model": settings.model | self._pretrained_settings(job)})
                if folder.is_dir():
                    run.write(folder / RUN)
                if published and is_published:
                    published.replace(hash=run.hash, run=run.as_json()).write(job.path)
                self.plan.memo.clear()
                is_adopted = True
        return is_adopted

    @cached_property
    def _old_plans(self) -> list[tuple[Json, Plan]]:
        """Today's config comes first. `fmseq train` saved no config."""
        saved = [read_own_yaml(path) for path in sorted(self.plan.results.glob("configs/*.yaml"))]
        plans = []
        for config in [merge(*self.plan.written), *saved]:
            if self.task in config.get("tasks", {}):
                with suppress(UserError):
                    plans += [(config, plan) for plan in old_plans(config, self.task, self.plan)]
        return plans

    def _match(self, job: Train, key: str, tokenizers: list[Path]) -> tuple[Json, Train, OldSettings, Path] | None:
        for tokenizer in tokenizers:
            store = self._store_checksum(job, tokenizer)
            for config, plan in self._old_plans:
                with suppress(UserError, ValueError):
                    old = Train(plan, self.task, job.system)
                    if settings := dict(keys_of(old, job, store)).get(key):
                        return config, old, settings, tokenizer
        return None

    def _store_checksum(self, job: Train, tokenizer: Path) -> str:
        store = job.training_set
        is_distilled = isinstance(store, Distil)
        key = checksum(tokenizer / TOKENIZER), is_distilled and job.system
        if key not in self._stores:
            pairs = distilled_pairs(store) if isinstance(store, Distil) else read_pairs(self.data.file("train"))
            self._stores[key] = store_checksum(tokenizer, pairs, store.folder / KEYS)
        return self._stores[key]

    def _run_of(
        self, job: Train, config: Json, old: Train, settings: OldSettings, tokenizer: Path, finished: Path
    ) -> Run:
        """The spec that the run really had, and what the user had written by then."""
        user_then = _users_part(config, self.plan.written)
        then = Train(Plan(user_then, self.plan.written.built_in), self.task, job.system)
        planned = TrainSpec(**job.new_run().spec)

        train = old.network.train
        if (finished / CONFIG).exists():
            stored = read_record(finished / CONFIG).get("train") or {}
            changes = {key: stored[key] for key in RATES if key in stored}
            train = train.model_copy(update=changes | ({"keep": stored.get("keep", "last")} if stored else {}))
        elif self._had_a_tenth_of_the_rates(then):
            train = train.model_copy(update={key: 0.1 * getattr(train, key) for key in RATES})
        auto = [key for key in planned.auto if key not in ("train.steps", "model.frames", "model.split")]
        if settings.scaled_steps and not (train.cost_of or train.minutes):
            auto.append("train.steps")
        model = old.network.model
        if "ngram_order" in model:  # Those releases fitted no language model.
            model = model | {"ngram_order": 0}
        if "max_length" in model and "model.max_length" not in auto:
            model = model | {"max_length": settings.model.get("max_length", model["max_length"])}
        tokens = old.network.tokenizer
        state = Tokenizer.load(tokenizer).state
        if tokens and state["kind"] == "auto" and "<0x00>" not in state["model"]:
            tokens = tokens.model_copy(update={"byte_fallback": False})
        changes = {
            "model": model,
            "train": train,
            "auto": auto,
            "steps_growth": STEPS_GROWTH["small"] if "train.steps" in auto else None,
            "tokenizer": tokens,
            "pretrained": old.network.pretrained,
            "validation": planned.validation if train.keep == "best" else None,
            "search_metric": None,
            "cost_of": old.cost_of and in_force.cost_spec(old.plan, self.task, old.cost_of.system),
        }
        spec = planned.model_copy(update=changes)
        self.plan.save_users_config(self.task, then.plan)
        return Run(hash=spec.hash, key=spec.hash, spec=spec.model_dump(mode="json"), config=then.plan.users_hash)

    def _had_a_tenth_of_the_rates(self, job: Train) -> bool:
        written = job.recipe.written
        return (
            not job.plan.task(self.task).benchmark
            and "init" in written
            and not written & {f"train.{key}" for key in RATES}
        )

    @staticmethod
    def _pretrained_settings(job: Train) -> Json:
        folder = job.tokens.pretrained
        return dict(method_class(job.recipe.method).settings_of(folder)) if folder else {}

    def _adopt_copy(self, job: CopyFolder | PickBest | TakeOutputs) -> bool:
        record = job.stored()
        assert record
        if isinstance(job, TakeOutputs):
            is_same = record.key == checksum(job.file)[:12]
        elif isinstance(job, CopyFolder):
            is_same = checksum(job.folder / WEIGHTS) == checksum(Path(str(job.recipe.folder)).expanduser() / WEIGHTS)
        else:
            rows = self.plan.grid_decodes(self.task, job.system)
            trials = (record.tuned or {}).get("trials", [])
            is_same = (
                [trial["system"] for trial in trials] == [row.system for row in rows]
                and all(Decode.of_row(self.plan, row).is_current() for row in rows)
                and record.key in [model_job(self.plan, self.task, row.system).read().key for row in rows]
                and self._is_chosen_by_the_main_metric(trials[0])
            )
        return is_same and _adopt(job)

    def _adopt_card(self, job: Card) -> bool:
        model = model_job(self.plan, self.task, job.system)
        return model.is_current() and _stamp(job) == _stamp(model) and _adopt(job)

    def _adopt_decode(self, job: Decode) -> bool:
        record = job.stored()
        if not (record and all(need.is_current() for need in job.generating_needs())):
            return False
        model = job.models()[0]
        if record.key != model.read().key:
            return False
        if not isinstance(model, TakeOutputs):
            kind = method_class(model.recipe.method).Decoding
            start = model.read().decode if model.recipe.folder else {}
            planned = merge(start, kind.implied_by(job.spec.settings), job.spec.settings)
            without_language_model = {"lm_weight": 0} if issubclass(kind, PrefixSearchDecoding) else {}
            if kind(**planned | without_language_model) != kind(**record.settings | without_language_model):
                return False
        # The models that rescored or drafted, and the sweep, are known by a hash of their contents.
        contents = [content for need in job.generating_needs() if (content := getattr(need.stored(), "content", None))]
        if len(job.models()) > 1 and getattr(record, "made_from", None) not in (None, fingerprint(contents)):
            return False
        rows = TaskData(self.plan, self.task).copies(job.split, job.rows)
        lines = [(line["src"], line["references"]) for _, line in read_jsonl(job.outputs[1])]
        return lines == [(row.source, row.references) for row in rows] and _adopt(job)

    def _adopt_sweep(self, job: Tune) -> bool:
        record = job.stored()
        if not record or [trial["values"] for trial in record.trials] != [trial.row.values for trial in job.trials()]:
            return False
        is_current = all(trial.is_current() for trial in job.trials())
        return is_current and self._is_chosen_by_the_main_metric(record.trials[0]) and _adopt(job)

    def _is_chosen_by_the_main_metric(self, trial: Json) -> bool:
        """A choice by the BLEU that was once the default stands, with a remark on the data card."""
        if self.plan.metric_name(self.task) in trial:
            return True
        if self.plan.task(self.task).metric or "bleu" not in trial:
            return False
        record = self.data.read()
        if CHOSEN_BY_BLEU not in record.remarks:
            log.warning("%s: %s", self.task, CHOSEN_BY_BLEU)
            self.data.write(record.replace(remarks=[*record.remarks, CHOSEN_BY_BLEU]), self.data.outputs[1:])
        return True

    def _adopt_bertscore(self, job: BertScore) -> bool:
        model, name = self.plan.task(self.task).bertscore, self.plan.metric_name(self.task)
        parts = ["leading space"] if re.search("deberta-(?!v)", model or "") else []
        if address := self.plan.own_metrics(self.task).get(name):
            parts.append(fingerprint(name, checksum(metric_file(address))))
        elif name != "bleu":
            parts.append(behaviour(name))
        is_same = job.decoded.is_current() and _stamp(job) == fingerprint(model, _stamp(job.decoded), *parts)
        return is_same and _adopt(job)


def _adopt(job: AnyJob) -> bool:
    job.write(job.stored(), job.outputs[1:] if isinstance(job, Decode) else [])
    return True


def _stamp(job: AnyJob) -> object:
    return getattr(job.stored(), "stamp", None)


def _users_part(config: Json, today: Halves) -> Json:
    """What the user had written in an earlier whole config: their keys of today, and their own tasks and systems."""
    own = {
        part: {name: entry for name, entry in config[part].items() if name not in today.built_in[part]}
        for part in ("tasks", "systems")
    }
    user = _as_in(today.user, config)
    return merge(user, {part: entries for part, entries in own.items() if entries})


def _as_in(user: Json, config: Json) -> Json:
    """The user's keys with the values that they had in an earlier whole config."""
    return {
        key: _as_in(value, config[key]) if isinstance(value, dict) and isinstance(config[key], dict) else config[key]
        for key, value in user.items()
        if key in config
    }
