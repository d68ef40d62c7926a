"""What a training is validated on."""

from collections.abc import Sequence

from fmseq.core.files import Json, fingerprint
from fmseq.core.settings import Units
from fmseq.data.pairs import stratified_sample
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import Train
from fmseq.metrics.definitions import Metric
from fmseq.metrics.outputs import Output
from fmseq.sampling.settings import users_solver
from fmseq.training.selection import MOST_ROWS
from fmseq.training.specs import TrainSpec
from fmseq.training.validation import Validation

# The limits on the decodes among which a model's default is chosen.
MOST_DECODES = 24
MOST_PASSES = 20
SEARCH_ROWS = 1000


def validation_of(job: Train, spec: TrainSpec, rows: Sequence[Output], metric: Metric, units: Units) -> Validation:
    count = (spec.validation and spec.validation.rows) or job.plan.config.runtime.validation_rows
    decodes = [] if job.plan.task(job.task).benchmark else _cheap_decodes(job)
    return Validation(
        stratified_sample(rows, count),
        metric,
        units,
        decodes,
        may_keep_start=bool(spec.init),
        search_rows=stratified_sample(rows, SEARCH_ROWS),
        all_rows=stratified_sample(rows, MOST_ROWS),
        is_greedy=spec.train.is_bounded,
    )


def _cheap_decodes(job: Train) -> list[Json]:
    """The decodes that compete to be the model's default. They have one candidate, and no other model or solver."""
    plan, decodes = job.plan, {}
    for name, named in job.recipe.decodes.items():
        grid = named.grid | plan.sweep_of(job.task, job.system, name)[1]
        for row in DecodeId(job.task, job.system, "valid", name).expand(grid):
            values = {key: value for key, value in plan.decode_values(row).items() if key != "rows"}
            is_alone = values.get("candidates", 1) == 1 and not (values.get("rescore") or values.get("draft"))
            if is_alone and not users_solver(values) and plan.passes(row) <= MOST_PASSES:
                decodes[fingerprint(values)] = values
    return list(decodes.values())[:MOST_DECODES]
