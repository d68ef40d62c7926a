"""The rows of each table and figure."""

from fmseq.errors import UserError
from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.own_tasks import (
    COMPARISONS,
    DEFAULT_SYSTEM,
    PAPERS_SYSTEM,
    leaves_out_the_papers,
)
from fmseq.experiments.plan import Plan
from fmseq.experiments.recipes import ancestry, look_up

SPEED, NAR, LIKELIHOOD, DRAFTS, RUNTIMES = "speed", "nar", "likelihood", "drafts", "runtimes"
# The tables of texts, and those that are not about quality: they show the first seed, and need no BERTScore.
OF_TEXTS = ("samples", "iterations")
OF_ONE_SEED = (SPEED, RUNTIMES, *OF_TEXTS)
# The figures that draw the table of the same name.
OF_A_TABLE = ("steps", "time_difference", SPEED, NAR, LIKELIHOOD, DRAFTS, RUNTIMES)
# The figures and tables that run a network for a measurement of their own.
TIMED = (SPEED, NAR, RUNTIMES)
PROBED = ("velocity", "rounding", "paths", LIKELIHOOD, *TIMED)


def table_rows(plan: Plan, task: str, table: str) -> list[DecodeId]:
    """A table's decodes. `fmseq/mbr` is that decode's grid on the test split; `fmseq/valid/mbr` is its sweep."""
    entries = _entries_for(plan, task, table, look_up(plan.config.tables, table, "table"))
    entries += [*plan.task(task).main, *_added(plan, task)] if table == "main" else []
    return _decodes(plan, task, entries, f"config: tables.{table}")


def system_of(entry: str) -> str:
    return entry.partition("/")[0]


def _entries_for(plan: Plan, task: str, name: str, entries: list[str]) -> list[str]:
    """On a user's task, the default system stands for the paper's in a comparison that has both."""
    replaces = name in COMPARISONS and DEFAULT_SYSTEM in map(system_of, entries)
    hidden = PAPERS_SYSTEM if replaces and leaves_out_the_papers(plan.config, task) else None
    return [entry for entry in entries if system_of(entry) != hidden]


def _added(plan: Plan, task: str) -> list[str]:
    """Entries for the systems that no table names: those of the one that it extends, and its further decodes."""
    config, entries = plan.config, []
    named = {system_of(entry) for listed in config.tables.values() for entry in listed}
    for system in (system for system in plan.systems(task) if system not in named):
        decodes, theirs = list(plan.recipe(task, system).decodes), []
        for parent in ancestry(config, system):
            if rows := [entry for entry in config.tables["main"] if system_of(entry) == parent]:
                theirs = [system + entry.removeprefix(parent) for entry in rows]
                decodes = [name for name in decodes if name not in plan.recipe(task, parent).decodes]
        entries += [*theirs, *(f"{system}/{name}" for name in decodes)]
    # On a user's task, a baseline that only other tables name shows its first decode.
    others = named - set(map(system_of, config.tables["main"])) if not plan.task(task).benchmark else set()
    baselines = [system for system in plan.systems(task) if system in others and config.systems[system].baseline]
    return entries + [f"{system}/{next(iter(plan.recipe(task, system).decodes))}" for system in baselines]


def figure_rows(plan: Plan, task: str, figure: str) -> list[DecodeId]:
    """A figure's decodes. In a figure about weights, a row is just a system, and its setting is empty."""
    if figure in OF_A_TABLE:
        return table_rows(plan, task, figure)
    entries = look_up({str(name): each for name, each in plan.config.figures.items()}, figure, "figure")
    if figure == "paths":
        return _decodes(plan, task, entries, "config: figures.paths")
    for system in entries:
        look_up(plan.config.systems, system, "system", f"config: figures.{figure}")
    shown = [system for system in _entries_for(plan, task, figure, entries) if system in plan.systems(task)]
    return [DecodeId(task, system, "valid", "") for system in shown]


def _decodes(plan: Plan, task: str, entries: list[str], place: str) -> list[DecodeId]:
    chosen = plan.systems(task)
    rows: list[DecodeId] = []
    for entry in entries:
        match entry.split("/"):
            case [system, *settings] if len(settings) < 2:
                named = [DecodeId(task, system, "test", each) for each in settings or plan.recipe(task, system).decodes]
                decodes = [
                    row for each in named for row in each.expand(plan.named_decode(task, system, each.name).grid)
                ]
            case [system, "valid", name]:
                decodes = plan.trials(task, system, name)
            case _:
                raise UserError(f"{place}: {entry!r} is none of system, system/decode and system/valid/decode")
        if system in chosen:
            rows += [row for row in decodes if row.values.get("draft") not in plan.config.systems.keys() - {*chosen}]
    return list(dict.fromkeys(rows))


def rows_of(plan: Plan, task: str, name: str) -> list[DecodeId]:
    """The decodes of a table or a figure."""
    look_up({**plan.config.tables, **{str(each): [] for each in plan.config.figures}}, name, "table or figure")
    return (table_rows if name in plan.config.tables else figure_rows)(plan, task, name)
