"""The HTML report and `claims.csv`, from whatever is on disk."""

import logging

from fmseq.core.errors import UserError
from fmseq.core.records import Record
from fmseq.experiment.graph import Card, Prepare, Report, cards_of
from fmseq.experiment.own_tasks import BEST_SYSTEM
from fmseq.reporting.report import write_report
from fmseq.reporting.results import Results
from fmseq.training.launch import Allocation

log = logging.getLogger(__name__)


def report(job: Report, allocation: Allocation) -> None:
    plan = job.plan
    tasks = [task for task in plan.config.tasks if Prepare(plan, task).path.exists()]
    for task in tasks:
        for card in cards_of(plan, task):
            _write_if_missing(card)
    all_results = [Results(plan, task) for task in tasks]
    write_report(plan, all_results, *job.outputs)
    job.write(Record())
    for results in all_results:
        if choice := results.choice():
            log.info("%s: use %s, which is %s", results.task, results.model(BEST_SYSTEM).folder, choice)
    log.info("wrote %s", job.outputs[0])


def _write_if_missing(card: Card) -> None:
    try:
        if all(need.is_done() for need in card.needs()) and not card.is_current():
            from fmseq.stages.shared.cards import write_card

            write_card(card)
    except UserError as error:  # A report is most wanted when something else is wrong.
        log.warning("the data card of %s leaves out %s: %s", card.task, card.system, error)
