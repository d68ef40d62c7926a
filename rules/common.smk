"""What joins Snakemake to `fmseq.experiments`, which decides what each result needs."""

import functools
import os
import subprocess
import sys
import time
from pathlib import Path

from fmseq.errors import UserError
from fmseq.experiments import tables
from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan
from fmseq.experiments.sources import what_is_missing
from fmseq.settings import NAME, SNAPSHOT


def plainly(function):
    """Show a user's mistake as one line, where Snakemake would add a traceback."""

    @functools.wraps(function)
    def wrapped(argument):
        try:
            return function(argument)
        except UserError as error:
            sys.exit(f"error: {error}")

    return wrapped


plan = plainly(Plan)(config)

REPORT = f"{plan.results}/report.html"
TASK = f"{plan.results}/{{task}}"
DECODE = f"{TASK}/decodes/{{system}}/{{split}}/{{setting}}"
DECODE_LOGS = f"{TASK}/logs/{{system}}/{{split}}/{{setting}}"

# An unactivated virtual environment is not on the PATH; a conda environment is.
CONDA = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
PYTHON = "python" if CONDA else sys.executable
# Snakemake does not watch the prefix, so only stamps decide what an edit of the config rebuilds.
shell.prefix('set -euo pipefail; fmseq() {{ {SNAPSHOT}={plan.snapshot:q} {PYTHON:q} -m fmseq "$@"; }}; ')

STALE = Path(".snakemake/settings-or-data-changed")


wildcard_constraints:
    task=NAME,
    system=NAME,
    name=NAME,
    tokenizer=NAME,
    split="train|valid|test",
    setting=r"[A-Za-z0-9_.~+-]+",
    table=NAME,


def rebuild_if_stale(find_result):
    """An input that is newer than the outputs just when their stored stamp is not the planned one.

    `params` would do the same only while `.snakemake/` remembers the last run, and not for results that were copied
    from a cluster or made by hand.
    """

    def marker(wildcards):
        stale = workflow.is_main_process and find_result(wildcards).is_stale()
        if stale or not STALE.exists():
            STALE.parent.mkdir(exist_ok=True)
            STALE.write_text(f"{time.time()}\n")
        return str(STALE) if stale else ancient(str(STALE))

    return plainly(marker)


def decode_of(wildcards):
    return DecodeId(wildcards.task, wildcards.system, wildcards.split, wildcards.setting)


def data_of(wildcards):
    """A built-in corpus can be planned before it is there; a user's own file cannot."""
    data = plan.task(wildcards.task).data
    if not data.corpus and (problem := what_is_missing(wildcards.task, data)):
        raise UserError(problem)
    return plan.data(wildcards.task)


def files_in(folder, *names):
    return [f"{folder}/{name}" for name in names]


@plainly
def tuned_values(wildcards):
    tuning = plan.tuning_for(decode_of(wildcards))
    return [tuning.path] if tuning else []


@plainly
def trial_scores(wildcards):
    trials = plan.trials(wildcards.task, wildcards.system, wildcards.name)
    return [plan.scores(trial).path for trial in trials]


@plainly
def report_inputs(wildcards):
    """The tables of the targets on the command line, so that one report serves them all."""
    asked = [str(target) for target in workflow.dag_settings.targets] or ["demo"]
    return tables.target_files(plan, sorted(set(asked) & set(plan.config.targets)))


def check_before_any_job():
    """Save the config that this run's jobs read, then have `fmseq check` look at the jobs that are about to run."""
    plan.save_snapshot()
    arguments = [] if workflow.local_exec else ["--cluster"]
    for job in workflow.dag.needrun_jobs():
        if job.name in ("prepare", "train", "decode"):
            arguments.append(f"--{job.name}={'/'.join(job.wildcards)}")
    environment = os.environ | {SNAPSHOT: str(plan.snapshot)}
    if subprocess.run([sys.executable, "-m", "fmseq", "check", "--jobs", *arguments], env=environment).returncode:
        sys.exit(1)
