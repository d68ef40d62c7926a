"""Reading pairs of texts."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from fmseq.errors import UserError
from fmseq.files import read_jsonl, text_field

Pair = tuple[str, str]

HELD_OUT_WORDS = 1000
# Of every 100 sources in a single file, by hash.
HELD_OUT_PERCENT = 5


def read_pairs(path: Path, source: str = "src", target: str = "trg") -> Iterator[Pair]:
    for place, row in read_jsonl(path):
        yield text_field(row, source, place), text_field(row, target, place)


def split_of(source: str) -> str:
    """The same source always lands in the same split, whatever else the file holds."""
    bucket = int.from_bytes(_digest(source)[:8]) % 100 // HELD_OUT_PERCENT
    return {0: "valid", 1: "test"}.get(bucket, "train")


@cache
def pronunciations(dictionary: Path) -> dict[str, list[Pair]]:
    """The `g2p` splits: words of 3 to 12 letters a-z with their first pronunciation, without stress marks."""
    entries = re.findall(r"^([a-z]{3,12}) ([^#\n]+)", dictionary.read_text(encoding="utf-8"), re.MULTILINE)
    if len(entries) <= 2 * HELD_OUT_WORDS:
        raise UserError(f"{dictionary}: not the CMU Pronouncing Dictionary")
    pairs = [(word, re.sub(r"\d", "", phones).strip()) for word, phones in entries]
    pairs.sort(key=lambda pair: _digest(pair[0]))
    held = HELD_OUT_WORDS
    return {"valid": pairs[:held], "test": pairs[held : 2 * held], "train": pairs[2 * held :]}


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
