"""Private: the commands behind downloads, ranks and the pilot. They may change in any release."""

import logging
import os
from argparse import Namespace

from fmseq.cli.options import Commands, add_allocation, add_command, load_plan, on_gpus


def register(commands: Commands) -> None:
    add_command(commands, _fetch_corpus, "corpus", "split", config=True)
    add_command(commands, _fetch_vocabulary, "name", config=True)
    add_command(commands, _fetch_model, "name", config=True)
    add_allocation(add_command(commands, _rank, "work", "task", "system", config=True))
    add_allocation(add_command(commands, _pilot, "task", "system", config=True))
    add_command(commands, _costs, "target", config=True)


def _fetch_corpus(options: Namespace) -> None:
    from fmseq.data.downloads.corpora import fetch_split

    fetch_split(load_plan(options), options.corpus, options.split)


def _fetch_vocabulary(options: Namespace) -> None:
    from fmseq.data.downloads.hub import fetch_vocabulary

    fetch_vocabulary(options.name, load_plan(options).sources.hub_vocabulary(options.name))


def _fetch_model(options: Namespace) -> None:
    from fmseq.data.downloads.hub import fetch_model

    fetch_model(options.name, load_plan(options).sources.hub_model(options.name))


def _rank(options: Namespace) -> None:
    """One of the processes that torchrun starts."""
    from fmseq import gpus
    from fmseq.benchmarks.pilot import pilot
    from fmseq.training.stage import train_as
    from fmseq.training.team import joined

    plan = load_plan(options, read_sources=False)
    if os.environ["RANK"] != "0":
        logging.getLogger("fmseq").setLevel(logging.ERROR)
    gpus.require(options.gpus, plan.config.runtime.allow_cpu)
    with joined() as team:
        if options.work == "pilot":
            pilot(plan, options.task, options.system, team)
        else:
            train_as(team, plan, options.task, options.system, options.time_limit)


def _pilot(options: Namespace) -> None:
    from fmseq.benchmarks.pilot import pilot
    from fmseq.training.launch import Allocation, launch
    from fmseq.training.team import Team

    plan, allocation = load_plan(options, read_sources=False), Allocation(options.gpus, options.nodes)
    with on_gpus(options, plan):
        if allocation.ranks > 1:
            launch(plan, allocation, "pilot", options.task, options.system)
        else:
            pilot(plan, options.task, options.system, Team())


def _costs(options: Namespace) -> None:
    from fmseq.reporting.costs import estimate

    logging.getLogger(__name__).info("%s", estimate(load_plan(options, read_sources=False), options.target))
