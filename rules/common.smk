"""The glue between Snakemake and `fmseq.experiment.graph`, where each job says what it needs and whether it is done.

Snakemake goes by the files' times, so it is told of nothing else. A job that has to run gets the needs that have to run
too, and a file that is dated after any result. A job that is done gets no input whose time counts.
"""

import atexit
import functools
import gc
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

from fmseq.core import fork_server, gpus
from fmseq.core.errors import UserError
from fmseq.core.settings import NAME, merge
from fmseq.experiment import graph, loading
from fmseq.experiment.candidates import is_surveyed
from fmseq.experiment.config import SETTING
from fmseq.experiment.plan import Plan
from fmseq.experiment.targets import named_targets
from fmseq.stages.runner import keep_published_model, require_locks
from fmseq.upgrade.due import upgrade

gc.set_threshold(50_000)  # Planning makes many objects, and little garbage.


def exit_on_user_error(function):
    """Show a user's mistake as one line, where Snakemake would add a traceback."""

    @functools.wraps(function)
    def wrapped(argument):
        try:
            return function(argument)
        except UserError as error:
            sys.exit(f"error: {error}")

    return wrapped


@exit_on_user_error
def read_plan(given):
    # A cluster job parses this file again, perhaps days later. It follows the config as it was when the run began.
    if IN_A_JOB:
        return Plan.from_snapshot(Path(os.environ[loading.SNAPSHOT]), {}, in_a_job=True)
    loading.read_config(map(Path, workflow.configfiles))  # Snakemake has read them, but passes over what this refuses.
    plan = Plan(merge(loading.users_config(), given))
    upgrade(plan)
    return plan


IN_A_JOB = not workflow.is_main_process
plan = read_plan(config)
config.update(merge(*plan.halves))

OUT_OF_DATE = Path(f".snakemake/out-of-date-{uuid.uuid4()}")
FAR_FUTURE = 2**33
FEW_JOBS = 4

# An unactivated virtual environment is not on the PATH; a conda environment is.
CONDA = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
PYTHON = "python" if CONDA else sys.executable
# Snakemake holds OpenMP and BLAS to a rule's threads. These hold the tokenizers, the Hub's downloads and Arrow's reads.
THREADS = " ".join(f"{name}=$OMP_NUM_THREADS" for name in ("RAYON_NUM_THREADS", "TOKIO_WORKER_THREADS", "ARROW_IO_THREADS"))
shell.prefix(f"set -euo pipefail; export {THREADS}; " + 'fmseq() {{ {PYTHON:q} -m fmseq "$@"; }}; ')


wildcard_constraints:
    **dict.fromkeys(["task", "system", "name", "tokenizer", "corpus"], NAME),
    split="train|valid|test",
    setting=SETTING,
    model=f"{NAME}(/{NAME})?",
    number=r"\d+",
    shards=r"\d+",


def results(path):
    return f"{plan.results}/{path}"


def downloads(path):
    return f"{plan.inputs.downloads}/{path}"


# The jobs of the graph by their first output, and each kind's rule.
JOBS = {}
RULES = {}


def survey_first(kind, wildcards):
    """Survey the user's tasks that a job belongs to. Their data decides which models there are to train."""
    if IN_A_JOB or workflow.execution_settings is None or workflow.dryrun or issubclass(kind, graph.Prepare):
        return
    if kind is graph.Report:
        tasks = graph.Report(plan).tasks()
    else:
        tasks = [wildcards["task"]] if "task" in kind.wildcard_names() else []
    for task in tasks:
        surveyed(task)


@functools.cache
def surveyed(task):
    plan.task(task)
    if not is_surveyed(plan.config, task):
        return
    if not graph.SurveyData(plan, task).is_done():
        graph.Prepare(plan, task).require_files()
        if subprocess.run([sys.executable, "-m", "fmseq", "_survey", task], env=os.environ | plan.save_snapshot()).returncode:
            sys.exit(1)
        plan.memo.clear()
        plan.set_survey(task, graph.SurveyData(plan, task).read())
        has_to_run.cache_clear()


