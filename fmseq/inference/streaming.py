"""The input of `fmseq generate` as batches of lines, in memory that does not grow with the input or its lines."""

import codecs
import select
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fmseq.core.errors import UserError
from fmseq.core.text_files import COMPRESSIONS, MAX_ROW, MAX_TEXT, is_text, json_object, not_text, text_field

LINES_AT_ONCE = 1024
CHARACTERS_AT_ONCE = 1 << 20
READ_BYTES = 1 << 16
# A pipe that is silent for so long may be waiting for our answer.
PAUSE_SECONDS = 0.2
SOURCE_FIELDS = ("src", "source", "text", "input")


def line_batches(file: Any, name: str, encoding: str, reads_json: bool = False) -> Iterator[list[str]]:
    """Only a line feed ends a line. The lines before a bad one are yielded before the error is raised."""
    batch: list[str] = []
    number = 0
    size = 0
    for line in _lines(file, name, encoding, MAX_ROW if reads_json else MAX_TEXT):
        if line is not None:
            number += 1
            try:
                if not is_text(line) or (number == 1 and "\0" in line):
                    raise not_text(f"{name}:{number}", encoding)
                batch.append(_source_in(line, f"{name}:{number}") if reads_json else line)
            except UserError:
                yield batch
                raise
            size += len(line)
        if batch and (line is None or len(batch) == LINES_AT_ONCE or size >= CHARACTERS_AT_ONCE):
            yield batch
            batch = []
            size = 0


def _source_in(line: str, place: str) -> str:
    """The text of a line of JSON: a string, or an object with one of the `SOURCE_FIELDS`."""
    if len(line) > MAX_ROW:
        raise UserError(f"{place}: the line is longer than the limit of {MAX_ROW:,} characters")
    if not line.strip():
        return ""
    row = json_object(f'{{"src": {line}}}' if line.lstrip().startswith('"') else line, place)
    return text_field(row, next((name for name in SOURCE_FIELDS if name in row), SOURCE_FIELDS[0]), place)


def _lines(file: Any, name: str, encoding: str, limit: int) -> Iterator[str | None]:
    """Yield the lines, and None at each pause in the input and at its end. A long line keeps `limit` + 1 characters."""
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    rest = ""
    is_a_pipe = not file.seekable() and Path(name).suffix.lower() not in COMPRESSIONS
    while True:
        data = file.read1(READ_BYTES)
        try:
            *lines, rest = (rest + decoder.decode(data, final=not data)).split("\n")
        except UnicodeError:
            raise not_text(name, encoding) from None
        rest = rest[: 2 * limit]
        if not data and rest.removeprefix("\ufeff"):
            lines.append(rest)
        yield from (line.removeprefix("\ufeff").rstrip("\r")[: limit + 1] for line in lines)
        if not data or (is_a_pipe and not select.select([file], [], [], PAUSE_SECONDS)[0]):
            yield None
        if not data:
            return
