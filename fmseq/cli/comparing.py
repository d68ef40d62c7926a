"""The command that tests whether systems differ."""

import json
import logging
from argparse import Namespace
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fmseq.cli.options import Commands, add_command, load_plan
from fmseq.cli.scoring import OUTPUTS, add_shared, outputs_in
from fmseq.core.errors import UserError

if TYPE_CHECKING:
    from fmseq.experiment.decodes import DecodeId
    from fmseq.metrics.outputs import Output
    from fmseq.reporting.results import Results

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    parser = add_command(commands, compare, config=True)
    parser.add_argument("a", metavar="A", nargs="+", help=f"{OUTPUTS} Join those of several seeds with commas.")
    parser.add_argument("b", metavar="B", help="The baseline's outputs, with which each A is compared.")
    parser.add_argument("--task", help="With a task, A and B may name its test decodes, such as fmseq/mbr+steps~10.")
    parser.add_argument("--metric", help="The metric of the verdict. The default is the task's main metric, or chrf.")
    add_shared(parser)


def compare(options: Namespace) -> None:
    """Test whether systems differ from a baseline, by a paired bootstrap over their rows and seeds."""
    from fmseq.reporting.results import Results

    results = Results(load_plan(options), options.task) if options.task else None
    *systems, baseline = (_system(name, options, results) for name in [*options.a, options.b])
    for system in systems:
        _require_same_rows([*system.seeds.items(), *baseline.seeds.items()])
    for system in systems:
        _compare(system, baseline, options, results)


@dataclass(frozen=True)
class _System:
    name: str
    seeds: dict[Path, list["Output"]]
    decodes: list["DecodeId"]
    """A decode for each seed, if the name is one of the task's decodes."""


def _system(name: str, options: Namespace, results: "Results | None") -> _System:
    """Resolve a name that is no path as paths with commas, or as one of the task's decodes, which must be current."""
    from fmseq.experiment.decodes import DecodeId
    from fmseq.metrics.scores import warnings_about

    paths = [Path(name)] if Path(name).exists() else list(map(Path, name.split(",")))
    decodes = []
    if results and len(paths) == 1 and not paths[0].exists() and len(paths[0].parts) == 2:
        (row,) = DecodeId(results.task, paths[0].parts[0], "test", paths[0].parts[1]).expand({})
        results.decode(row).read()  # These two refuse a first seed that is missing or out of date.
        results.scores(row).read()
        seeds = results.plan.for_each_seed(row)
        decodes = [seed for seed in seeds if results.decode(seed).is_current() and results.scores(seed).is_current()]
        if len(decodes) < len(seeds):
            log.warning("%s: only %d of its %d seeds are decoded and scored", row, len(decodes), len(seeds))
        paths = [results.scores(seed).folder for seed in decodes]
    system = _System(name, {path: outputs_in(path, options) for path in paths}, decodes)
    for warning in dict.fromkeys(text for outputs in system.seeds.values() for text in warnings_about(outputs)):
        log.warning("%s: %s", name, warning)
    return system


def _require_same_rows(files: list[tuple[Path, list["Output"]]]) -> None:
    (first_path, first), *others = files
    for path, outputs in others:
        for number, (expected, output) in enumerate(zip(first, outputs, strict=False), 1):
            if (output.source, output.references) != (expected.source, expected.references):
                raise UserError(f"{path}: row {number} has another source or other references than in {first_path}")


def _compare(a: _System, b: _System, options: Namespace, results: "Results | None") -> None:
    from tabulate import tabulate

    from fmseq.core.settings import look_up
    from fmseq.metrics import comparison, scores
    from fmseq.metrics.corpus_bleu import corpus_metrics
    from fmseq.metrics.definitions import MEAN, METRICS
    from fmseq.metrics.intervals import MORE_SEEDS
    from fmseq.reporting.significance import BERTSCORE, bertscore_test, have_same_weights

    first = list(a.seeds.values())
    second = list(b.seeds.values())
    rows = min(map(len, first + second))
    if rows < max(map(len, first + second)):
        log.warning("A has %d rows and B has %d; the first %d are compared", len(first[0]), len(second[0]), rows)
    units = options.metrics or (results.data.read().metric_set if results else scores.units_of(first[0]))
    language = results.plan.task(results.task).tokenized_bleu if results else None
    metrics = results.metrics if results else METRICS
    metrics = metrics | corpus_metrics([row.references[0] for row in first[0]], units, language)
    same_weights = have_same_weights(a.decodes, b.decodes)
    tests = comparison.compare(first, second, metrics, units, same_weights)
    if results and a.decodes and b.decodes:
        tests |= bertscore_test(results, a.decodes, b.decodes)
    main = options.metric or (results.metric.name if results else "chrf")
    metric = (metrics | {BERTSCORE: replace(MEAN, title="BERTScore")}).get(main, MEAN)
    test = look_up(tests, main, "metric", "--metric")
    values = {name: asdict(result) for name, result in tests.items()}
    better = {1: "A", -1: "B", 0: "neither"}[test.winner(metric)]
    if options.json:
        about = {"a": a.name, "b": b.name, "seeds": [len(first), len(second)], "rows": rows, "metric_set": units}
        print(json.dumps(about | {"metric": main, "better": better} | values))
        return
    seeds = ""
    if len(first + second) > 2:
        seeds = f", paired over {len(first)} seeds" if same_weights else f", over {len(first)} and {len(second)} seeds"
    for row in values.values():
        del row["needs_more_seeds"]
    print(f"A is {a.name} and B is {b.name}, on {rows:,} rows, with the metric set `{units}`{seeds}")
    print(tabulate([{"metric": name} | row for name, row in values.items()], "keys", "plain", floatfmt=".4f"))
    if test.direction and not metric.sign:
        print(f"By {metric.title}, {'A' if test.direction > 0 else 'B'} is higher.")
    elif better == "neither":
        print(f"By {metric.title}, neither is clearly better.")
        if test.needs_more_seeds:
            print(f"{MORE_SEEDS}.")
    else:
        print(f"By {metric.title}, {better} is better.")