def job_of(kind, wildcards):
    plan.targets = [str(target) for target in workflow.dag_settings.targets] or ["demo"]  # Not known any earlier.
    survey_first(kind, wildcards)
    return kind.of(plan, *(wildcards[name] for name in kind.wildcard_names()))


@functools.cache
def is_forced(job):
    """Whether `--forcerun` names the job or one that it rests on."""
    forced = set(map(str, workflow.dag_settings.forcerun))
    if not forced:
        return False
    names = {rule for kind, rule in RULES.items() if isinstance(job, kind)} | set(map(str, job.outputs))
    return bool(names & forced) or any(map(is_forced, job.needs()))


@functools.cache
def has_to_run(job):
    return workflow.dag_settings.forceall or is_forced(job) or not job.is_done()


@functools.cache
def out_of_date():
    OUT_OF_DATE.parent.mkdir(exist_ok=True)
    OUT_OF_DATE.touch()
    atexit.register(OUT_OF_DATE.absolute().unlink, missing_ok=True)
    os.utime(OUT_OF_DATE, (FAR_FUTURE, FAR_FUTURE))
    return str(OUT_OF_DATE)


def files_to_wait_for(job):
    return [str(path) for path in job.outputs]


def inputs_of(job):
    needs = [need.made_by() for need in job.needs()]
    if has_to_run(job):
        return [out_of_date(), *(path for need in needs if has_to_run(need) for path in files_to_wait_for(need))]
    # These trigger nothing. They show in `--dag`, and a damaged one is made again.
    return [ancient(str(need.outputs[0])) for need in needs if need.is_current() and need.outputs[0].exists()]


def needs(kind, rule):
    """The input of the rule for one kind of job."""
    RULES[kind] = rule

    @exit_on_user_error
    def inputs(wildcards):
        job = job_of(kind, wildcards)
        JOBS[str(job.outputs[0])] = job
        if IN_A_JOB:
            return []
        if isinstance(job, graph.Prepare):
            job.require_files()
        return inputs_of(job)

    return inputs


def ours(job):
    """The graph's job behind one of Snakemake's; None for a rule of the user's."""
    return next((JOBS[path] for path in job.output if path in JOBS), None)


@exit_on_user_error
def before_any_job(snakemake_jobs):
    """Save the config that this run's jobs read, and have `fmseq check` look at those that will run a network."""
    os.utime(out_of_date(), (0, 0))  # The jobs are chosen. Snakemake now wants their outputs to be newer than their inputs.
    jobs = list(filter(None, map(ours, snakemake_jobs)))
    require_locks(plan, downloads=any(isinstance(job, graph.Download) for job in jobs))
    os.environ.update(plan.save_snapshot())
    flags = []
    for job in jobs:
        if isinstance(job, graph.ModelJob):
            keep_published_model(job)  # Snakemake deletes a job's outputs before it runs.
        if isinstance(job, graph.ModelJob | graph.Pilot):
            flags.append(f"--train={'/'.join(job.wildcards)}")
        elif isinstance(job, graph.Decode):
            flags.append(f"--decode={'/'.join(job.wildcards)}")
    for task in dict.fromkeys(job.task for job in jobs if isinstance(job, graph.Train) and job.system in plan.candidates(job.task)):
        print(f"{task}: {plan.announcement(task)}", file=sys.stderr)
    # On a GPU, jobs are long enough to pay for their own start.
    if (flags or len(jobs) > FEW_JOBS) and workflow.local_exec and sys.platform == "linux" and not (CONDA or gpus.is_present()):
        os.environ[fork_server.ADDRESS] = fork_server.start()
    check = [sys.executable, "-m", "fmseq", "check", "--jobs", *flags, *([] if workflow.local_exec else ["--cluster"])]
    if flags and subprocess.run(check, env=os.environ | fork_server.WITHOUT_THREADS | {"OMP_NUM_THREADS": "1"}).returncode:
        sys.exit(1)
