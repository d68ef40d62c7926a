"""Commands that test and time this machine."""

import json
import logging
import tempfile
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from fmseq.cli.options import (
    Commands,
    add_allocation,
    add_command,
    load_plan,
    positive,
    print_values,
)
from fmseq.core.errors import UserError
from fmseq.core.files import Json, write_record

if TYPE_CHECKING:
    from fmseq.experiment.plan import Plan


def register(commands: Commands) -> None:
    add_allocation(parser := add_command(commands, selftest))
    parser.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="Write the figures to this file as JSON, or without a file print them.",
    )

    parser = add_command(commands, bench, config=True)
    parser.add_argument("name", choices=["sampling", "training", "mbr", "runtimes"], help="What to time.")
    parser.add_argument("--task", default="qqp", help="The task whose data and sizes are used. The default is qqp.")
    parser.add_argument("--system", default="fmseq", help="The system to time. The default is fmseq.")
    parser.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16"],
        default="auto",
        help="Our precision. The baseline runs in fp32.",
    )
    parser.add_argument(
        "--rows", type=positive, metavar="N", help="The rows in each timed round. The default suits the device."
    )
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON.")


def selftest(options: Namespace) -> None:
    """Check that this machine trains and decodes rightly, and time it. Needs no network and no data."""
    import torch

    from fmseq.cli.selftest.checks import run_checks
    from fmseq.core.hardware import Hardware, require_gpus
    from fmseq.training.launch import Allocation

    require_gpus(options.gpus, allow_cpu=False)
    # Other nodes cannot see this one's temporary folder.
    with tempfile.TemporaryDirectory(dir="." if options.nodes > 1 else None) as scratch:
        outcomes = run_checks(Path(scratch).resolve(), Allocation(options.gpus, options.nodes))
    failed = [each.check for each in outcomes if each.status == "failed"]
    record = {"passed": not failed, "hardware": str(Hardware.detect()), "torch": torch.__version__}
    record["checks"] = list(map(asdict, outcomes))
    if options.json == "-":
        print(json.dumps(record))
    elif options.json:
        write_record(Path(options.json), record)
    if failed:
        raise UserError(f"the self-test failed: {'; '.join(failed)}")
    logging.getLogger(__name__).info("the self-test passed")


def bench(options: Namespace) -> None:
    """Time a fast path beside its baseline; `ratio` is the speed-up."""
    from fmseq.data.pairs import read_pairs
    from fmseq.experiment.graph import Prepare
    from fmseq.stages.runner import build

    if options.name == "runtimes":
        from fmseq.benchmarks.runtimes import at_base_size

        print_values({"benchmark": options.name} | at_base_size(options.rows), options.json)
        return
    with tempfile.TemporaryDirectory() as scratch:
        data = build(Prepare(load_plan(options, changes={"results": scratch}), options.task))
        pairs = list(read_pairs(data.file("test")))
        if options.name == "mbr":
            from fmseq.benchmarks.selection import selection

            result = selection(pairs[: options.rows or 1000])
        else:
            result = _against_the_authors(data.plan, [source for source, _ in pairs], options)
    print_values({"benchmark": options.name, "task": options.task} | result, options.json)


def _against_the_authors(plan: "Plan", sources: list[str], options: Namespace) -> Json:
    from fmseq.benchmarks import network
    from fmseq.core.hardware import Hardware
    from fmseq.experiment.graph import Train
    from fmseq.stages.runner import build
    from fmseq.stages.shared.networks import engine_to_time, network_of
    from fmseq.training.network import new_model
    from fmseq.training.process_group import ProcessGroup

    job, papers_job = Train(plan, options.task, options.system), Train(plan, options.task, "fmseq")
    if not job.recipe.trains:
        raise UserError(f"{options.system} has no network to time")
    build(job.tokens)
    build(papers_job.tokens)
    paper, runtime = network_of(papers_job), plan.config.runtime
    baseline = new_model("fmseq.benchmarks.authors_way:AuthorsWay", paper.settings | {"canvas": "full"}, paper.store, 0)
    if options.name == "sampling":
        model = network_of(job).new_model()
        return network.sampling(model, baseline, sources, options.precision, runtime, options.rows)
    _, engine = engine_to_time(job, ProcessGroup(), Hardware.detect(options.precision, runtime))
    return network.training(engine, baseline, paper.store, runtime, options.rows)
