"""Commands that read a user's pairs, and the flags that say how."""

import logging
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fmseq.cli.options import Commands, add_command
from fmseq.core.errors import UserError
from fmseq.core.files import json_line

if TYPE_CHECKING:
    from fmseq.data.reading.rows import Row
    from fmseq.data.settings import Reading

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    parser = add_command(commands, pairs)
    parser.add_argument(
        "files", metavar="FILE", type=Path, nargs="+", help="One file of pairs, or parallel text files."
    )
    add_reading(parser)


def add_reading(parser: ArgumentParser) -> None:
    """Add a flag for each key of a task's `data` that says how to read a file."""
    parser.add_argument(
        "--source",
        action="append",
        help="The source's column, such as question or translation.de. Repeat the flag to join several columns.",
    )
    parser.add_argument(
        "--target", action="append", help="The target's column. Repeat the flag for further references."
    )
    parser.add_argument("--encoding", help="The file's encoding. The default is utf-8.")
    parser.add_argument("--delimiter", help="The characters between cells. By default, the header shows them.")
    parser.add_argument(
        "--quotes", action=BooleanOptionalAction, help="Whether double quotes enclose cells, or are text."
    )
    parser.add_argument("--bad-rows", choices=["error", "skip"], help="With skip, bad rows are left out and counted.")


def reading_of(options: Namespace) -> "Reading":
    from fmseq.core.settings import validate
    from fmseq.data.settings import Reading

    values = {name: value for name in Reading.model_fields if (value := getattr(options, name, None)) is not None}
    for side in values.keys() & {"source", "target"}:
        values[side] = [int(name) if name.isdecimal() else name for name in values[side]]
    return validate(Reading, values, "options")


def rows_in(paths: list[Path], options: Namespace) -> Iterator["Row | None"]:
    """Yield the files' rows, with None for a row that is blank or left out. Log the reader's notes at the end."""
    from fmseq.data.reading import rows_and_gaps
    from fmseq.data.reading.rows import Notes

    notes = Notes()
    is_empty = True
    for row in rows_and_gaps(paths, reading_of(options), notes):
        is_empty = is_empty and row is None
        yield row
    if is_empty:
        raise UserError(f"{paths[0]}: has no pairs")
    for note in notes:
        log.warning("%s", note)


def pairs(options: Namespace) -> None:
    """Print a file's pairs as the pipeline reads them, a line for each reference."""
    for source, references in filter(None, rows_in(options.files, options)):
        sys.stdout.writelines(json_line({"src": source, "trg": target}) for target in references)
