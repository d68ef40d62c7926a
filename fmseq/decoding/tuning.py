"""The tune stage: the settings with the best BLEU on the validation split."""

import logging

from fmseq.experiments.plan import Plan

log = logging.getLogger(__name__)


def tune(plan: Plan, task: str, system: str, name: str) -> None:
    trials = [
        {"values": trial.values, "bleu": plan.scores(trial).read()["metrics"]["bleu"]}
        for trial in plan.trials(task, system, name)
    ]
    best = max(trials, key=lambda trial: trial["bleu"])
    plan.tuned(task, system, name).write({"values": best["values"], "trials": trials})
    log.info("%s on %s: the validation split chose %s", system, task, best["values"])
