"""What can be known to go wrong before any job starts, beyond what planning finds without torch."""

from collections.abc import Iterable
from pathlib import Path

import torch

from fmseq.core import gpus
from fmseq.core.errors import UserError
from fmseq.core.hardware import usable_gpus, why_no_gpu
from fmseq.core.settings import Strict, look_up, validate
from fmseq.data.vocabulary import Vocabulary
from fmseq.experiment.config import WORD_TABLE
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import Train
from fmseq.experiment.plan import Plan
from fmseq.experiment.settings_in_force import first_point
from fmseq.experiment.tables import LIKELIHOOD, figure_rows, table_rows
from fmseq.experiment.task_data import TaskData
from fmseq.inference.model_folder import FILES, verify
from fmseq.methods.registry import method_class
from fmseq.reporting.tables import check_columns
from fmseq.sampling.flow import Flow, solver_of
from fmseq.sampling.settings import EULER, FMSeqDecoding, users_solver
from fmseq.stages.shared.models import folders_method
from fmseq.training.network import given_settings, require_same_shapes


def check_task(plan: Plan, task: str) -> None:
    """Validate every method's own settings, at every point of every grid."""
    _check_shared_keys(plan, task)
    check_metrics(plan, task)
    for system in plan.needed_systems(task):
        check_system(plan, task, system)
    for table in plan.config.tables:
        check_decodes(plan, table_rows(plan, task, table))
    for row in table_rows(plan, task, LIKELIHOOD) if LIKELIHOOD in plan.config.tables else []:
        _require_likelihood(plan, task, row.system, f"config: tables.{LIKELIHOOD}")
    for figure in plan.config.figures:
        check_decodes(plan, [row for row in figure_rows(plan, task, figure) if row.setting])


def check_metrics(plan: Plan, task: str) -> None:
    """Import the user's metrics, and look up what `latex` names."""
    check_columns(plan, task)
    _ = TaskData(plan, task).metric
    if not (baseline := plan.config.latex.baseline):
        return
    system, setting = baseline.split("/")
    look_up(plan.config.systems, system, "system", "config: latex.baseline")
    if system in plan.systems(task):
        rows = dict.fromkeys(str(row) for table in plan.config.tables for row in table_rows(plan, task, table))
        look_up(rows, str(DecodeId(task, system, "test", setting).expand({})[0]), "row", "config: latex.baseline")


def check_system(plan: Plan, task: str, system: str) -> None:
    job, place = Train(plan, task, system), f"config for {system} on {task}"
    recipe, kind = job.recipe, method_class(job.recipe.method)
    values = {
        key: value
        for key, value in job.network.model.items()
        if key in kind.Settings.model_fields or key not in recipe.shared
    }
    settings = validate(kind.Settings, values, f"{place}: model")
    for key in sorted(kind.needs(settings)) if recipe.is_trained_here else []:
        if not getattr(recipe, key):
            raise UserError(f"{place}: with these settings, the method {recipe.method} needs `{key}`")
    _check_stages(job, place)
    if recipe.pretrained and recipe.is_trained_here and not kind.can("start_from"):
        raise UserError(
            f"{place}: pretrained: the method {recipe.method} cannot start from a pretrained model, as t5 can"
        )
    if plan.task(task).data.features and not kind.reads_vectors:
        raise UserError(f"{place}: {recipe.method} reads only text (data.features)")
    vocabulary = recipe.tokenizer.vocabulary
    files = [("folder", Path(recipe.folder, name)) for name in FILES] if recipe.folder else []
    files += [("outputs", Path(recipe.outputs))] if recipe.outputs and recipe.outputs != WORD_TABLE else []
    for key, path in [*files, *([("tokenizer.vocabulary", Path(vocabulary))] if vocabulary.endswith(".txt") else [])]:
        if not path.expanduser().is_file():
            raise UserError(f"{place}: {key}: there is no file {path}")
    for folder in filter(None, (recipe.folder, recipe.origin)):
        verify(Path(folder).expanduser(), largest=0)
    for key, given in {"folder": recipe.folder, "init": None if job.start else recipe.init}.items():
        if given:
            folders_method(Path(given).expanduser(), recipe.method, f"{place}: {key}: {given}")
    for name, decode in recipe.decodes.items():
        check_decodes(
            plan, [*DecodeId(task, system, "test", name).expand(decode.grid), *plan.trials(task, system, name)]
        )


