"""What the subcommands share."""

import argparse
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from fmseq.core.files import Json
from fmseq.training.launch import Allocation

if TYPE_CHECKING:
    from fmseq.experiment.plan import Plan

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Run = Callable[[argparse.Namespace], None]


class _StoreOnce(argparse.Action):
    """Store a value. If its flag is given again with another, argparse's own action would drop the first."""

    def __call__(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        first_values = vars(options).setdefault("_first_values", {})
        if first_values.setdefault(self.dest, value) != value:
            advice = "list all of its values after one flag" if self.nargs == "+" else "give it once"
            raise argparse.ArgumentError(self, f"is given twice, with different values; {advice}")
        setattr(options, self.dest, value)


def add_command(commands: Commands, run: Run, *positional: str, config: bool = False) -> argparse.ArgumentParser:
    """The function gives the name and the help. A name that starts with `_` is private, and is not listed."""
    if run.__name__.startswith("_"):
        parser = commands.add_parser(run.__name__, description=run.__doc__)
    else:
        parser = commands.add_parser(run.__name__.replace("_", "-"), description=run.__doc__, help=run.__doc__)
    parser.register("action", None, _StoreOnce)
    parser.set_defaults(run=run)
    for name in positional:
        parser.add_argument(name, metavar=name.upper(), help=f"The {name}'s name.")
    if config:
        parser.add_argument(
            "--configfile",
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help="A YAML file that is merged over the config.",
        )
    parser.add_argument("--log", type=Path, metavar="FILE", help="Write the messages to this file too.")
    return parser


def add_allocation(parser: argparse.ArgumentParser) -> None:
    """Add the flags for a job's resources, which the workflow fills in from the profile."""
    parser.add_argument(
        "--gpus",
        type=positive,
        default=0,
        metavar="N",
        help="The GPUs on each node. By default, one is used if there is one.",
    )
    parser.add_argument(
        "--nodes", type=positive, default=1, metavar="N", help="The nodes of the SLURM job in which this runs."
    )
    parser.add_argument(
        "--time-limit",
        type=float,
        metavar="MINUTES",
        help="The job's time limit, within which at least ten checkpoints are taken.",
    )


@contextmanager
def on_gpus(options: argparse.Namespace, plan: "Plan", needed: bool = True) -> Iterator[None]:
    """Hold GPUs that no other job uses. Nothing before this may start CUDA."""
    from fmseq.core import gpus
    from fmseq.core.hardware import require_gpus

    if not needed:
        yield
        return
    is_rehearsed_on_cpus = plan.config.rehearsal and options.gpus and not gpus.is_present()
    with gpus.claim(max(1, options.gpus)):
        require_gpus(options.gpus, allows_cpu(plan))
        with gpus.take_turns() if is_rehearsed_on_cpus else nullcontext():
            yield


def allows_cpu(plan: "Plan") -> bool:
    """Whether a GPU job may use CPUs. A rehearsal may, unless the node has a GPU that torch cannot use."""
    from fmseq.core import gpus

    return plan.config.runtime.allow_cpu or bool(plan.config.rehearsal and not gpus.is_present())


def allocation_of(options: argparse.Namespace) -> Allocation:
    return Allocation(options.gpus, options.nodes, options.time_limit)


def load_plan(options: argparse.Namespace, in_a_job: bool = False, changes: Json | None = None) -> "Plan":
    """A job follows the config of the run that started it. Any other command first upgrades an older results folder."""
    from fmseq.core.settings import merge
    from fmseq.experiment.loading import SNAPSHOT, read_config, users_config
    from fmseq.experiment.plan import Plan
    from fmseq.upgrade.due import upgrade

    given = merge(read_config(options.configfile), changes or {})
    if snapshot := os.environ.get(SNAPSHOT):
        return Plan.from_snapshot(Path(snapshot), given, in_a_job)
    plan = Plan(merge(users_config(), given), in_a_job=in_a_job)
    upgrade(plan)
    return plan


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def print_values(values: Json, as_json: bool) -> None:
    if as_json:
        print(json.dumps(values))
        return
    for name, value in values.items():
        print(f"{name:<13}", f"{value:.4f}" if isinstance(value, float) else "" if value is None else value)
