"""`fmseq init`: a folder to work in, for those who installed the package."""

import logging
from argparse import Namespace
from pathlib import Path

from fmseq.cli.options import Commands, add_command
from fmseq.core.errors import UserError
from fmseq.core.files import HOME, write_text

log = logging.getLogger(__name__)

CONFIG = "config/config.yaml"
SNAKEFILE = '''"""Runs the workflow of the installed fmseq package, with config/config.yaml merged over its config."""

import fmseq


include: fmseq.SNAKEFILE


workflow.default_target = "demo"
'''


def register(commands: Commands) -> None:
    add_command(commands, init).add_argument("folder", metavar="DIR", type=Path, help="The folder to make.")


def init(options: Namespace) -> None:
    """Make a folder with a Snakefile, a config and the profiles."""
    texts = {Path("Snakefile"): SNAKEFILE}
    copied = [*HOME.glob("profiles/*/config.yaml"), HOME / CONFIG, HOME / "config" / "rehearsal.yaml"]
    texts |= {path.relative_to(HOME): path.read_text("utf-8") for path in copied}
    link = options.folder / "slurm"
    for path in [*(options.folder / name for name in texts), link]:
        if path.exists() or path.is_symlink():
            raise UserError(f"{path} is there already, so nothing was written; name another folder")
    for name, text in texts.items():
        write_text(options.folder / name, text)
    link.symlink_to("profiles/slurm")  # where `--profile slurm` looks
    log.info("wrote %s; there, run `snakemake demo`, or add your own task to %s", options.folder, CONFIG)
