"""The warning that a trained system is no better than copying its source."""

from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.own_tasks import BEST_SYSTEM
from fmseq.metrics.comparison import Comparison
from fmseq.metrics.intervals import MORE_SEEDS
from fmseq.metrics.scores import statistics_of
from fmseq.reporting.results import Results

ADVICE = (
    "What to try: train longer (budget_minutes), if the validation score in the training figure was still rising; add "
    "pairs; check the data card for truncated or empty texts and swapped columns; or start from a trained model "
    "(init). Where the targets are close to their sources, copying is hard to beat, so read the outputs too."
)


def no_better_than_copying(results: Results, rows: list[DecodeId]) -> list[str]:
    """Warn of each trained system whose best test row does not beat the copy baseline in a paired test."""
    trained = [row for row in rows if row.split == "test" and results.model(row.system).read().parameters]
    if choice := results.choice():  # Only the model that will be used matters.
        chosen = BEST_SYSTEM if any(row.system == BEST_SYSTEM for row in trained) else choice.system
        trained = [row for row in trained if row.system == chosen]
    if not trained:
        return []
    metric = results.metric
    copying = statistics_of(results.copies(), metric, results.data.read().metric_set)
    by_system: dict[str, dict[DecodeId, Comparison]] = {}
    for row in trained:
        statistics = results.statistics(results.plan.for_each_seed(row))
        test = Comparison.of(metric, statistics, copying[None], results.groups(row))
        by_system.setdefault(row.system, {})[row] = test

    notices = []
    needs_advice = False
    for system, tests in by_system.items():
        row, best = max(tests.items(), key=lambda item: (item[1].winner(metric), metric.sign * item[1].difference))
        if best.winner(metric) == 1:
            continue
        is_ahead = metric.sign * best.difference > 0
        notice = (
            f"{system} is {'not clearly' if is_ahead else 'no'} better than copying the source. "
            f"By {metric.title}, {row} has {best.a:.3f} against {best.b:.3f}"
        )
        if best.low is not None:
            notice += f": difference {best.low:+.3f} to {best.high:+.3f}"
        if is_ahead and best.needs_more_seeds:
            notice += f". {MORE_SEEDS}"
        else:
            needs_advice = True
        notices.append(f"{notice}.")
    return [*notices, ADVICE] if needs_advice else notices
