"""A sweep: decode the validation split at each point of a decode's `tune`, and keep the best by the main metric."""

import logging
from functools import cache, partial

from fmseq.experiment.graph import Score, Tune
from fmseq.experiment.records import TunedRecord
from fmseq.experiment.task_data import TaskData
from fmseq.stages.shared.decoding import generate, load_generator, save, write_scores
from fmseq.training.launch import Allocation

log = logging.getLogger(__name__)

DRAFTERS_KEYS = {"draft", "with_heads", "draft_steps"}


def tune(job: Tune, allocation: Allocation) -> None:
    metric = TaskData(job.plan, job.task).metric
    generator = cache(partial(load_generator, job.trials()[0]))
    results = []
    for trial in job.trials():
        if not trial.is_done():
            save(trial, *generate(trial, generator(), trial.path))
        scoring = Score.of_row(job.plan, trial.row)
        if not scoring.is_done():
            write_scores(scoring)
        scores = scoring.read()
        results.append({"values": trial.row.values, metric.name: scores.metrics[metric.name], "passes": scores.passes})

    # Strict speculative decoding gives the same text whatever the drafter, but for rounding.
    if set(results[0]["values"]) <= DRAFTERS_KEYS and not scores.settings.get("tolerance"):
        best = min(results, key=lambda result: result["passes"])
    else:
        best = max(results, key=lambda result: metric.sign * result[metric.name])
    job.write(TunedRecord(values=best["values"], trials=results))
    chosen = " and ".join(f"{key} {value}" for key, value in best["values"].items())
    log.info("%s on %s: for the tables, the validation split chose %s", job.system, job.task, chosen)
