"""The HTML report. It shows whatever is on disk, and marks what is missing or out of date."""

import base64
import hashlib
import importlib.metadata
import io
import itertools
import platform
import shlex
from collections.abc import Sequence
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from fmseq.core.files import HOME, Json, commit, read_jsonl, write_text
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import scorings
from fmseq.experiment.loading import read_own_yaml
from fmseq.experiment.plan import Plan
from fmseq.experiment.published import published, published_tables
from fmseq.experiment.records import DataRecord
from fmseq.experiment.tables import OF_TEXTS, PATHS, draws_its_table
from fmseq.reporting import claims, evidence, formats, slide_claims
from fmseq.reporting.card import data_card
from fmseq.reporting.copying import no_better_than_copying
from fmseq.reporting.errors import analyse
from fmseq.reporting.figures import draw, draw_overview, has_rows
from fmseq.reporting.labels import labels
from fmseq.reporting.overview import overview
from fmseq.reporting.published import STAND_IN, cells, is_as_published, published_name, slides
from fmseq.reporting.reproduction import VERDICTS, reproduction
from fmseq.reporting.results import Results, first_seeds_probed
from fmseq.reporting.summary import on_disk, table_notes, warnings_about

OUTPUTS_SHOWN = 8
PACKAGES = ["fmseq", "torch", "snakemake", "deepspeed", "transformers", "sentencepiece", "sacrebleu", "bert-score"]


def write_report(plan: Plan, results: Sequence[Results], page_file: Path, claims_file: Path) -> None:
    users_first = sorted(results, key=lambda task: plan.task(task.task).benchmark)
    tasks = list(map(_section, users_first))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HOME / "workflow"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    style, script = ((HOME / "workflow" / f"report.{suffix}").read_text("utf-8") for suffix in ("css", "js"))
    installed = {package.name.lower(): package.version for package in importlib.metadata.distributions()}
    page = templates.get_template("report.html.j2").render(
        tasks=tasks,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # No other script may run.
        reproductions={
            task.task: reproduction(task)
            for task in results
            if published_tables(task.task) and plan.task(task.task).size == "paper"
        },
        verdicts=VERDICTS,
        is_rehearsal=bool(plan.config.rehearsal),
        captions=read_own_yaml(HOME / "workflow" / "captions.yaml"),
        published=published(),
        slides=slides(),
        formats=formats,
        commit=commit(),
        versions={"Python": platform.python_version()}
        | {name: installed[name] for name in PACKAGES if name in installed},
    )
    formats.write_csv(
        claims_file,
        [row for task in tasks for row in task["claims"]],
        evidence.COLUMNS,
        bool(plan.config.rehearsal),
    )
    write_text(page_file, page)


def _section(results: Results) -> Json:
    """What the template shows of one task."""
    plan = results.plan
    task = results.task
    folder = plan.results / task
    data = DataRecord.read(results.data.path)
    is_published = plan.task(task).benchmark and (task in published()["steps"] or task in slides()["tasks"])
    beside = task if is_published else STAND_IN
    shown = [name for name in plan.config.tables if name == "main" or (folder / f"{name}.csv").exists()]
    verdicts = claims.verdicts(results) + slide_claims.verdicts(results)
    tables: Json = {}
    decodes = {}
    for name in shown:
        decodes[name], rows, missing = on_disk(results, name)
        figures = cells(beside, name) if verdicts and name not in OF_TEXTS else {}
        paper = [figures.get(published_name(row), {}) for row in decodes[name]]
        tables[name] = {"rows": rows, "notes": table_notes(results, name, rows) + missing, "published": paper}
    ready = list(dict.fromkeys(itertools.chain(*decodes.values())))
    seeded = [seed for row in ready for seed in plan.for_each_seed(row) if results.decode(seed).is_current()]
    records = [result.read() for row in seeded for result in scorings(results.plan, row) if result.is_current()]
    models = {row.system: results.model(row.system).read() for row in seeded}
    tested = [row for row in decodes.get("main", []) if row.split == "test"]
    drawn = [*(name for name in plan.config.tables if draws_its_table(plan, name)), *plan.config.figures]
    answer = overview(results, verdicts)
    return {
        "name": task,
        "is_benchmark": plan.task(task).benchmark,
        "overview": answer,
        "picture": _png(draw_overview(results, answer.rows)) if answer else None,
        "is_chosen": bool(results.choice()),
        "size": plan.task(task).size,
        "data": data,
        "card": data_card(results),
        "beside": beside,
        "is_comparable": is_as_published(plan, task) and not data.note,
        "claims": verdicts,
        "warnings": warnings_about([row for table in tables.values() for row in table["rows"]])
        + no_better_than_copying(results, decodes.get("main", []))
        + results.notices(list(models)),
        "tables": tables,
        "missing": shlex.join(str(folder / f"{name}.csv") for name in plan.config.tables if name not in shown),
        "figures": {name: image for name in dict.fromkeys(drawn) if (image := _figure(results, name))},
        "metric": results.metric.title,
        "errors": analyse(results, tested, answer.leader) if answer else None,
        "outputs": _outputs(results, tested),
        "forming": _forming(results),
        "models": models,
        # A later stage's `train_minutes` include those of the stages before it.
        "train_minutes": sum(
            model.own_minutes or model.train_minutes or 0 for model in models.values() if not model.choice
        ),
        "decode_minutes": sum(results.decode(row).read().seconds for row in seeded) / 60,
        "signatures": {name: text for record in records for name, text in record.signatures.items()},
    }


def _figure(results: Results, name: str) -> str | None:
    """A figure as a base64 PNG, redrawn so that it cannot be older than the tables beside it."""
    if not ((results.plan.results / results.task / "figures" / f"{name}.png").exists() and has_rows(results, name)):
        return None
    return _png(draw(results, name))


def _png(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    return base64.b64encode(image.getvalue()).decode()


def _forming(results: Results) -> dict[str, list[Json]]:
    """By decode, the steps in which some test rows formed. A probe that lists no `examples` is itself the only one."""
    probed = first_seeds_probed(results, PATHS)
    names = labels(results.plan, [row for row in results.rows(PATHS) if str(row) in probed] if probed else [])
    return {name: probed[str(row)].get("examples", [probed[str(row)]]) for row, name in names.items()}


def _outputs(results: Results, rows: list[DecodeId]) -> Json:
    """Each system's outputs for the first test rows, so that the examples are not cherry-picked."""
    files = {name: results.decode(row).folder / "selected.jsonl" for row, name in labels(results.plan, rows).items()}
    return {
        name: [values for _, values in itertools.islice(read_jsonl(path), OUTPUTS_SHOWN)]
        for name, path in files.items()
        if path.exists()
    }
