"""Rewrite the docs' tables from the CSV files in `docs/measured/`: `python docs/tables.py`.

The comment above such a table has the pattern of a row, and then a line for each label:

    <!-- Rows: | {label} | {runtime} | {sacrebleu:.1f} |
    One step: tatoeba/runtimes.csv, fmseq-fast, steps~1
    -->

A label gets every row of its file that has the words after the file, each as a cell or as a part of a setting.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
TABLE = re.compile(r"(?P<head><!-- Rows: (?P<pattern>.+)\n(?P<labels>(?:.+\n)+?)-->\n\n\|.+\n\|.+\n)(?:\|.+\n)*")


def rewritten(page: str, measured: Path = DOCS / "measured") -> str:
    def table(match: re.Match[str]) -> str:
        lines = match["labels"].splitlines()
        return match["head"] + "".join(row for line in lines for row in _rows(match["pattern"], line, measured))

    text, count = TABLE.subn(table, page)
    if count != page.count("<!-- Rows:"):
        raise ValueError("a `Rows:` comment has no table after it")
    return text


def _rows(pattern: str, line: str, measured: Path) -> Iterator[str]:
    label, choice = line.rsplit(": ", 1)
    name, *words = choice.split(", ")
    with (measured / name).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if {*row.values(), *row.get("setting", "").split("+")} >= {*words}]
    if not rows:
        raise ValueError(f"{name} has no row with {', '.join(words)}")
    for number, row in enumerate(rows):
        values = {column: _value(cell) for column, cell in row.items()}
        yield pattern.format(label="" if number else label, **values).replace("|  |", "| |") + "\n"


def _value(cell: str) -> float | str:
    try:
        return float(cell)
    except ValueError:
        return cell


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(rewritten(path.read_text()))
