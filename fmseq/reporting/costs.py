"""What a target will cost, by task and system: from a pilot's timings, or else from operation counts."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, quantiles

from tabulate import tabulate

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.core.settings import SPLITS
from fmseq.data.downloads.sources import Lengths
from fmseq.data.reading.rows import Notes
from fmseq.experiment import settings_in_force as in_force
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import Pilot, Prepare
from fmseq.experiment.operations import Operations, Shape, is_counted, operations_of
from fmseq.experiment.plan import Plan
from fmseq.experiment.targets import optional_baselines, target_decodes, trained_systems
from fmseq.experiment.task_data import prepared_lines
from fmseq.training.specs import planned_steps

# What an A100 sustains in bf16, at 40% of its peak, and what a core sustains on small networks in fp32.
GPU_TFLOPS = 125.0
CORE_TFLOPS = 0.03
# A checkpoint holds the weights, their average and Adam's two moments, in fp32.
CHECKPOINT_BYTES = 16
MODEL_BYTES = 4
CANDIDATE_BYTES = 150
# A row of a decode holds its candidates, and about this many other texts: source, reference, output and scores.
OTHER_TEXTS = 4
TOKENS_PER_WORD = 1.3
# Vocabularies whose size no setting gives.
VOCABULARIES = {"wordpiece": 30_522, "pretrained": 50_257, "characters": 100, "words": 10_000}
USUAL_VOCABULARY = 8000

PILOT = "pilot"
OPERATIONS = "operation counts"
ROUGH = "rough counts"


@dataclass(frozen=True)
class Cost:
    task: str
    system: str
    device: str
    """`gpu` or `cpu`. Each rank of a training counts as one device, and so does each core."""
    source: str
    steps: int | None
    """None if the training's time is given."""
    train_hours: float
    decode_hours: float
    disk_gb: float
    flops_per_pair: float

    @property
    def hours(self) -> float:
        return self.train_hours + self.decode_hours


@dataclass(frozen=True)
class Size:
    rows: dict[str, int]
    lengths: Lengths


