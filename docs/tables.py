"""Rewrite the docs' measured figures from the files in `docs/measured/`: `python docs/tables.py`.

A *choice* is a CSV or JSON Lines file, and words that a row must have: a cell, `column=cell` or a part of a setting.
The comment above a table has the pattern of a row, and then each label with its choice:

    <!-- Rows: | {label} | {runtime} | {sacrebleu:.1f} |
    One step: tatoeba/runtimes.csv, fmseq-fast, steps~1
    -->

A figure in a sentence has its pattern and its choice of one row behind it. With ` / `, it is the ratio of two rows:

    2.1<!-- {speed_up:.1f}: tatoeba/runtimes.csv, fmseq-fast, steps~1, int8 -->
"""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
TABLE = re.compile(r"(?P<head><!-- Rows: (?P<pattern>.+)\n(?P<labels>(?:.+\n)+?)-->\n\n\|.+\n\|.+\n)(?:\|.+\n)*")
FIGURE = re.compile(r"[-+]?\d[\d.,]*%?(?P<comment><!-- (?P<pattern>\{\S+\}): (?P<choices>.+?) -->)")


def rewritten(page: str, measured: Path = DOCS / "measured") -> str:
    def table(match: re.Match[str]) -> str:
        lines = match["labels"].splitlines()
        return match["head"] + "".join(row for line in lines for row in _rows(match["pattern"], line, measured))

    def figure(match: re.Match[str]) -> str:
        return _figure(match["pattern"], match["choices"], measured) + match["comment"]

    text, tables = TABLE.subn(table, page)
    text, figures = FIGURE.subn(figure, text)
    if tables != page.count("<!-- Rows:") or figures != page.count("<!-- {"):
        raise ValueError("a `Rows:` comment has no table after it, or a pattern no figure before it")
    return text


def typed_figures(page: str) -> set[str]:
    """What looks like a measurement, and comes from no file."""
    text = FIGURE.sub("", TABLE.sub("", page))
    text = re.sub(r"```.*?```|`[^`]*`|\]\([^)]*\)", "", text, flags=re.DOTALL)
    units = r"%|\N{MULTIPLICATION SIGN}|\s+(?:times|minutes|hours|seconds|ms|passes|points|[MG]B)\b"
    return set(re.findall(rf"\d+\.\d+|\d+(?:{units})|(?<=\| )[\d,]+(?= \|)", text))


def _rows(pattern: str, line: str, measured: Path) -> Iterator[str]:
    label, choice = line.rsplit(": ", 1)
    for number, row in enumerate(_chosen(choice, measured)):
        text = pattern.format(label="" if number else label, **row)
        yield text.replace("|  |", "| |").replace("~", r"\~") + "\n"  # Two tildes would strike out what is between.


def _figure(pattern: str, choices: str, measured: Path) -> str:
    found = [_chosen(choice, measured) for choice in choices.split(" / ")]
    if any(len(rows) > 1 for rows in found):
        raise ValueError(f"several rows fit {choices}")
    (values,), *divisors = found
    for (divisor,) in divisors:
        values = {name: values[name] / each for name, each in divisor.items() if isinstance(each, float) and each}
    return pattern.format(**values)


def _chosen(choice: str, measured: Path) -> list[dict[str, Any]]:
    name, *words = choice.split(", ")
    with (measured / name).open(newline="") as file:
        rows = list(map(json.loads, file) if name.endswith(".jsonl") else csv.DictReader(file))
    rows = [row for row in rows if _words(row) >= {*words}]
    if not rows:
        raise ValueError(f"{name} has no row with {', '.join(words)}")
    return [{column: _value(cell) for column, cell in row.items()} for row in rows]


def _words(row: dict[str, Any]) -> set[str]:
    named = [f"{column}={cell}" for column, cell in row.items()]
    return {*map(str, row.values()), *named, *row.get("setting", "").split("+")}


def _value(cell: Any) -> Any:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return cell


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(rewritten(path.read_text()))
