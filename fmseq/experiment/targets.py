"""What a named target comes to: its tables, decodes and models."""

from pathlib import Path

from fmseq.core.settings import look_up
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.own_tasks import COMPARISONS, leaves_out_the_papers, own_tasks
from fmseq.experiment.plan import Plan
from fmseq.experiment.tables import MAIN, OF_ONE_SEED, is_own_table, rows_of, system_of, table_rows

# A built-in task's own target builds the tables that the first of these has for it.
WHOLE_STUDIES = ("all", "nar-full", "laptop")


def named_targets(plan: Plan) -> dict[str, dict[str, list[str]]]:
    """The config's targets, and one for each task. A user's own task of the paper's size joins `all`."""
    config = plan.config
    own = {task: _usual_tables(plan, task) for task in own_tasks(config)}
    studies = [config.targets.get(name, {}) for name in WHOLE_STUDIES]
    built_in = {task: next((study[task] for study in studies if study.get(task)), [MAIN]) for task in config.tasks}
    joining = {task: tables for task, tables in own.items() if config.tasks[task].size == "paper"}
    of_tasks = {task: {task: tables} for task, tables in (built_in | own).items()}
    return of_tasks | config.targets | {"all": joining | config.targets.get("all", {})}


def _tables_of(plan: Plan, target: str) -> dict[str, list[str]]:
    """A named target's tables by task, or the one whose path the target is."""
    path = Path(target)
    if path.suffix in (".csv", ".md", ".tex") and path.parent.parent == plan.results:
        look_up(plan.config.tables, path.stem, "table")
        return {path.parent.name: [path.stem]}
    return look_up(named_targets(plan), target, "target")


def _usual_tables(plan: Plan, task: str) -> list[str]:
    """The demo's tables, less the studies of the paper's recipe if the task skips it, and the user's own."""
    tables = [table for tables in look_up(plan.config.targets, "demo", "target").values() for table in tables]
    is_left_out = leaves_out_the_papers(plan.config, task)
    own = [table for table in plan.config.tables if is_own_table(plan, table)]
    return list(dict.fromkeys([*(table for table in tables if table in COMPARISONS or not is_left_out), *own]))


def target_tables(plan: Plan, targets: list[str]) -> list[tuple[str, str]]:
    """A target's (task, table or figure) pairs. Without a target: the user's own tasks', or else the demo's."""
    wanted = [entry for name in targets for entry in _tables_of(plan, name).items()]
    if not targets:
        wanted = [(task, _usual_tables(plan, task)) for task in own_tasks(plan.config)]
        wanted = wanted or list(look_up(plan.config.targets, "demo", "target").items())
    only = plan.config.only.tasks
    return [(task, table) for task, tables in wanted for table in tables if only is None or task in only]


def optional_baselines(plan: Plan, task: str) -> set[str]:
    """The baselines that a target under `without_baselines` does not train."""
    settings = plan.task(task)
    return set(settings.baselines) - set(map(system_of, settings.main))


def spares_baselines(plan: Plan, task: str) -> bool:
    """Whether the task's baselines are shown only if they are trained already.

    A job takes this to be so wherever it may be: the baselines that were asked for are trained by the time it runs.
    """
    brief = plan.config.without_baselines
    is_asked = bool(plan.targets) and all(name in brief or name.endswith("report.html") for name in plan.targets)
    return (is_asked or plan.in_a_job) and any(task in plan.config.targets[name] for name in brief)


def target_decodes(plan: Plan, target: str) -> list[DecodeId]:
    """The tables' rows for every seed, the decodes that teach or choose their models, and the sweeps that tune them."""
    rows = [
        each
        for task, table in target_tables(plan, [target])
        for row in (table_rows(plan, task, table) if table in plan.config.tables else [])
        for each in ([row] if table in OF_ONE_SEED else plan.for_each_seed(row))
    ]
    shown = [row for task, name in target_tables(plan, [target]) for row in rows_of(plan, task, name)]
    for pair in _with_lineage(plan, shown + rows):
        rows += filter(None, [plan.teacher_decode(*pair), *plan.grid_decodes(*pair)])
    sweeps = [trial for row in rows if plan.is_tuned(row) for trial in plan.trials(row.task, row.system, row.name)]
    return list(dict.fromkeys(rows + sweeps))


def trained_systems(plan: Plan, target: str) -> list[tuple[str, str]]:
    shown = [row for task, name in target_tables(plan, [target]) for row in rows_of(plan, task, name)]
    pairs = _with_lineage(plan, shown + target_decodes(plan, target))
    return [pair for pair in pairs if plan.recipe(*pair).is_trained_here and not plan.recipe(*pair).trials]


def _with_lineage(plan: Plan, rows: list[DecodeId]) -> list[tuple[str, str]]:
    used = [(row.task, name) for row in rows for name in (plan.systems_of(row) if row.setting else [row.system])]
    return list(dict.fromkeys((task, name) for task, system in used for name in plan.lineage(task, system)))
