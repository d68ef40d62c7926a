"""What the subcommands share."""

import argparse
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from fmseq.files import HOME, Json

if TYPE_CHECKING:
    from fmseq.experiments.plan import Plan

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Run = Callable[[argparse.Namespace], None]

CONFIG = Path("config/config.yaml")


def add_command(commands: Commands, run: Run, *positional: str, config: bool = False) -> argparse.ArgumentParser:
    """The function gives the name and the help. A name that starts with `_` is private, and is not listed."""
    if run.__name__.startswith("_"):
        parser = commands.add_parser(run.__name__, description=run.__doc__)
    else:
        parser = commands.add_parser(run.__name__, description=run.__doc__, help=run.__doc__)
    parser.set_defaults(run=run)
    for name in positional:
        parser.add_argument(name, metavar=name.upper())
    if config:
        parser.add_argument("--configfile", type=Path, action="append", default=[], help="merged over the config")
    parser.add_argument("--log", type=Path, metavar="FILE", help="also write messages to this file")
    return parser


def load_plan(options: argparse.Namespace, read_sources: bool = True, changes: Json | None = None) -> "Plan":
    from fmseq.experiments.plan import Plan
    from fmseq.settings import SNAPSHOT, read_config

    base = Path(os.environ.get(SNAPSHOT) or (CONFIG if CONFIG.exists() else HOME / CONFIG))
    return Plan(read_config([base, *options.configfile]) | (changes or {}), read_sources)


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
