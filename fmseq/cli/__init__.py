"""The `fmseq` command. Each subcommand imports what it needs when it runs, so the light ones start at once."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fmseq import __version__
from fmseq.cli import experiment, jobs, machine, starting, texts
from fmseq.core.errors import UserError

log = logging.getLogger("fmseq")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fmseq", description="Few-step text generation by flow matching.")
    parser.add_argument("--version", action="version", version=f"fmseq {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for group in (starting, texts, experiment, machine, jobs):
        group.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")

    with _logging_to(options.log):
        try:
            options.run(options)
        except BrokenPipeError:
            # The reader has left, as `head` does. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except UserError as error:
            log.error("%s", error)
            return 1
        except OSError as error:
            log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
            return 1
        except ModuleNotFoundError as error:
            log.error("this needs the package %s, which is not installed; a plain install of fmseq has all", error.name)
            return 1
        except KeyboardInterrupt as interrupt:
            log.error("interrupted%s", f": {interrupt}" if interrupt.args else "")
            return 130
        except Exception:
            log.exception("unexpected failure")
            return 1
    return 0


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return prefix + super().format(record)


@contextmanager
def _logging_to(path: Path | None) -> Iterator[None]:
    """Log to a file and to the terminal, so that a failed job explains itself."""
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        handlers.append(logging.FileHandler(path, encoding="utf-8"))
    log.setLevel(logging.INFO)
    for handler in handlers:
        handler.setFormatter(_Formatter())
        log.addHandler(handler)
    try:
        yield
    finally:
        for handler in handlers:
            log.removeHandler(handler)
            handler.close()
