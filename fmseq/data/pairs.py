"""Reading, writing and splitting pairs of texts."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from fmseq.files import read_jsonl, text_field, write_jsonl

Pair = tuple[str, str]

HELD_OUT_SOURCES = 1000
# Of every 100 sources in a single file, by hash.
HELD_OUT_PERCENT = 5


def read_pairs(path: Path, source: str = "src", target: str = "trg") -> Iterator[Pair]:
    for place, row in read_jsonl(path):
        yield text_field(row, source, place), text_field(row, target, place)


def write_pairs(path: Path, pairs: Iterable[Pair]) -> None:
    write_jsonl(path, ({"src": source, "trg": target} for source, target in pairs))


def split_of(source: str) -> str:
    """The same source always lands in the same split, whatever else the file holds."""
    bucket = int.from_bytes(_digest(source)[:8]) % 100 // HELD_OUT_PERCENT
    return {0: "valid", 1: "test"}.get(bucket, "train")


@cache
def pronunciations(dictionary: Path) -> dict[str, list[Pair]]:
    """The `g2p` splits: words of 3 to 12 letters a-z with their first pronunciation, without stress marks."""
    entries = re.findall(r"^([a-z]{3,12}) ([^#\n]+)", dictionary.read_text(encoding="utf-8"), re.MULTILINE)
    return hold_out((word, re.sub(r"\d", "", phones).strip()) for word, phones in entries)


def hold_out(pairs: Iterable[Pair]) -> dict[str, list[Pair]]:
    """A fixed number of sources, by hash, for each of valid and test. Those keep their first target alone."""
    ordered = sorted(dict.fromkeys(pairs), key=lambda pair: _digest(pair[0]))
    held: dict[str, str] = {}
    for source, target in ordered:
        if len(held) < 2 * HELD_OUT_SOURCES:
            held.setdefault(source, target)
    first, train = list(held.items()), [pair for pair in ordered if pair[0] not in held]
    return {"valid": first[:HELD_OUT_SOURCES], "test": first[HELD_OUT_SOURCES:], "train": train}


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
