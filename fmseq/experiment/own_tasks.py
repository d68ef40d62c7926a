"""Which systems a user's own task compares, unless the config says. An own task is one that is no `benchmark`."""

from fmseq.experiment.config import Config

DEFAULT_SYSTEM, PAPERS_SYSTEM = "fmseq-fast", "fmseq"
BEST_SYSTEM, WORD_TABLE_SYSTEM = "best", "word-table"
# The tables and the figure that set systems side by side. The others study one recipe.
COMPARISONS = ("main", "samples", "steps", "speed", "training")


def own_tasks(config: Config) -> list[str]:
    return [name for name, task in config.tasks.items() if not task.benchmark]


def has_default_system(config: Config, task: str) -> bool:
    listed = config.tasks[task].systems
    return not config.tasks[task].benchmark and DEFAULT_SYSTEM in (config.systems if listed is None else listed)


def leaves_out_the_papers(config: Config, task: str) -> bool:
    """Whether the task skips the paper's recipe, as it does unless it has the paper's size or the config names it."""
    settings = config.tasks[task]
    asked = [*(settings.systems or []), *settings.baselines, *settings.overrides, *(config.only.systems or [])]
    return has_default_system(config, task) and settings.size != "paper" and PAPERS_SYSTEM not in asked
