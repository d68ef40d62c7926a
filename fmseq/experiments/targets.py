"""What a named target comes to: its files, decodes, models and downloads."""

from pathlib import Path

from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan
from fmseq.experiments.recipes import BUILT_IN_SIZES, look_up
from fmseq.experiments.tables import table_rows


def target_tables(plan: Plan, targets: list[str]) -> list[tuple[str, str]]:
    """Task and table. With no target named: those of the user's own tasks, or else the demo's."""
    wanted = [entry for name in targets for entry in look_up(plan.config.targets, name, "target").items()]
    if not targets:
        demo = look_up(plan.config.targets, "demo", "target")
        tables = [table for tables in demo.values() for table in tables]
        wanted = [(task, tables) for task in _own_tasks(plan)] or list(demo.items())
    only = plan.config.only.tasks
    return [(task, table) for task, tables in wanted for table in tables if only is None or task in only]


def target_files(plan: Plan, targets: list[str]) -> list[Path]:
    files = []
    for task, table in target_tables(plan, targets):
        if table_rows(plan, task, table):
            files += [plan.results / task / f"{table}.csv"]
            files += [plan.results / task / "figures" / "steps.png"] if table == "steps" else []
    return list(dict.fromkeys(files))


def target_decodes(plan: Plan, target: str) -> list[DecodeId]:
    """The tables' rows, and the sweeps that tune them."""
    rows = [row for task, table in target_tables(plan, [target]) for row in table_rows(plan, task, table)]
    sweeps = [trial for row in rows if plan.tuning_for(row) for trial in plan.trials(row.task, row.system, row.name)]
    return list(dict.fromkeys(rows + sweeps))


def trained_systems(plan: Plan, target: str) -> list[tuple[str, str]]:
    pairs = dict.fromkeys((each.task, each.system) for each in target_decodes(plan, target))
    return [pair for pair in pairs if plan.recipe(*pair).trains]


def downloads(plan: Plan) -> list[Path]:
    """What `fetch` gets: for the tasks under `only`, or else for those of `all` and the user's own."""
    files: list[Path] = []
    for task in plan.config.only.tasks or [*plan.config.targets.get("all", {}), *_own_tasks(plan)]:
        files += plan.sources.downloaded(plan.task(task).data).values()
        files += [path for system in plan.systems(task) for path in plan.vocabularies(task, system)]
        files += [plan.sources.hub_model(model)] if (model := plan.task(task).bertscore) else []
    return list(dict.fromkeys(files))


def _own_tasks(plan: Plan) -> list[str]:
    return [task for task in plan.config.tasks if task not in BUILT_IN_SIZES]
