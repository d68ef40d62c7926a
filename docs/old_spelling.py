"""Make the spelling task of docs/results.md: `python docs/old_spelling.py results/multi30k/data/train.jsonl pairs.csv`.

The targets are 7,000 of Multi30k's German captions. The sources are the same captions in an invented old spelling.
"""

import csv
import json
import random
import re
import sys
from pathlib import Path

ROWS = 7000
# A pattern, its old spelling, and the chance that a writer uses that spelling.
RULES = [
    (r"ei", "ey", 0.5),
    (r"^u", "v", 0.6),
    (r"^i(?=[hnm])", "j", 0.3),
    (r"(?<=[ae])u", "w", 0.25),
    (r"t(?=[aeiouäü])", "th", 0.3),
    (r"(?<=[lnr])k", "ck", 0.6),
    (r"(?<=[lnr])z", "tz", 0.6),
    (r"f$", "ff", 0.5),
    (r"(?<=[aeiou])m$", "mb", 0.3),
    (r"d$", "dt", 0.3),
    (r"ä", "e", 0.5),
    (r"ie", "i", 0.25),
    (r"(?<=[aeou])h(?=[lmnr])", "", 0.5),
    (r"([lmnt])\1", r"\1", 0.25),
    (r"ß", "s", 0.5),
    (r"^K", "C", 0.3),
]
LOWER_CASE = 0.2
# The share of the captions that are modern already.
MODERN = 0.1
draw = random.Random(0)


def old_word(word: str) -> str:
    for pattern, spelling, chance in RULES:
        if draw.random() < chance:
            word = re.sub(pattern, spelling, word)
    return word.lower() if draw.random() < LOWER_CASE else word


def old_text(text: str) -> str:
    return text if draw.random() < MODERN else re.sub(r"\w+", lambda word: old_word(word[0]), text)


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    captions = [json.loads(line)["src"] for line in draw.sample(lines, ROWS)]
    with Path(sys.argv[2]).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("source", "target"), *((old_text(text), text) for text in captions)])
