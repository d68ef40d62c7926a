"""Reading lines and JSON with errors that name the place, and writing files that are never half there."""

import gzip
import hashlib
import json
import os
import subprocess
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

from fmseq.errors import UserError

Json = dict[str, Any]

FORMAT = 1
MAX_LINE_BYTES = 1 << 20

_PACKAGE = Path(__file__).parent
# Where config/ and workflow/ are: inside the package in a wheel, beside it in a checkout.
HOME = _PACKAGE if (_PACKAGE / "workflow").is_dir() else _PACKAGE.parent


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading, through gzip if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path}: not a whole gzip file ({error})") from None


def read_lines(file: IO[bytes], name: str) -> Iterator[tuple[str, str]]:
    """Yield each line's place (`name:number`) and text. Only a line feed ends a line."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        place = f"{name}:{number}"
        if len(line) > MAX_LINE_BYTES:
            raise UserError(f"{place}: the line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        try:
            yield place, line.decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise UserError(f"{place}: not UTF-8 text; save the file as UTF-8") from None


def read_jsonl(path: Path) -> Iterator[tuple[str, Json]]:
    """Yield each row's place and object, passing over blank lines."""
    with open_bytes(path) as file:
        for place, line in read_lines(file, str(path)):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                raise UserError(
                    f"{place}: not valid JSON ({cause}); expected one object a line, ended by LF or CRLF"
                ) from None
            if not isinstance(row, dict):
                raise UserError(f"{place}: expected one JSON object on each line, found {type(row).__name__}")
            yield place, row


def text_field(row: Json, name: str, place: str) -> str:
    """The text under `name` in a row of a user's file."""
    if name not in row:
        raise UserError(f"{place}: no field {name!r}; the row has {', '.join(map(repr, row)) or 'none'}")
    value = row[name]
    if not isinstance(value, str):
        raise UserError(f"{place}: {name!r} must be text in quotes, but is {json.dumps(value)[:40]}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{place}: {name!r} holds half of a \\u surrogate pair, which is no character") from None
    return value


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch path that replaces `path` when the block ends well, and vanishes when it does not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def json_line(row: Json) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"


def write_jsonl(path: Path, rows: Iterable[Json]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(map(json_line, rows))


def write_record(path: Path, record: Json) -> None:
    """Write the JSON file that describes a result, with the format version and the commit that made it."""
    write_text(path, json.dumps({"format": FORMAT, "commit": commit(), **record}, indent=1, ensure_ascii=False) + "\n")


def read_record(path: Path) -> Json:
    try:
        record: Json = json.loads(path.read_bytes())
        version = record["format"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path}: damaged, or not written by fmseq") from None
    if version > FORMAT:
        raise UserError(f"{path}: has format {version}, but this fmseq reads up to {FORMAT}; upgrade fmseq")
    return record


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def matches(path: Path, expected: str) -> bool:
    """Whether a file, once uncompressed, has the checksum `sha256:...` or the blob hash `git:...`."""
    kind, _, digits = expected.partition(":")
    with open_bytes(path) as file:
        digest = hashlib.sha1(b"blob %d\0" % file.seek(0, os.SEEK_END)) if kind == "git" else hashlib.sha256()
        file.seek(0)
        for chunk in iter(lambda: file.read(1 << 20), b""):
            digest.update(chunk)
    return digest.hexdigest() == digits


def fingerprint(*parts: object) -> str:
    """A short name for JSON values, the same whatever the order of their keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


@cache
def commit() -> str | None:
    """The commit of the checkout that is running, marked `-dirty` if it has edits; None outside a checkout."""
    if not (HOME / ".git").exists():
        return None
    command = ["git", "-C", str(HOME), "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    except FileNotFoundError:
        return None


def model_files(folder: Path) -> list[Path]:
    return [folder / name for name in ("config.json", "tokenizer.json", "model.safetensors")]