@dataclass(frozen=True)
class PriceList:
    plan: Plan
    target: str
    gpu_tflops: float = GPU_TFLOPS
    _sizes: dict[str, Size] = field(default_factory=dict)

    @cached_property
    def costs(self) -> list[Cost]:
        trained = trained_systems(self.plan, self.target)
        decodes: dict[tuple[str, str], list[DecodeId]] = {pair: [] for pair in trained}
        for decode in target_decodes(self.plan, self.target):
            if self.plan.recipe(decode.task, decode.system).trains:
                decodes.setdefault((decode.task, decode.system), []).append(decode)
        is_brief = self.target in self.plan.config.without_baselines
        return [
            self._cost(Pilot(self.plan, task, system), rows, (task, system) in trained)
            for (task, system), rows in decodes.items()
            if not (is_brief and system in optional_baselines(self.plan, task))
        ]

    def hours(self, device: str) -> float:
        return sum(cost.hours for cost in self.costs if cost.device == device)

    def as_json(self) -> Json:
        return {
            "target": self.target,
            "gpu_hours": self.hours("gpu"),
            "cpu_hours": self.hours("cpu"),
            "disk_gb": sum(cost.disk_gb for cost in self.costs),
            "gpu_tflops": self.gpu_tflops,
            "core_tflops": CORE_TFLOPS,
            "rows": [vars(cost) for cost in self.costs],
        }

    def __str__(self) -> str:
        if not self.costs:
            return f"`{self.target}` runs no network."
        columns = ["task", "system", "steps", "train_hours", "decode_hours", "device", "disk_gb", "source"]
        table = tabulate(
            [[getattr(cost, column) for column in columns] for cost in self.costs], columns, "plain", ",.2f", ","
        )
        totals = [_duration(self.hours(device), device) for device in ("gpu", "cpu") if self.hours(device)]
        lines = [
            table,
            "",
            f"`{self.target}` needs about {' and '.join(totals)}, and {self.as_json()['disk_gb']:,.1f} GB of disk.",
        ]
        counted = [cost for cost in self.costs if cost.source != PILOT]
        rates = {"gpu": f"{self.gpu_tflops:g} TFLOP/s on a GPU", "cpu": f"{1000 * CORE_TFLOPS:g} GFLOP/s on a core"}
        if devices := dict.fromkeys(cost.device for cost in counted):
            lines.append(
                f"Counts assume {' and '.join(rates[device] for device in devices)}, and may be off by a factor of two."
            )
        if any(cost.source == ROUGH for cost in counted):
            lines.append(
                "A rough count assumes that the method is a plain encoder-decoder, or the texts are typical sentences."
            )
        if len(counted) < len(self.costs):
            lines.append(
                "A pilot's untrained beam search runs to its length limit, so its decode hours are an upper bound."
            )
        lines.append("Not counted: downloads, data, starting jobs, compiling, validation, probes and BERTScore.")
        return "\n".join(lines)

    def _cost(self, job: Pilot, decodes: list[DecodeId], is_trained: bool) -> Cost:
        plan, operations = self.plan, self._operations(job)
        pilot = job.read() if job.is_current() else None
        decode_seconds = 0.0
        texts = 0.0
        for decode in decodes:
            settings = in_force.decode_settings(plan, decode, in_force.first_point(plan, decode))
            rows = min(self._size(job.task).rows[decode.split], settings.get("rows") or math.inf)
            texts += rows * (settings.get("candidates", 1) + OTHER_TEXTS)
            if pilot:
                decode_seconds += rows * plan.passes(decode) * pilot.seconds_per_pass[decode.name]
            else:
                decode_seconds += rows * operations.decode(settings) / self._flops_per_second(job)

        # At the peak: two checkpoints and one being written, each also with the best weights so far; the model and its
        # copy; candidates and selected outputs.
        checkpoint = pilot.checkpoint_bytes if pilot else CHECKPOINT_BYTES * operations.parameters
        model = pilot.model_bytes if pilot else MODEL_BYTES * operations.parameters
        disk = 2 * model + 2 * texts * (pilot.candidate_bytes if pilot else CANDIDATE_BYTES)
        train = job.network.train
        corpus = plan.task(job.task).data.corpus
        is_rough = not is_counted(job.recipe.method) or bool(corpus and not plan.config.corpora[corpus].lengths)
        return Cost(
            task=job.task,
            system=job.system,
            device=self._device(job),
            source=PILOT if pilot else ROUGH if is_rough else OPERATIONS,
            steps=self._steps(job) if is_trained and not (train.cost_of or train.minutes) else None,
            train_hours=self._train_hours(job) if is_trained else 0,
            decode_hours=decode_seconds / 3600,
            disk_gb=(disk + 3 * (checkpoint + model) if is_trained else disk) / 1e9,
            flops_per_pair=operations.train,
        )

    def _device(self, job: Pilot) -> str:
        if job.is_current():  # `Hardware` names a CPU with its threads, as in "AMD EPYC x2, fp32".
            return "cpu" if re.search(r" x\d+, ", job.read().hardware) else "gpu"
        return "gpu" if self.plan.task(job.task).size == "paper" else "cpu"

    def _flops_per_second(self, job: Pilot) -> float:
        return 1e12 * (self.gpu_tflops if self._device(job) == "gpu" else CORE_TFLOPS)

    def _train_hours(self, job: Pilot) -> float:
        train = job.network.train
        ranks = job.read().ranks if job.is_current() else 1
        if train.cost_of:
            return self._train_hours(Pilot(self.plan, job.task, train.cost_of))
        if train.minutes:
            return ranks * train.minutes / 60
        if job.is_current():
            return float(ranks * job.read().seconds_per_step * self._steps(job) / 3600)
        pairs = self._steps(job) * min(train.batch_size, self._size(job.task).rows["train"])
        return pairs * self._operations(job).train / self._flops_per_second(job) / 3600

    def _steps(self, job: Pilot) -> int:
        pairs = self._size(job.task).rows["train"]
        teaching = self.plan.teacher_decode(job.task, job.system)
        taught = teaching and self.plan.decode_values(teaching).get("rows")
        return planned_steps(job.network, pairs, min(pairs, taught or pairs))

    def _operations(self, job: Pilot) -> Operations:
        tokenizer = job.recipe.tokenizer
        learned = USUAL_VOCABULARY if tokenizer.size == "auto" else tokenizer.size
        vocabulary = VOCABULARIES.get(tokenizer.kind, learned)
        shape = Shape(job.network.model, self._size(job.task).lengths, vocabulary, job.network.train.batch_size)
        return operations_of(job.recipe.method, shape)

    def _size(self, task: str) -> Size:
        if task not in self._sizes:
            self._sizes[task] = _size_of(Prepare(self.plan, task))
        return self._sizes[task]


def _size_of(job: Prepare) -> Size:
    """A built-in corpus's size is in the config. A user's files are read, and nothing is written."""
    if job.data.corpus:
        corpus = job.plan.config.corpora[job.data.corpus]
        rows = job.read().rows if job.is_current() else corpus.estimated_rows | corpus.rows
        if rows.keys() == set(SPLITS):
            return Size(rows, corpus.lengths or Lengths())
    if not all(path.is_file() for path in job.plan.inputs.files(job.data).values()):
        job.require_files()
        raise UserError(f"the size of {job.task} is not known before its download; run `snakemake fetch` first")

    is_spelled = job.plan.task(job.task).tokenizer.get("kind") == "characters"

    def tokens_in(text: str) -> float:
        # The second estimate serves scripts without spaces, and single words.
        return len(text) if is_spelled else max(TOKENS_PER_WORD * len(text.split()), len(text.encode()) / 4)

    rows = dict.fromkeys(SPLITS, 0)
    sources, targets = [], []
    for split, line in prepared_lines(job, Notes()):
        rows[split] += 1
        sources.append(tokens_in(line["src"]))
        targets.append(tokens_in(line["trg"]))
    return Size(rows, Lengths(source=fmean(sources), target=fmean(targets), window=quantiles(targets, n=20)[-1]))


def _duration(hours: float, device: str) -> str:
    amount, unit = (f"{hours:,.1f}", "hours") if hours >= 1 else (math.ceil(60 * hours), "minutes")
    return f"{amount} {device.upper()}-{unit}"
