"""Quality tables. They all have the same columns, and what was not measured is empty."""

import pandas as pd

from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan
from fmseq.experiments.tables import row_results, table_rows
from fmseq.files import Json, write_text

COLUMNS = [
    *("system", "setting", "size", "steps", "time_difference", "candidates", "passes"),
    *("bleu", "bleu_low", "bleu_high", "rouge_l", "bertscore", "dist1", "length", "sacrebleu", "exact_match"),
    *("source_bleu", "empty_rate", "parameters", "updates", "train_minutes", "hardware"),
    *("split", "rows", "data_note", "key"),
]
_COUNTS = ["steps", "candidates", "parameters", "updates", "rows"]


def read_row(plan: Plan, row: DecodeId) -> Json:
    """Reading a record that was made from other settings or data than the plan's is an error."""
    scores, *others = (result.read() for result in row_results(plan, row))
    model = plan.model(row.task, row.system).read()
    values = model | scores | scores["settings"] | name_row(row) | {"data_note": plan.data(row.task).read()["note"]}
    for record in (scores, *others):
        values |= record["metrics"]
    return {column: values.get(column) for column in COLUMNS}


def name_row(row: DecodeId) -> Json:
    return {"system": row.system, "setting": row.setting, "split": row.split}


def tabulate(plan: Plan, task: str, table: str) -> None:
    frame = pd.DataFrame([read_row(plan, row) for row in table_rows(plan, task, table)], columns=COLUMNS)
    text = frame.astype(dict.fromkeys(_COUNTS, "Int64")).to_csv(index=False, float_format="%.8g", lineterminator="\n")
    write_text(plan.results / task / f"{table}.csv", text)