def _check_shared_keys(plan: Plan, task: str) -> None:
    """Refuse a key that no method knows, as a typo."""
    recipes = [plan.recipe(task, system) for system in plan.config.systems]
    known = {key for recipe in recipes for key in method_class(recipe.method).Settings.model_fields}
    unknown = {
        key: recipe.model[key] for recipe in recipes if recipe.trains for key in recipe.shared if key not in known
    }
    validate(Strict, unknown, f"config for {task}: model")


def _check_stages(job: Train, place: str) -> None:
    """Check that training stages fit together, before the first has trained for days."""
    plan, task, recipe = job.plan, job.task, job.recipe
    if recipe.teacher and recipe.is_trained_here:
        if not method_class(plan.recipe(task, recipe.teacher).method).can("next_token_log_probs"):
            raise UserError(
                f"{place}: teacher: {recipe.teacher} gives no next token's probabilities, as transformer does"
            )
        if Train(plan, task, recipe.teacher).tokens != job.tokens:
            raise UserError(f"{place}: teacher: {recipe.teacher} has another tokenizer")
    if teaching := plan.teacher_decode(task, job.system):
        check_decodes(plan, [teaching])
        kind = method_class(plan.recipe(task, teaching.system).method).Decoding
        if recipe.reflow and (count := kind(**plan.decode_values(teaching)).candidates) > 1:
            raise UserError(f"{place}: reflow: pairs one noise with one output, but {teaching} has {count} candidates")
    if job.start and not recipe.origin:
        both = [(stage.recipe.method, given_settings(stage.network)) for stage in (job, job.start)]
        if both[0] != both[1]:
            with torch.device("meta"):
                ours, theirs = (method_class(method)(settings, Vocabulary(100)) for method, settings in both)
            require_same_shapes(ours, theirs, f"{place}: init: {recipe.init}")


def check_decodes(plan: Plan, decodes: Iterable[DecodeId]) -> None:
    for decode in decodes:
        kind = method_class(plan.recipe(decode.task, decode.system).method).Decoding
        place = f"config for {decode.system} on {decode.task}: decode {decode.name}"
        if users_solver(decode.values):
            raise UserError(f"{place}: a `grid` or `tune` cannot list solvers; give each solver a decode of its own")
        settings = validate(kind, plan.decode_values(decode, first_point(plan, decode)), place)
        if isinstance(settings, FMSeqDecoding) and settings.solver != EULER:
            _try_solver(settings, place)
        for drafter in plan.systems_of(decode)[1:]:
            if plan.recipe(decode.task, drafter).outputs is not None:
                raise UserError(f"{place}: {drafter} is a file of outputs, and has no model to run")
        if rescorer := plan.decode_values(decode).get("rescore"):
            _require_likelihood(plan, decode.task, rescorer, f"{place}: rescore")


def _try_solver(settings: FMSeqDecoding, place: str) -> None:
    """Run a solver on a toy flow, so that a mistake in it shows before the model has trained."""
    toy = Flow(lambda y_t, *_: y_t / 2, lambda name: torch.linspace(-1, 1, 24).view(2, 3, 4))
    toy.solve(solver_of(settings, place), settings.steps)


def _require_likelihood(plan: Plan, task: str, system: str, place: str) -> None:
    if not method_class(plan.recipe(task, system).method).can("log_prob"):
        raise UserError(f"{place}: {system} gives no probability of a text, as transformer does")


def refuse_paper_size_on_a_cpu(plan: Plan, task: str, system: str) -> None:
    is_long = plan.task(task).size == "paper" and plan.recipe(task, system).is_trained_here
    if is_long and not (plan.config.runtime.allow_cpu or plan.config.rehearsal or usable_gpus()):
        cause = why_no_gpu() if gpus.is_present() else "this machine has no GPU"
        raise UserError(
            f"{system} on {task} has size paper, which takes weeks or more on a CPU, and {cause}. "
            "Run `snakemake demo` or `snakemake laptop` instead, submit to a cluster with `--profile slurm`, use a "
            "machine with a GPU, or set `runtime: {allow_cpu: true}` in the config."
        )
