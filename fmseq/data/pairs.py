"""The package's own files of pairs, and the splits of the built-in corpora. Users' files are read by `reading`."""

import hashlib
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from fmseq.core.files import read_jsonl, write_jsonl
from fmseq.core.text_files import text_field

Pair = tuple[str, str]
Item = TypeVar("Item")

HELD_OUT_SOURCES = 1000


def read_pairs(path: Path) -> Iterator[Pair]:
    for place, row in read_jsonl(path):
        yield text_field(row, "src", place), text_field(row, "trg", place)


def write_pairs(path: Path, pairs: Iterable[Pair]) -> None:
    write_jsonl(path, ({"src": source, "trg": target} for source, target in pairs))


@cache
def pronunciations(dictionary: Path) -> dict[str, list[Pair]]:
    """The `g2p` splits: words of 3 to 12 letters a-z with their first pronunciation, without stress marks."""
    entries = re.findall(r"^([a-z]{3,12}) ([^#\n]+)", dictionary.read_text(encoding="utf-8"), re.MULTILINE)
    return hold_out((word, re.sub(r"\d", "", phones).strip()) for word, phones in entries)


def hold_out(pairs: Iterable[Pair]) -> dict[str, list[Pair]]:
    """Split off a fixed number of sources, by hash, for each of valid and test. Each keeps only its first target."""
    ordered = sorted(dict.fromkeys(pairs), key=lambda pair: digest(pair[0]))
    held: dict[str, str] = {}
    for source, target in ordered:
        if len(held) < 2 * HELD_OUT_SOURCES:
            held.setdefault(source, target)
    held_pairs = list(held.items())
    train = [pair for pair in ordered if pair[0] not in held]
    return {"valid": held_pairs[:HELD_OUT_SOURCES], "test": held_pairs[HELD_OUT_SOURCES:], "train": train}


def stratified_sample(rows: Sequence[Item], count: int) -> list[Item]:
    """Take a fixed row from each of `count` equal stretches, because a sorted file's first rows are not typical."""
    if len(rows) <= count:
        return list(rows)
    draw = random.Random(0)
    bounds = [number * len(rows) // count for number in range(count + 1)]
    return [rows[start + int(draw.random() * (stop - start))] for start, stop in pairwise(bounds)]


def reservoir_sample(rows: Iterable[Item], count: int) -> list[Item]:
    """A uniform sample of rows that need not fit into memory."""
    sample: list[Item] = []
    draw = random.Random(0)
    for index, row in enumerate(rows):
        if index < count:
            sample.append(row)
        elif (place := draw.randint(0, index)) < count:
            sample[place] = row
    return sample


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
