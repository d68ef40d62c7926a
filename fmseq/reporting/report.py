"""The HTML report and the terminal summary. Both show whatever is on disk, and mark what is missing or out of date."""

import base64
import itertools
from pathlib import Path

import jinja2
import pandas as pd
import yaml

from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan
from fmseq.experiments.tables import row_results, table_rows
from fmseq.files import HOME, Json, commit, read_jsonl, read_record, write_text
from fmseq.metrics.scores import empty_warning
from fmseq.reporting.tables import name_row, read_row

SAMPLES = 8
_SUMMARY = ["system", "setting", "passes", "time_difference", "bleu", "rouge_l", "exact_match", "empty_rate"]


def write_report(plan: Plan) -> Path:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HOME / "workflow"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = templates.get_template("report.html.j2").render(
        tasks=[_section(plan, task) for task in plan.config.tasks if plan.data(task).path.exists()],
        captions=yaml.safe_load((HOME / "workflow" / "captions.yaml").read_bytes()),
        commit=commit(),
    )
    write_text(plan.results / "report.html", page)
    return plan.results / "report.html"


def summary(plan: Plan, task: str, table: str) -> str:
    rows = [_row(plan, row) for row in table_rows(plan, task, table)]
    columns = [*_SUMMARY, "status"] if any("status" in row for row in rows) else _SUMMARY
    cells = [[_cell(column, row.get(column)) for column in columns] for row in rows]
    lines = [f"\n{task}: {table}", pd.DataFrame(cells, columns=columns).to_string(index=False)]
    lines += [f"warning: {warning}" for warning in _warnings(rows)]
    if (report := plan.results / "report.html").exists():
        lines.append(f"\nThe report is {report}")
    return "\n".join(lines)


def _cell(column: str, value: object) -> str:
    if isinstance(value, float):
        return format(value, "g" if column in ("passes", "time_difference") else ".3f")
    return "" if value is None else str(value)


def _status(plan: Plan, row: DecodeId) -> str | None:
    results = [plan.data(row.task), plan.model(row.task, row.system), *row_results(plan, row)]
    if not all(result.path.exists() for result in results):
        return "not run"
    return None if all(result.is_current() for result in results) else "out of date"


def _row(plan: Plan, row: DecodeId) -> Json:
    status = _status(plan, row)
    return name_row(row) | {"status": status} if status else read_row(plan, row)


def _warnings(rows: list[Json]) -> list[str]:
    notes = [f"The data is {row['data_note']}." for row in rows if row.get("data_note")]
    for row in rows:
        if warning := empty_warning(row.get("empty_rate") or 0):
            notes.append(f"{row['system']}/{row['setting']}: {warning}")
    return list(dict.fromkeys(notes))


def _section(plan: Plan, task: str) -> Json:
    folder = plan.results / task
    shown = [name for name in plan.config.tables if name == "main" or (folder / f"{name}.csv").exists()]
    decodes = {name: table_rows(plan, task, name) for name in shown}
    rows = {row: _row(plan, row) for row in dict.fromkeys(itertools.chain(*decodes.values()))}
    ready = [row for row, values in rows.items() if "status" not in values]
    records = [result.read() for row in ready for result in row_results(plan, row)]
    return {
        "name": task,
        "size": plan.task(task).size,
        "data": read_record(plan.data(task).path),
        "warnings": _warnings(list(rows.values())),
        "tables": {name: [rows[row] for row in decodes[name]] for name in shown},
        "missing": [folder / f"{name}.csv" for name in plan.config.tables if name not in shown],
        "figure": _figure(folder) if "steps" in decodes and set(decodes["steps"]) <= set(ready) else None,
        "samples": _samples(plan, [row for row in decodes.get("main", []) if row in ready and row.split == "test"]),
        "models": {row.system: plan.model(task, row.system).read() for row in ready},
        "signatures": {name: text for record in records for name, text in record["signatures"].items()},
    }


def _figure(folder: Path) -> str | None:
    path = folder / "figures" / "steps.png"
    is_current = path.exists() and path.stat().st_mtime >= (folder / "steps.csv").stat().st_mtime
    return base64.b64encode(path.read_bytes()).decode() if is_current else None


def _samples(plan: Plan, rows: list[DecodeId]) -> Json:
    """The first test rows, whatever their quality."""
    files = {f"{row.system}/{row.setting}": plan.decode(row).folder / "selected.jsonl" for row in rows}
    return {
        name: [values for _, values in itertools.islice(read_jsonl(path), SAMPLES)]
        for name, path in files.items()
        if path.exists()
    }
