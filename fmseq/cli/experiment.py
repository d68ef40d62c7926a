"""Commands that read the config."""

import json
import logging
import shlex
from argparse import SUPPRESS, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from fmseq.cli import pairs
from fmseq.cli.options import Commands, add_allocation, add_command, allocation_of, load_plan, on_gpus, positive
from fmseq.core.errors import UserError
from fmseq.core.settings import MetricName

if TYPE_CHECKING:
    from fmseq.experiment.plan import Plan

log = logging.getLogger(__name__)

_PAIRS_OPTIONS = ("method", "init", "metric", "budget_minutes")


def register(commands: Commands) -> None:
    add_allocation(parser := add_command(commands, train, config=True))
    parser.add_argument("task", metavar="TASK", nargs="?", help="A task of the config.")
    parser.add_argument("system", metavar="SYSTEM", nargs="?", help="The system to train on that task.")
    parser.add_argument("--pairs", type=Path, metavar="FILE", help="Train on this file of pairs, with no config.")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="The model folder to write.")
    parser.add_argument(
        "--valid",
        type=Path,
        metavar="FILE",
        help="The validation pairs. By default, a twentieth of --pairs is held out.",
    )
    parser.add_argument("--method", help="Train just this method, and not all that suit the pairs.")
    parser.add_argument("--init", metavar="FOLDER", help="Train this model further.")
    parser.add_argument(
        "--metric",
        choices=get_args(MetricName),
        help="The metric by which the best model is chosen. The default is chrf.",
    )
    parser.add_argument(
        "--budget-minutes", type=float, metavar="N", help="The most minutes of training in all. The default is 20."
    )
    pairs.add_reading(parser)
    add_allocation(parser := add_command(commands, retrain, "task", "system", config=True))
    parser.add_argument("--later", action="store_true", help="Leave the training to the next run of snakemake.")
    add_command(commands, status, config=True).add_argument(
        "tasks", metavar="TASK", nargs="*", help="The tasks to list. The default is your own and all that were begun."
    )
    parser = add_command(commands, cost, config=True)
    parser.add_argument(
        "target", metavar="TARGET", help="A named target, or a table's path such as results/qqp/ablation.csv."
    )
    parser.add_argument(
        "--tflops",
        type=positive,
        metavar="N",
        help="The TFLOP/s that one GPU sustains. The default is 125, as for an A100 in bf16.",
    )
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON.")
    add_command(commands, report, config=True)
    parser = add_command(commands, show, "task", config=True)
    parser.add_argument(
        "table", metavar="TABLE", nargs="?", default="main", help="The table to print. The default is main."
    )
    parser.add_argument(
        "--brief", action="store_true", help="Print just some outputs, a few rows and what to try next."
    )

    parser = add_command(commands, check, config=True)
    parser.add_argument(
        "--explain", nargs=2, metavar=("TASK", "SYSTEM"), help="Print each value in force, and where it is written."
    )
    # Private: how the Snakefile describes the jobs that it is about to start.
    parser.add_argument("--jobs", action="store_true", help=SUPPRESS)
    parser.add_argument("--cluster", action="store_true", help=SUPPRESS)
    for stage in ("train", "decode"):
        parser.add_argument(f"--{stage}", action="append", default=[], type=lambda job: job.split("/"), help=SUPPRESS)


def train(options: Namespace) -> None:
    """Train a model on --pairs into --out, or train a SYSTEM on a TASK of the config. An interrupted run carries on."""
    import fmseq

    values = {name: value for name in _PAIRS_OPTIONS if (value := getattr(options, name)) is not None}
    if data := pairs.reading_of(options).model_dump(exclude_unset=True):
        values["data"] = data
    if options.system and not (options.pairs or options.out or options.valid or values):
        _train(load_plan(options), options.task, options.system, options)
    elif options.pairs and options.out and not (options.task or options.configfile or options.gpus):
        fmseq.train(options.pairs, options.out, options.valid, **values)
        log.info("to use it: fmseq generate %s FILE", shlex.quote(str(options.out)))
    else:
        raise UserError("train takes either --pairs FILE --out FOLDER and their flags, or TASK SYSTEM and theirs")


