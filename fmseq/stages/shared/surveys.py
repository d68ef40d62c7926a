"""A survey's test of which candidates can get their pretrained weights. The workflow and `fmseq.train` share it."""

import logging
from collections.abc import Callable

from fmseq.core import gpus
from fmseq.core.errors import UserError
from fmseq.data.facts import Facts
from fmseq.experiment.candidates import Survey
from fmseq.experiment.graph import Tokenize
from fmseq.experiment.plan import Plan

log = logging.getLogger(__name__)


def with_downloads(plan: Plan, task: str, facts: Facts, download: Callable[[Tokenize, str], object]) -> Survey:
    """Survey the task, and leave the survey in the plan. `download` fetches what a system's tokens need."""
    survey = Survey(facts=facts, has_gpu=gpus.is_present())
    tried: set[str] = set()
    plan.set_survey(task, survey)
    # A candidate that drops out may let another in.
    while untried := [system for system in plan.candidates(task) if system not in tried]:
        system = untried[0]
        tried.add(system)
        try:
            if plan.recipe(task, system).pretrained:
                download(Tokenize.for_system(plan, task, system), system)
        except UserError as error:
            log.warning("%s: %s", system, error)
            survey = survey.replace(
                unavailable=survey.unavailable | {system: "its pretrained weights could not be downloaded"}
            )
            plan.set_survey(task, survey)
    return survey
