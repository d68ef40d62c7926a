"""The rows of each table."""

from pathlib import Path

from fmseq.errors import UserError
from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan, Result
from fmseq.experiments.recipes import look_up


def table_rows(plan: Plan, task: str, table: str) -> list[DecodeId]:
    """`fmseq/mbr` is every point of that decode's grid on the test split; `fmseq/valid/mbr` is its tuning sweep."""
    chosen = plan.systems(task)
    rows: list[DecodeId] = []
    for entry in look_up(plan.config.tables, table, "table"):
        match entry.split("/"):
            case [system, setting]:
                decode = DecodeId(task, system, "test", setting)
                decodes = decode.expand(plan.named_decode(task, system, decode.name).grid)
            case [system, "valid", name]:
                decodes = plan.trials(task, system, name)
            case _:
                raise UserError(f"config: tables.{table}: {entry!r} is neither system/decode nor system/valid/decode")
        if system in chosen:
            rows += decodes
    return list(dict.fromkeys(rows))


def row_results(plan: Plan, row: DecodeId) -> list[Result]:
    """The records that a table's row is read from. Tuning goes by BLEU, so validation rows get no BERTScore."""
    with_bertscore = plan.task(row.task).bertscore and row.split == "test"
    return [plan.scores(row), *([plan.bertscore(row)] if with_bertscore else [])]


def table_inputs(plan: Plan, task: str, table: str) -> list[Path]:
    return [result.path for row in table_rows(plan, task, table) for result in row_results(plan, row)]
