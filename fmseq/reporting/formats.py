"""Writing a table as CSV, and its main columns as Markdown. Users' text is escaped in each."""

import re
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from fmseq.core.files import Json, write_text
from fmseq.reporting.tables import LABEL, OWN_METRICS, SWEPT

REHEARSAL = "This is a rehearsal, with a few updates and rows. Its figures are no results."

# The columns for display, each with its heading and number format.
SHOWN = {
    "src": ("Source", ""),
    "reference": ("Reference", ""),
    LABEL: ("System", ""),
    "runtime": ("Runtime", ""),
    "precision": ("Precision", ""),
    "data": ("Data", ""),
    "iteration": ("Iteration", "d"),
    "text": ("Candidate", ""),
    "noise": ("Noise", "g"),
    "time_difference": ("Time diff.", "g"),
    "draft": ("Drafter", ""),
    "tokens_per_pass": ("Tokens a pass", ".2f"),
    "passes": ("Passes", ".5g"),
    "sequential_passes": ("In sequence", ".1f"),
    "nll": ("NLL", ".3f"),
    "log_likelihood": ("Log-likelihood", ".3f"),
    "published_log_likelihood": ("Published log-likelihood", ".2f"),
    "bleu": ("BLEU", ".3f"),
    "bleu_shared": ("BLEU, shared rows", ".3f"),
    "rouge_l": ("ROUGE-L", ".3f"),
    "bertscore": ("BERTScore", ".3f"),
    "sacrebleu": ("sacreBLEU", ".1f"),
    "tokenized_bleu": ("Tokenised BLEU", ".2f"),
    "published_bleu": ("Published BLEU", ".2f"),
    "chrf": ("chrF", ".1f"),
    "wer": ("WER", ".3f"),
    "cer": ("CER", ".3f"),
    "error_rate": ("Error rate, %", ".2f"),
    "score_shared": ("Main metric, shared rows", ".3f"),
    "score": ("Main metric", ".3f"),
    "same_text": ("As in PyTorch", ".3f"),
    "exact_match": ("Exactly right", ".3f"),
    "broken_rate": ("Broken", ".3f"),
    "dist1": ("dist-1", ".3f"),
    "distinct": ("Distinct", ".1f"),
    "self_bleu": ("Self-BLEU", ".3f"),
    "length": ("Length", ".1f"),
    "source_bleu": ("Source BLEU", ".3f"),
    "repeat_rate": ("Repeats", ".3f"),
    "empty_rate": ("Empty", ".3f"),
    "train_minutes": ("Training, min", ",.1f"),
    "rows": ("Rows", "d"),
    "seconds_per_batch": ("Seconds a batch", ".3g"),
    "sentences_per_second": ("Sentences/s", ",.1f"),
    "characters_per_second": ("Characters/s", ",.0f"),
    "latency_ms": ("ms for one", ",.2f"),
    "latency_p95_ms": ("95th percentile", ",.2f"),
    "speed_up": ("Speed-up", ".2f"),
    "batch_speed_up": ("In batches", ".2f"),
    "load_seconds": ("Load, s", ".2f"),
    "size_mb": ("Size, MB", ",.1f"),
    "peak_memory_mb": ("Memory, MB", ",.0f"),
    "hardware": ("Hardware", ""),
}

_DETAILS = {
    "time_difference",
    "rouge_l",
    "dist1",
    "distinct",
    "self_bleu",
    "length",
    "source_bleu",
    "empty_rate",
}

# Control characters, some of which a terminal, LaTeX or `tabulate` would interpret.
_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f]")
# A spreadsheet that expects semicolons or tabs begins a cell after each of those too, and ignores our quotes.
_BEFORE_A_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"\0]{0,1000}+[=+\-@\uff1d\uff0b\uff0d\uff20\s])""")


def shown_columns(rows: list[Json]) -> list[str]:
    """The columns worth displaying: none that is empty, and no row counts if all systems have the same sentences."""
    if not rows:
        return []
    columns = [column for column in SHOWN if any(row.get(column) is not None for row in rows)]
    hidden = {"hardware"} if "bleu" in columns else set()
    hidden |= set() if "runtime" in columns else {"score", "batch_speed_up"}
    # Tables with columns of their own leave these to the CSV file.
    hidden |= _DETAILS if {"data", "nll", "draft"} & set(columns) else {"repeat_rate"}
    if len({row.get("rows") for row in rows} - {None}) == 1:
        hidden |= {"rows", "bleu_shared", "score_shared"}
    main = {row.get("metric") for row in rows}
    hidden |= (
        {"chrf", "wer", "cer", "error_rate"} - main - {"chrf" for row in rows if row.get("metric_set") == "unicode"}
    )
    hidden |= {"score_shared"} if main == {"bleu"} else set()
    own_metrics = (rows[0].get(OWN_METRICS) or "").split()
    swept = rows[0].get(SWEPT, [])
    columns = [column for column in columns if column not in {*hidden, *own_metrics, *swept}]
    return _inserted(_inserted(columns, swept, after=LABEL), own_metrics, after="exact_match")


def _inserted(columns: list[str], further: list[str], after: str) -> list[str]:
    place = columns.index(after) + 1 if after in columns else len(columns)
    return [*columns[:place], *further, *columns[place:]]


def heading(column: str) -> str:
    return SHOWN.get(column, (column, ""))[0]


def is_number(rows: list[Json], column: str) -> bool:
    return any(isinstance(row.get(column), int | float) for row in rows)


def cell(row: Json, column: str) -> str:
    """Format a cell for display, with the standard deviation over seeds if the row has one."""
    value = row.get(column)
    if value is None:
        return ""
    if column == "passes":
        value = round(value, 1)
    if isinstance(value, str):
        return _CONTROLS.sub("\ufffd", " ".join(value.split()))
    pattern = ""
    if column in SHOWN:
        pattern = SHOWN[column][1]
    elif isinstance(value, float):
        pattern = "g" if column in row.get(SWEPT, []) else ".3f"
    if (deviation := row.get(f"{column}_sd")) is None:
        return format(value, pattern)
    return f"{value:{pattern}} ± {deviation:{pattern}}"


def write_csv(path: Path, rows: list[Json], columns: list[str], is_rehearsal: bool = False) -> None:
    if is_rehearsal:
        rows, columns = [row | {"rehearsal": REHEARSAL} for row in rows], [*columns, "rehearsal"]
    frame = pd.DataFrame([[_csv_cell(row.get(column)) for column in columns] for row in rows], columns=columns)
    write_text(path, frame.to_csv(index=False, lineterminator="\r\n"))


def write_table(path: Path, rows: list[Json], columns: list[str], is_rehearsal: bool = False) -> None:
    """Write the table to `path`, a `.csv` file, and to an `.md` file beside it."""
    shown = shown_columns(rows)
    cells = [[re.sub(r"[\\`*_\[\]<>|&~$@:]", r"\\\g<0>", cell(row, column)) for column in shown] for row in rows]
    sides = ["right" if is_number(rows, column) else "left" for column in shown]
    markdown = tabulate(cells, list(map(heading, shown)), "pipe", disable_numparse=True, colalign=sides)
    if is_rehearsal:
        markdown = f"{REHEARSAL}\n\n{markdown}"
    write_text(path.with_suffix(".md"), f"{markdown}\n")
    write_csv(path, rows, columns, is_rehearsal)


def _csv_cell(value: object) -> str:
    """Format a CSV cell. A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return _BEFORE_A_FORMULA.sub("'", value)
    return "" if value is None else format(value, ".8g" if isinstance(value, float) else "")
