"""A table's finished rows, with notes on those missing or out of date, and their summary for a terminal."""

from tabulate import tabulate

from fmseq.core.files import Json
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.own_tasks import BEST_SYSTEM
from fmseq.experiment.tables import MAIN, OF_ONE_SEED
from fmseq.metrics.scores import empty_warning
from fmseq.reporting.copying import no_better_than_copying
from fmseq.reporting.formats import REHEARSAL, cell, heading, shown_columns
from fmseq.reporting.labels import labels
from fmseq.reporting.published import yardstick
from fmseq.reporting.results import Results
from fmseq.reporting.tables import LABEL, SWEPT, read_table, row_status

TWO_SEEDS = (
    "Two seeds say little of their variance, so the intervals are wide: the seeds' standard error counts 12.7 times. "
    "With three seeds it counts 4.3 times, and with five 2.8 times."
)
_BRIEF = [
    *(LABEL, "draft", "tokens_per_pass", "passes", "time_difference"),
    *("bleu", "bleu_shared", "rouge_l", "sacrebleu", "chrf", "wer", "cer", "error_rate"),
    *(
        "exact_match",
        "broken_rate",
        "train_minutes",
        "rows",
        "sequential_passes",
        "latency_ms",
        "speed_up",
        "log_likelihood",
        "nll",
    ),
]


def on_disk(results: Results, table: str) -> tuple[list[DecodeId], list[Json], list[str]]:
    """Return a table's finished decodes, their rows of values, and sentences on the decodes that are missing."""
    by_status: dict[str | None, list[DecodeId]] = {None: []}
    for row in results.rows(table):
        by_status.setdefault(row_status(results, row, table), []).append(row)
    ready = by_status.pop(None)
    missing = [f"{status}: {'; '.join(labels(results.plan, rows).values())}" for status, rows in by_status.items()]
    return ready, read_table(results, table, ready), missing


def table_notes(results: Results, table: str, rows: list[Json]) -> list[str]:
    """Sentences on the best test row by the main metric, on a published figure for the task, and on too few seeds."""
    metric = results.metric
    notes = []
    test_rows = [row for row in rows if row.get("split") == "test"]
    if table == MAIN and (choice := results.choice()):
        notes.append(f"Use {results.model(BEST_SYSTEM).folder}. It is {choice}.")
    elif len(test_rows) > 1:
        best = max(test_rows, key=lambda row: metric.sign * row["score_shared"])
        if sum(row["score_shared"] == best["score_shared"] for row in test_rows) == 1:
            notes.append(f'By {metric.title}, the task\'s main metric, "{best[LABEL]}" has the best score.')
    if table == MAIN and (text := yardstick(results.plan, results.task)):
        notes.append(text)
    if any(row.get("seeds") == 2 for row in rows):
        notes.append(TWO_SEEDS)
    return notes


def warnings_about(rows: list[Json]) -> list[str]:
    notes = [f"The data is {row['data_note']}." for row in rows if row.get("data_note")]
    for row in rows:
        if warning := empty_warning(row.get("empty_rate") or 0):
            notes.append(f"{row[LABEL]}: {warning}")
        if count := row.get("truncated_sources"):
            notes.append(f"{row[LABEL]}: {count:g} of {row['rows']:g} sources were too long, and were truncated.")
    return list(dict.fromkeys(notes))


def summary(results: Results, table: str) -> str:
    ready, rows, missing = on_disk(results, table)
    swept = [column for row in rows for column in row.get(SWEPT, [])]
    brief = {*_BRIEF, *results.plan.own_metrics(results.task), *swept}
    columns = [column for column in shown_columns(rows) if column in brief or table in OF_ONE_SEED]
    cells = [[cell(row, column) for column in columns] for row in rows]
    lines = [
        f"\n{results.task}: {table}",
        tabulate(cells, list(map(heading, columns)), "plain", disable_numparse=True),
        *table_notes(results, table, rows),
        *missing,
    ]
    lines += [REHEARSAL] if results.plan.config.rehearsal else []
    lines += [f"warning: {warning}" for warning in warnings_about(rows)]
    lines += no_better_than_copying(results, ready) if table == "main" else []
    if any(row.get("metric_set") == "unicode" for row in rows):
        lines.append("The metrics are the unicode set: in a script without spaces, each character counts as a word.")
    if any(row.get("metric_set") == "whitespace" for row in rows):
        lines.append("The metrics are the whitespace set: every space, line break and indentation counts.")
    if (report := results.plan.results / "report.html").exists():
        lines.append(f"\nThe report is {report}")
    return "\n".join(lines)