def _train(plan: "Plan", task: str, system: str, options: Namespace) -> None:
    from fmseq.cli.checks import check_system, refuse_paper_size_on_a_cpu
    from fmseq.experiment.graph import AnyJob, Decode, ModelJob, Scoring, model_job
    from fmseq.stages.runner import require_locks, run, survey

    require_locks(plan)
    check_system(plan, task, system)
    survey(plan, task)
    job = model_job(plan, task, system)

    def prepare_data(need: AnyJob) -> None:
        """Run the data stages that a training needs, but no other system's training and no decode."""
        if need.is_done():
            return
        if isinstance(need, ModelJob | Decode | Scoring):
            raise UserError(
                f"{system} on {task} needs {need.path}, which is missing or out of date; "
                f"`snakemake {job.path}` builds every stage in turn"
            )
        for earlier in need.needs():
            prepare_data(earlier)
        run(need, allocation_of(options))

    with on_gpus(options, plan, job.runs_a_network):
        if job.runs_a_network:
            refuse_paper_size_on_a_cpu(plan, task, system)
        # The prepared data may show that the model is there already, and needs nothing more.
        prepare_data(job.data)
        for need in job.needs():
            prepare_data(need)
        run(job, allocation_of(options))


def retrain(options: Namespace) -> None:
    """Train a system again with today's code and built-in recipe. The old run is kept."""
    from fmseq.experiment.graph import Prepare, Train
    from fmseq.stages.runner import ask_for_retraining, build, require_locks, survey

    plan, task = load_plan(options), options.task
    recipe = plan.recipe(task, options.system)
    if not recipe.is_trained_here:
        raise UserError(f"{options.system} is not trained on {task}, so there is nothing to retrain")
    require_locks(plan)
    build(Prepare(plan, task))
    survey(plan, task)
    for system in recipe.trials or [options.system]:
        ask_for_retraining(Train(plan, task, system))
    if not (options.later or recipe.trials):
        _train(plan, task, options.system, options)
    log.info("the next run of snakemake makes again all that rests on %s", options.system)


def status(options: Namespace) -> None:
    """Say of each system whether it is done, stale and why, or training."""
    from tabulate import tabulate

    from fmseq.cli.status import status as status_of
    from fmseq.experiment.targets import trained_systems
    from fmseq.reporting.results import Results

    plan = load_plan(options)
    tasks = options.tasks or [
        name for name, task in plan.config.tasks.items() if (plan.results / name).exists() or not task.benchmark
    ]
    for results in (Results(plan, task) for task in tasks):
        rows = [(system, status_of(results, system)) for system in plan.needed_systems(results.task, with_seeds=True)]
        lines = [row for row in rows if row[1] != "not run"]
        print(results.task, tabulate(lines, tablefmt="plain"), sep="\n")
        wanted = {system for _, system in trained_systems(plan, results.task)}
        if waiting := [system for system, state in rows if state == "not run" and system in wanted]:
            print("not run:", ", ".join(waiting))
        print()
    if not tasks:
        print("No task has been run yet.")


def cost(options: Namespace) -> None:
    """Estimate the hours and the disk that a target needs, with no GPU and no download."""
    from fmseq.reporting.costs import GPU_TFLOPS, PriceList

    prices = PriceList(load_plan(options), options.target, options.tflops or GPU_TFLOPS)
    print(json.dumps(prices.as_json()) if options.json else prices)


def report(options: Namespace) -> None:
    """Write the report from whatever results there are."""
    from fmseq.experiment.graph import Report
    from fmseq.stages.runner import run

    run(Report(load_plan(options)))


def show(options: Namespace) -> None:
    """Print the main columns of a table."""
    from fmseq.reporting.overview import brief
    from fmseq.reporting.results import Results
    from fmseq.reporting.summary import summary

    results = Results(load_plan(options), options.task)
    print((options.brief and brief(results)) or summary(results, options.table))


def check(options: Namespace) -> None:
    """Validate the config, the methods' own settings included."""
    from fmseq.cli import checks
    from fmseq.cli.explain import explain
    from fmseq.core import gpus
    from fmseq.experiment.decodes import DecodeId
    from fmseq.experiment.graph import Prepare
    from fmseq.stages.runner import require_locks

    plan = load_plan(options, in_a_job=not options.explain)
    if options.explain:
        checks.check_system(plan, *options.explain)
        return print(explain(plan, *options.explain))
    require_locks(plan, downloads=not options.jobs)
    if not options.cluster and gpus.is_present():
        gpus.lock_folder()
    tasks = dict.fromkeys(job[0] for job in options.train + options.decode) or plan.config.tasks
    for task in tasks:
        checks.check_task(plan, task)
    checks.check_decodes(plan, [DecodeId(*job) for job in options.decode])
    for task, system in [] if options.cluster else options.train:
        checks.refuse_paper_size_on_a_cpu(plan, task, system)
    if options.jobs:
        return None
    for task in tasks:
        Prepare(plan, task).require_files()
    return log.info("the config is valid")
