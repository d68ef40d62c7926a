"""Write README.md and docs/results.md from docs/templates/ and the files in docs/measured/: `python docs/tables.py`.

A *choice* is a CSV or JSON Lines file, and words that a row must have: a cell, `column=cell` or a part of a setting.
In a template, the comment above a table's header has the pattern of a row, and then each label with its choice:

    <!-- Rows: | {label} | {runtime} | {sacrebleu:.1f} |
    One step: tatoeba/runtimes.csv, fmseq-fast, steps~1
    -->

A figure in a sentence is a comment with its pattern and its choice of one row. With ` / `, it is the ratio of two rows:

    <!-- {speed_up:.1f}: tatoeba/runtimes.csv, fmseq-fast, steps~1, int8 -->
"""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parent
# Each page by its template.
PAGES = {DOCS / "templates/README.md": DOCS.parent / "README.md", DOCS / "templates/results.md": DOCS / "results.md"}
TABLE = re.compile(r"<!-- Rows: (?P<pattern>.+)\n(?P<labels>(?:.+\n)+?)-->\n\n(?P<header>\|.+\n\|.+\n)")
FIGURE = re.compile(r"<!-- (?P<pattern>\{\S+\}): (?P<choices>.+?) -->")


def filled(template: str, measured: Path = DOCS / "measured") -> str:
    def table(match: re.Match[str]) -> str:
        lines = match["labels"].splitlines()
        return match["header"] + "".join(row for line in lines for row in _rows(match["pattern"], line, measured))

    text = FIGURE.sub(lambda match: _figure(match["pattern"], match["choices"], measured), TABLE.sub(table, template))
    if "<!--" in text:
        raise ValueError(f"this comment is neither a table nor a figure: {text[text.index('<!--') :][:80]}")
    return text


def page_of(template: Path) -> str:
    note = f"<!-- Edit docs/templates/{template.name}, and run `python docs/tables.py` to write this page. -->"
    return f"{filled(template.read_text())}\n{note}\n"


def typed_figures(template: str) -> set[str]:
    """What looks like a measurement, and comes from no file."""
    text = FIGURE.sub("", TABLE.sub("", template))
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
    for template, page in PAGES.items():
        page.write_text(page_of(template))
