"""Small tasks and models that several test files use."""

import csv
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from fmseq.core.settings import merge
from fmseq.data.batches import Batch, Tokens
from fmseq.data.vocabulary import Vocabulary
from fmseq.experiment.graph import Report, Score, Tabulate, Tokenize, model_job
from fmseq.experiment.plan import Plan
from fmseq.methods.common.base import Context, Sources
from fmseq.methods.fmseq import FMSeq
from fmseq.methods.registry import method_class
from fmseq.methods.settings import FMSeqSettings
from fmseq.nn.noise import Noise
from fmseq.stages import runner

ROOT = Path(__file__).parent.parent
CPU = torch.device("cpu")
# conftest.py sets this for each test, so that `make test` stays quick.
may_start_tools = True


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_config(folder, values):
    (folder / "config.yaml").write_text(yaml.safe_dump(values))
    return folder / "config.yaml"


def plan_of(*changes):
    """With the recipes of the demo and of each changed task merged, so that a mistake in them shows."""
    plan = Plan(merge(*changes))
    for task in ["g2p", *(task for change in changes for task in change.get("tasks", {}))]:
        plan.recipes(task)
    return plan


def reversal_config(folder, rows=300, **task):
    """A task named `reverse`: three to six digits, backwards. No source is in two splits."""
    generator = random.Random(0)
    sources = {" ".join(generator.choices("0123456789", k=generator.randint(3, 6))): None for _ in range(2 * rows)}
    pairs = [{"src": source, "trg": source[::-1]} for source in sources]
    held = min(200, rows // 10)
    splits = {"valid": pairs[:held], "test": pairs[held : 2 * held], "train": pairs[2 * held :][:rows]}
    data = {split: str(write_rows(folder / f"{split}.jsonl", part)) for split, part in splits.items()}
    defaults = {"data": data, "size": "tiny", "tokenizer": {"kind": "words"}, "model": {"max_length": 24}}
    return {"results": str(folder / "results"), "tasks": {"reverse": merge(defaults, task)}}


def small_fmseq(kind=FMSeq, **settings):
    """Random weights, a vocabulary of 30, and a window of two more tokens than the source has."""
    torch.manual_seed(0)
    sizes = {"width": 16, "layers": 2, "heads": 2, "embedding": 8, "time_features": 8, "dropout": 0, "max_length": 32}
    method = kind(FMSeqSettings(**sizes | settings), Vocabulary(30))
    method.fit(np.arange(1, 9), np.arange(1, 9) + 2)
    return method


def small_method(name, **settings):
    """Any built-in method with random weights, as `small_fmseq` is."""
    torch.manual_seed(0)
    kind = method_class(name)
    sizes = {"width": 16, "layers": 2, "heads": 2, "embedding": 8, "time_features": 8, "dropout": 0, "max_length": 32}
    sizes |= {"convolution": True, "softmax_sample": 12} if name == "fmseq-fast" else {}
    sizes |= {"halvings": 1, "bits": 4, "latent": 4, "flow_heads": 2, "couplings": [3, 2]}
    sizes = {key: value for key, value in sizes.items() if key in kind.Settings.model_fields}
    method = kind(kind.Settings(**sizes | settings), Vocabulary(30))
    method.fit(np.arange(1, 9), np.arange(1, 9) + 2)
    method.fit_tokens([batch_of([(range(7, 7 + length), range(7, 9 + length)) for length in range(1, 9)])])
    for each, parameter in method.named_parameters():
        if "convolution.left" in each or "convolution.right" in each:
            torch.nn.init.normal_(parameter)
        elif parameter.ndim == 2 and not parameter.any():  # A layer that starts at 0 would hide what it reads.
            torch.nn.init.normal_(parameter, std=0.1)
    return method.eval()


def context_of(rows, progress=0.0, teacher=None):
    return Context(0, progress, Noise.for_training(0, 0, np.array(rows), CPU), teacher=teacher)


@torch.no_grad()
def generated(method, sources, seed=0, **settings):
    typed, texts = method.Decoding(**settings), list(map(str, sources))
    noise = Noise.for_sentences(seed, texts, typed.candidates, CPU)
    return method.generate(Sources(texts, Tokens.of(sources, CPU)), typed, noise)


def batch_of(pairs):
    return Batch(np.arange(len(pairs)), *(Tokens.of(side, CPU) for side in zip(*pairs, strict=True)))


def changed(config, text):
    return merge(config, yaml.safe_load(text))


def ensure_tokens(plan, task, system):
    for name in plan.systems_to_tokenize(task, system):
        runner.build(Tokenize.for_system(plan, task, name))


def trained(*changes, system="fmseq"):
    """The folder of a system on `reverse`, trained in this process."""
    job = model_job(plan_of(*changes), "reverse", system)
    for need in [runner.build(job.data), *job.needs()]:
        runner.build(need)
    runner.run(job)
    return job.folder


class InProcess:
    """The workflow's jobs for one task, in this process: a job's start takes longer than its work."""

    def __init__(self, folder, config, task="reverse"):
        self.plan, self.task, self.path = plan_of(config), task, write_config(folder, config)
        if task in self.plan.config.tasks:
            runner.survey(self.plan, task)

    def model(self, system):
        return runner.build(model_job(self.plan, self.task, system)).folder

    def scores(self, row):
        return runner.build(Score.of_row(self.plan, row)).read()

    def table(self, name="main"):
        rows = read_table(runner.build(Tabulate(self.plan, self.task, name)).outputs[0])
        return {f"{row['system']}/{row['setting']}": row for row in rows}


def build(config, folder, target="laptop"):
    """All jobs of a target. Returns the folder of results."""
    plan = InProcess(folder, config).plan
    plan.targets = [target]
    return runner.build(Report(plan)).plan.results


def code_in(page, language, after=""):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text[text.index(after) :], re.MULTILINE | re.DOTALL)


def compile_latex(table):
    """As a paper would, with booktabs alone."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{" + table.name + r"}\end{document}"
    table.with_name("paper.tex").write_text(paper)
    finish(
        start(["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "paper.tex"], table.parent)
    )
    assert table.with_name("paper.pdf").read_bytes().startswith(b"%PDF")


def start(command, folder=None, environment=()):
    """A process that can import the tests' own methods. It runs on CPUs, with one thread."""
    assert may_start_tools or not {"snakemake", "torch.distributed.run", "pip"} & set(command), "mark this test slow"
    ours = {"PYTHONPATH": str(ROOT / "tests"), "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    # Snakemake gives its jobs more threads, and on a busy machine those spin while they wait for each other.
    ours["OMP_WAIT_POLICY"] = "PASSIVE"
    return subprocess.Popen(
        [str(word) for word in command],
        cwd=folder,
        env=os.environ | ours | dict(environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, succeeds=True):
    """Returns what was printed."""
    try:
        printed = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert (process.returncode == 0) == succeeds, printed
    return printed


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def snakemake_command(folder, config, *arguments):
    """Without a `config`, the folder has its file already."""
    path = folder / "config.yaml" if config is None else write_config(folder, config)
    files = ["--snakefile", ROOT / "Snakefile", "--configfile", path]
    return [sys.executable, "-m", "snakemake", *arguments, *files]


def snakemake(folder, config, *arguments, succeeds=True, environment=()):
    return finish(start(snakemake_command(folder, config, *arguments), folder, environment), succeeds)


def jobs(printed):
    return Counter(re.findall(r"^(?:local)?rule (\w+):", printed, re.MULTILINE))
