"""Private: the commands by which rules and ranks run a job. They may change in any release."""

import logging
import os
import pkgutil
from argparse import Namespace
from typing import TYPE_CHECKING

from fmseq.cli.options import Commands, add_allocation, add_command, allocation_of, allows_cpu, load_plan, on_gpus

if TYPE_CHECKING:
    from fmseq.experiment.graph import AnyJob


def register(commands: Commands) -> None:
    add_command(commands, _survey, "task", config=True)
    for parser in (
        add_command(commands, _job, "job", config=True),
        add_command(commands, _rank, "function", "job", config=True),
    ):
        add_allocation(parser)
        parser.add_argument("wildcards", nargs="*")


def _job(options: Namespace) -> None:
    """Run one job of `experiment.graph`, such as `Score`."""
    from fmseq.stages.runner import run

    job = _find(options)
    with on_gpus(options, job.plan, job.runs_a_network):
        run(job, allocation_of(options))


def _survey(options: Namespace) -> None:
    """Prepare and survey a user's task."""
    from fmseq.stages.runner import survey

    survey(load_plan(options), options.task)


def _rank(options: Namespace) -> None:
    """Call a function with a job, as one of the processes that torchrun starts."""
    from fmseq.core.hardware import require_gpus
    from fmseq.training.process_group import init_process_group

    job = _find(options)
    if os.environ["RANK"] != "0":
        logging.getLogger("fmseq").setLevel(logging.ERROR)
    require_gpus(options.gpus, allows_cpu(job.plan))
    with init_process_group() as group:
        pkgutil.resolve_name(options.function)(job, group, allocation_of(options))


def _find(options: Namespace) -> "AnyJob":
    from fmseq.experiment import graph

    job: AnyJob = getattr(graph, options.job).of(load_plan(options, in_a_job=True), *options.wildcards)
    return job
