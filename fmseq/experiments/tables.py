"""The rows of each table, and the files of each named target."""

from pathlib import Path

from fmseq.errors import UserError
from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan, Result
from fmseq.experiments.recipes import BUILT_IN_SIZES, look_up


def table_rows(plan: Plan, task: str, table: str) -> list[DecodeId]:
    """`fmseq/mbr` is every point of that decode's grid on the test split; `fmseq/valid/mbr` is its tuning sweep."""
    chosen = plan.task(task).systems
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
        if chosen is None or system in chosen:
            rows += decodes
    return list(dict.fromkeys(rows))


def row_results(plan: Plan, row: DecodeId) -> list[Result]:
    """The records that a table's row is read from. Tuning goes by BLEU, so validation rows get no BERTScore."""
    with_bertscore = plan.task(row.task).bertscore and row.split == "test"
    return [plan.scores(row), *([plan.bertscore(row)] if with_bertscore else [])]


def table_inputs(plan: Plan, task: str, table: str) -> list[Path]:
    return [result.path for row in table_rows(plan, task, table) for result in row_results(plan, row)]


def target_files(plan: Plan, targets: list[str]) -> list[Path]:
    """The tables and figures of named targets. With none named: those of the user's own tasks, or else the demo's."""
    wanted = [entry for name in targets for entry in look_up(plan.config.targets, name, "target").items()]
    if not targets:
        demo = look_up(plan.config.targets, "demo", "target")
        tables = [table for tables in demo.values() for table in tables]
        wanted = [(task, tables) for task in plan.config.tasks if task not in BUILT_IN_SIZES] or list(demo.items())
    files = []
    for task, tables in wanted:
        files += [plan.results / task / f"{table}.csv" for table in tables]
        files += [plan.results / task / "figures" / "steps.png"] if "steps" in tables else []
    return list(dict.fromkeys(files))
