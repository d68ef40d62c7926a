"""A task's findings, main rows and some outputs. The report and `fmseq show --brief` open with them."""

import os
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from fmseq.core.files import Json
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.own_tasks import BEST_SYSTEM, PAPERS_SYSTEM
from fmseq.experiment.tables import MAIN
from fmseq.metrics.outputs import Output
from fmseq.reporting import evidence
from fmseq.reporting.formats import cell, heading
from fmseq.reporting.labels import system_label
from fmseq.reporting.results import Results, outputs_of
from fmseq.reporting.summary import on_disk

MOST_ROWS = 7
EXAMPLES = 5
WIDEST_EXAMPLE = 40


@dataclass(frozen=True)
class Overview:
    findings: list[str]
    rows: list[Json]
    columns: list[str]
    leader: DecodeId
    """The row of the model to use."""
    examples: list[Output]
    """The leader's outputs for the first test rows, so that they are not cherry-picked."""
    command: str | None
    """The command that ships the chosen model, or that tries the leader."""


def overview(results: Results, verdicts: list[Json]) -> Overview | None:
    """None until the main table has a test row."""
    decodes, values, _ = on_disk(results, MAIN)
    rows = {decode: row for decode, row in zip(decodes, values, strict=True) if decode.split == "test"}
    if not rows:
        return None
    metric = results.metric
    ranked = sorted(rows, key=lambda decode: -metric.sign * rows[decode]["score_shared"])
    models = [decode for decode in ranked if rows[decode]["parameters"]]
    leader = (models or ranked)[0]
    choice = results.choice()
    if choice:  # The validation split has chosen, and the test split may not overrule it.
        by_system = {decode.system: decode for decode in reversed(ranked)}
        leader = by_system.get(BEST_SYSTEM) or by_system.get(choice.system, leader)
        rows[leader] = rows[leader] | {"label": f"{system_label(results.plan, choice.system)} (chosen)"}
        ranked = [decode for decode in ranked if decode.system != choice.system or decode == leader]

    columns = ["label", metric.name, "exact_match", "passes", "latency_ms"]
    shown = [rows[decode] for decode in _few(ranked, leader)]
    return Overview(
        findings=_findings(results, rows, ranked, leader, verdicts),
        rows=shown,
        columns=[column for column in dict.fromkeys(columns) if any(row.get(column) is not None for row in shown)],
        leader=leader,
        examples=outputs_of(results, leader)[:EXAMPLES],
        command=_command(results, leader) if models else None,
    )


def brief(results: Results) -> str | None:
    """The overview for a terminal."""
    if not (answer := overview(results, [])):
        return None
    name = next(
        row["label"]
        for row in answer.rows
        if row["setting"] == answer.leader.setting and row["system"] == answer.leader.system
    )
    texts = [[row.source, row.text, row.references[0]] for row in answer.examples]
    examples = [
        [textwrap.shorten(cell({"text": text}, "text"), WIDEST_EXAMPLE, placeholder="...") for text in row]
        for row in texts
    ]
    cells = [[cell(row, column) for column in answer.columns] for row in answer.rows]
    sides = ["left", *("right" for _ in answer.columns[1:])]
    parts = [
        tabulate(examples, ["Source", name, "Reference"], "simple", disable_numparse=True),
        tabulate(cells, list(map(heading, answer.columns)), "simple", disable_numparse=True, colalign=sides),
        f"The report is {results.plan.results / 'report.html'}.",
    ]
    if answer.command:
        parts.append(f"Try next:\n  {answer.command}")
    return "\n" + "\n\n".join(parts)


def _few(ranked: list[DecodeId], leader: DecodeId) -> list[DecodeId]:
    """Each system's best row comes before any system's second. The paper's system is always among them."""
    firsts = {decode.system: decode for decode in reversed(ranked)}

    def priority(decode: DecodeId) -> tuple[bool, bool]:
        is_first = firsts[decode.system] == decode
        return not (decode == leader or (is_first and decode.system == PAPERS_SYSTEM)), not is_first

    kept = sorted(ranked, key=priority)[:MOST_ROWS]
    return [decode for decode in ranked if decode in kept]


def _findings(
    results: Results, rows: dict[DecodeId, Json], ranked: list[DecodeId], leader: DecodeId, verdicts: list[Json]
) -> list[str]:
    metric = results.metric

    def score(decode: DecodeId) -> str:
        return cell({metric.name: rows[decode]["score"]}, metric.name)

    row = rows[leader]
    scores = f"{metric.title} is {score(leader)}"
    if metric.name != "exact_match" and row["exact_match"] is not None:
        scores += f", and {row['exact_match']:.0%} of its outputs are exactly right"
    if choice := results.choice():
        findings = [
            f"Use {results.model(BEST_SYSTEM).folder}, which is {choice.winner}.",
            f"On {row['rows']:,} test rows its {scores}.",
        ]
    else:
        findings = [f'On {row["rows"]:,} test rows, the best is "{row["label"]}": its {scores}.']

    rivals = (PAPERS_SYSTEM,) if results.plan.task(results.task).benchmark else ("word-table", "copy")
    for system in rivals:
        if system != leader.system and (rival := next((each for each in ranked if each.system == system), None)):
            findings.append(f'"{rows[rival]["label"]}" has {score(rival)}.')
    if choice and row.get("broken_rate") is not None:
        findings.append(f"Of the test sources that were right already, the model broke {row['broken_rate']:.0%}.")
    counts = Counter(verdict["verdict"] for verdict in verdicts)
    if tested := len(verdicts) - counts[evidence.NOT_RUN]:
        held, failed = counts[evidence.HOLDS], counts[evidence.FAILS]
        outcomes = {"held": held, "did not hold": failed, "stayed open": tested - held - failed}
        told = ", and ".join(f"{count} {outcome}" for outcome, count in outcomes.items() if count)
        findings.append(f"This run tested {tested} of the {len(verdicts)} published claims, of which {told}.")
    return findings


def _command(results: Results, leader: DecodeId) -> str:
    if results.choice():
        return shlex.join(["fmseq", "export", str(results.model(BEST_SYSTEM).folder), "shipped", "--int8"])
    # `make demo` runs in a virtual environment that is not activated.
    program = "fmseq" if shutil.which("fmseq") else os.path.relpath(Path(sys.executable).with_name("fmseq"))
    return "echo hello | " + shlex.join([program, "generate", str(results.model(leader.system).folder)])
