"""A table as LaTeX to paste into a paper: chosen columns and names, the best in bold, and significance marks."""

import re
from pathlib import Path

from tabulate import LATEX_ESCAPE_RULES

from fmseq.core.files import Json, write_text
from fmseq.experiment.config import Latex
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.tables import OF_ONE_SEED, OF_TEXTS
from fmseq.reporting.formats import REHEARSAL, cell, heading, is_number, shown_columns
from fmseq.reporting.results import Results
from fmseq.reporting.significance import paired_tests, signs
from fmseq.reporting.tables import LABEL

MARKS = {1: "$^{*}$", -1: r"$^{\dagger}$", 0: ""}
_ESCAPES = str.maketrans(LATEX_ESCAPE_RULES | {"±": r"$\pm$", "|": r"\textbar{}"})


def write_latex(path: Path, results: Results, table: str, rows: list[Json]) -> None:
    config = results.plan.config
    style = config.latex if table not in OF_TEXTS else Latex(names=config.latex.names)
    columns = _columns(rows, style)
    baseline = _baseline(results, table, style)
    notes = [REHEARSAL] if config.rehearsal else []
    marks = None
    if baseline and table not in OF_ONE_SEED:
        marks = [_marks(results, row, baseline, columns) for row in results.rows(table)]
        notes.append(f"% * better and \\dagger worse than {baseline}, with p < 0.05 in a paired bootstrap")
    write_text(path, "\n\n".join([*notes, tabular(rows, columns, style.names, signs(results), marks)]))


def tabular(
    rows: list[Json],
    columns: list[str],
    names: dict[str, str],
    directions: dict[str, int],
    marks: list[dict[str, int]] | None = None,
) -> str:
    """Format the rows as a `tabular`.

    `directions` is 1 for a column in which higher is better. A row's `marks` are 1 for a column in which it beats the
    baseline, and -1 for one in which it loses.
    """
    best = {column: _best(rows, column, sign) for column in columns if (sign := directions.get(column))}

    def text(index: int, column: str) -> str:
        mean, *spread = _escaped(cell(rows[index], column)).split(r" $\pm$ ", 1)
        mean = rf"\textbf{{{mean}}}" if index in best.get(column, []) else mean
        return r" $\pm$ ".join([mean, *spread]) + MARKS[marks[index].get(column, 0) if marks else 0]

    headings = [_escaped(cell({"text": names.get(column, heading(column))}, "text")) for column in columns]
    cells = [[text(index, column) for column in columns] for index in range(len(rows))]
    # After a row's `\\`, LaTeX would read an opening bracket or star as that command's argument.
    header, *body = (" " + re.sub(r"^(?=[\[*])", "{}", " & ".join(line)) + r" \\" for line in [headings, *cells])
    sides = "".join("r" if is_number(rows, column) else "l" for column in columns) or "l"
    lines = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _baseline(results: Results, table: str, style: Latex) -> DecodeId | None:
    """The table's row that `latex.baseline` names, in whichever order that name gives its values."""
    if not style.baseline:
        return None
    system, setting = style.baseline.split("/")
    (wanted,) = DecodeId(results.task, system, "test", setting).expand({})
    return next((row for row in results.rows(table) if str(row) == str(wanted)), None)


def _columns(rows: list[Json], style: Latex) -> list[str]:
    """A table with none of the chosen columns keeps its usual ones."""
    chosen = [column for column in style.columns or [] if any(row.get(column) is not None for row in rows)]
    names = [name for name in (LABEL, "runtime", "precision") if rows and name in rows[0]]
    return list(dict.fromkeys([*names, *chosen] if chosen else shown_columns(rows)))


def _best(rows: list[Json], column: str, sign: int) -> list[int]:
    """The rows that show the best value, among those of one split that were scored on the most sentences."""
    split = "test" if any(row.get("split") == "test" for row in rows) else rows[0].get("split")
    scored = {index: row for index, row in enumerate(rows) if row.get(column) is not None and row.get("split") == split}
    most = max((row.get("rows") or 0 for row in scored.values()), default=0)
    values = {index: row[column] for index, row in scored.items() if (row.get("rows") or 0) == most}
    if len(values) < 2:
        return []
    best = cell({column: max(values.values(), key=lambda value: sign * value)}, column)
    return [index for index, value in values.items() if cell({column: value}, column) == best]


def _marks(results: Results, row: DecodeId, baseline: DecodeId, columns: list[str]) -> dict[str, int]:
    if row == baseline or row.split != baseline.split:
        return {}
    tests = paired_tests(results, results.plan.for_each_seed(row), results.plan.for_each_seed(baseline), columns)
    return {column: signs(results)[column] * test.direction for column, test in tests.items()}
