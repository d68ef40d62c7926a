"""The rows of each table and figure."""

from functools import cache

from fmseq.core.errors import UserError
from fmseq.core.settings import look_up
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.layers import ancestry
from fmseq.experiment.loading import built_in
from fmseq.experiment.own_tasks import (
    BEST_SYSTEM,
    COMPARISONS,
    DEFAULT_SYSTEM,
    PAPERS_SYSTEM,
    leaves_out_the_papers,
)
from fmseq.experiment.plan import Plan

MAIN, SPEED, NAR, LIKELIHOOD, DRAFTS, RUNTIMES = "main", "speed", "nar", "likelihood", "drafts", "runtimes"
PATHS = "paths"
# The tables of texts, and those that are not about quality: they show the first seed, and need no BERTScore.
OF_TEXTS = ("samples", "iterations")
OF_ONE_SEED = (SPEED, RUNTIMES, *OF_TEXTS)
# The figures that draw the table of the same name.
OF_A_TABLE = ("steps", "time_difference", SPEED, NAR, LIKELIHOOD, DRAFTS, RUNTIMES)
# The figures and tables that run a network for a measurement of their own.
TIMED = (SPEED, NAR, RUNTIMES)
PROBED = ("velocity", "rounding", PATHS, LIKELIHOOD, *TIMED)
# The tables that a system joins unasked.
JOINED = (MAIN, "samples", "steps", SPEED, NAR, DRAFTS, RUNTIMES)


def table_rows(plan: Plan, task: str, table: str) -> list[DecodeId]:
    """A table's decodes. `fmseq/mbr` is that decode's grid on the test split; `fmseq/valid/mbr` is its sweep."""
    entries = _entries_for(plan, task, table, look_up(plan.config.tables, table, "table"))
    entries += plan.task(task).main if table == MAIN else []
    for system in _joining(plan, task, table, plan.config.tables[table]) if table in JOINED else []:
        entries += _entries_of(plan, task, table, system)
    return _decodes(plan, task, entries, f"config: tables.{table}")


def is_own_table(plan: Plan, name: str) -> bool:
    return name in plan.config.tables and name not in built_in()["tables"] | built_in()["figures"]


def draws_its_table(plan: Plan, name: str) -> bool:
    return name in OF_A_TABLE or is_own_table(plan, name)


def system_of(entry: str) -> str:
    return entry.partition("/")[0]


def _entries_for(plan: Plan, task: str, name: str, entries: list[str]) -> list[str]:
    """On a user's task, the default system stands for the paper's in a comparison that has both."""
    replaces = name in COMPARISONS and DEFAULT_SYSTEM in map(system_of, entries)
    hidden = PAPERS_SYSTEM if replaces and leaves_out_the_papers(plan.config, task) else None
    return [entry for entry in entries if system_of(entry) != hidden]


@cache
def _in_built_in_tables() -> set[str]:
    return {system_of(entry) for entries in built_in()["tables"].values() for entry in entries}


def _is_placed(plan: Plan, system: str) -> bool:
    """Whether the built-in tables say where a system belongs."""
    return system in _in_built_in_tables() and not plan.is_users_system(system)


def _joining(plan: Plan, task: str, name: str, entries: list[str]) -> list[str]:
    """The systems that join a table or figure: new ones, and the baselines that a user's task lists beyond `main`."""
    config = plan.config
    named = {system_of(entry) for entry in entries if not _names_a_replaced_decode(plan, task, entry)}
    is_open = name in COMPARISONS and not plan.task(task).benchmark
    usual = set(map(system_of, config.tables[MAIN]))
    return [
        system
        for system in plan.systems(task)
        if system not in {*named, BEST_SYSTEM}
        and (not _is_placed(plan, system) or (is_open and config.systems[system].baseline and system not in usual))
    ]


def _entries_of(plan: Plan, task: str, table: str, system: str) -> list[str]:
    """A joining system has the rows of the system that it extends, and its further decodes as far as they apply."""
    recipe = plan.recipe(task, system)
    listed = plan.config.tables[table]
    runs_a_model = recipe.trains if table == RUNTIMES else recipe.outputs is None
    if not (runs_a_model or table in (MAIN, "samples")):
        return []
    names = list(recipe.decodes)
    inherited = []
    for parent in ancestry(plan.config, system) if not _is_placed(plan, system) else []:
        if parent != system and (rows := [entry for entry in listed if system_of(entry) == parent]):
            inherited = [system + entry.removeprefix(parent) for entry in rows]
            names = [name for name in names if name not in plan.recipe(task, parent).decodes]
    if table == DRAFTS:
        target_models = [entry for entry in listed if entry.endswith("/greedy")]
        return inherited or [f"{entry}+draft~{system}" for entry in target_models]
    if table == "steps":
        names = [name for name in names if "steps" in recipe.decodes[name].grid]
    elif _is_placed(plan, system):
        names = names[:1]
    return [*inherited, *(f"{system}/{name}" for name in names)]


def figure_rows(plan: Plan, task: str, figure: str) -> list[DecodeId]:
    """A figure's decodes. In a figure about weights, a row is just a system, and its setting is empty."""
    if draws_its_table(plan, figure):
        return table_rows(plan, task, figure)
    entries = look_up({str(name): each for name, each in plan.config.figures.items()}, figure, "figure")
    if figure == PATHS:
        return _decodes(plan, task, entries, "config: figures.paths")
    for system in entries:
        look_up(plan.config.systems, system, "system", f"config: figures.{figure}")
    shown = [system for system in _entries_for(plan, task, figure, entries) if system in plan.systems(task)]
    joining = _joining(plan, task, figure, entries) if figure in COMPARISONS else []
    shown += [system for system in joining if plan.recipe(task, system).trains]
    return [DecodeId(task, system, "valid", "") for system in shown]


def _decodes(plan: Plan, task: str, entries: list[str], place: str) -> list[DecodeId]:
    chosen = plan.systems(task)
    rows: list[DecodeId] = []
    for entry in entries:
        if _names_a_replaced_decode(plan, task, entry):
            continue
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
        if plan.recipe(task, system).system in chosen:
            rows += [row for row in decodes if row.values.get("draft") not in plan.config.systems.keys() - {*chosen}]
    return list(dict.fromkeys(rows))


def _names_a_replaced_decode(plan: Plan, task: str, entry: str) -> bool:
    """Whether a built-in table's entry is of a system whose name the user has given to one with other decodes."""
    system, _, setting = entry.partition("/")
    if not (setting and plan.is_users_system(system)):
        return False
    is_built_in = any(entry in entries for entries in built_in()["tables"].values())
    return is_built_in and setting.rpartition("/")[2].partition("+")[0] not in plan.recipe(task, system).decodes


def rows_of(plan: Plan, task: str, name: str) -> list[DecodeId]:
    """The decodes of a table or a figure."""
    look_up({**plan.config.tables, **{str(each): [] for each in plan.config.figures}}, name, "table or figure")
    return (table_rows if name in plan.config.tables else figure_rows)(plan, task, name)
