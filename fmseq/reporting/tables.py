"""The tables' rows. Quality tables all have the same columns, and what was not measured is empty."""

import itertools
from collections.abc import Collection, Sequence
from statistics import fmean, stdev

from fmseq.core.errors import UserError
from fmseq.core.files import Json, read_jsonl
from fmseq.core.settings import look_up
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import AnyJob, scorings, seeds_of
from fmseq.experiment.plan import Plan
from fmseq.experiment.tables import DRAFTS, LIKELIHOOD, MAIN, NAR, OF_ONE_SEED, OF_TEXTS, PROBED, RUNTIMES, SPEED
from fmseq.metrics.intervals import estimate, interval
from fmseq.reporting.labels import labels
from fmseq.reporting.published import on_the_slides
from fmseq.reporting.results import Results
from fmseq.reporting.sweeps import Setting, swept_settings, value_of

SHARED = ["bleu", "rouge_l", "bertscore", "exact_match"]
SPREAD = ["bleu", "rouge_l", "bertscore", "sacrebleu", "exact_match"]
FURTHER_SPREAD = ["chrf", "wer", "cer", "error_rate", "tokenized_bleu"]
# The name of the task's main metric, and its value.
SCORE = ["metric", "score", "score_low", "score_high", "score_shared"]
COLUMNS = [
    *("system", "setting", "size", "steps", "time_difference", "candidates", "passes"),
    *("bleu", "bleu_low", "bleu_high", "rouge_l", "bertscore", "dist1", "length", "sacrebleu", "exact_match"),
    *("source_bleu", "empty_rate", "parameters", "updates", "train_minutes", "hardware"),
    *("split", "rows", "shared_rows", *(f"{name}_shared" for name in SHARED), "chance_bleu"),
    *("distinct", "self_bleu", "repeat_rate", "chrf", "tokenized_bleu", "metric_set"),
    *("seeds", *(f"{name}_sd" for name in SPREAD)),
    *("data_note", "key", "wer", "cer", *SCORE, "error_rate"),
    *(f"{name}_sd" for name in FURTHER_SPREAD),
    *("broken_rate", "truncated_sources"),
]
SPEED_COLUMNS = [
    *("system", "setting", "size", "steps", "candidates", "passes", "batch_size", "seconds_per_batch"),
    *("sentences_per_second", "characters_per_second", "latency_ms", "hardware", "shared_rows", "bleu_shared"),
    *("metric", "score_shared"),
]
RUNTIME_COLUMNS = [
    *("system", "setting", "runtime", "precision", "metric", "score", "sacrebleu", "same_text", "rows"),
    *("latency_ms", "latency_p95_ms", "sentences_per_second", "speed_up", "batch_speed_up", "speed_up_over"),
    *("load_seconds", "size_mb", "peak_memory_mb", "timed_rows", "hardware"),
]
SAMPLE_COLUMNS = ["id", "src", "reference", "system", "setting", "candidate", "iteration", "text"]
# The column that names a user's metrics.
OWN_METRICS = "own_metrics"
# The key under which a row lists the columns that its table's sweeps add. It is no column itself.
SWEPT = "swept"
# The key under which a row has its system and setting in words. They take the place of those two columns for a reader.
LABEL = "label"
# The usual columns that hold the decode's setting of the same name.
DECODE_COLUMNS = {
    *("steps", "time_difference", "candidates", "iterations", "rescore", "noise", "precision"),
    *("draft", "with_heads", "tolerance", "samples"),
}
FURTHER_COLUMNS = {
    MAIN: ["latency_ms", "timed_on"],
    NAR: [
        *("data", "iterations", "rescore", "sequential_passes", "latency_ms", "batch_size", "sentences_per_second"),
        *("speed_up", "batch_speed_up", "speed_up_over", "timed_on", "published_bleu"),
    ],
    LIKELIHOOD: ["data", "family", "log_likelihood", "samples", "published_bleu", "published_log_likelihood"],
    DRAFTS: ["draft", "with_heads", "tolerance", "tokens_per_pass"],
    "npad_noise": ["noise", "nll"],
    "npad_chains": ["noise", "nll"],
}
# Error rates differ in what they count, so a user's own may take the place of ours.
REPLACEABLE = {"wer", "cer", "error_rate"}
SAMPLE_SOURCES = 3
SAMPLE_CANDIDATES = 3


def columns_of(table: str, own_metrics: Collection[str] = ()) -> list[str]:
    """The columns that a table has whatever it sweeps."""
    if table in OF_ONE_SEED:
        return {SPEED: SPEED_COLUMNS, RUNTIMES: RUNTIME_COLUMNS}.get(table, SAMPLE_COLUMNS)
    columns = [*COLUMNS, *FURTHER_COLUMNS.get(table, [])]
    if own_metrics:
        columns += [*own_metrics, *(f"{name}_sd" for name in own_metrics), OWN_METRICS]
    return list(dict.fromkeys(columns))


def _built_in_columns() -> set[str]:
    return {column for table in [*FURTHER_COLUMNS, *OF_ONE_SEED] for column in columns_of(table)}


def swept_columns(plan: Plan, task: str, table: str) -> dict[str, Setting]:
    """The swept settings by column. A column is named by its key, or as in `train.steps` if the key is taken."""
    if table in (RUNTIMES, *OF_TEXTS):
        return {}
    taken = _built_in_columns() | set(plan.own_metrics(task))
    columns: dict[str, Setting] = {}
    for setting in swept_settings(plan, task, table):
        has_a_column = setting.section == "decode" and setting.key in DECODE_COLUMNS
        if has_a_column or setting.key not in {*taken, *columns}:
            columns[setting.key] = setting
        else:
            columns[f"{setting.section}.{setting.key}"] = setting
    return columns


def table_columns(plan: Plan, task: str, table: str) -> list[str]:
    """All columns of a table's CSV file."""
    return list(dict.fromkeys([*columns_of(table, plan.own_metrics(task)), *swept_columns(plan, task, table)]))


def check_columns(plan: Plan, task: str) -> None:
    """Refuse a user's metric that would replace another column, and a LaTeX column that no table has."""
    for name, address in plan.own_metrics(task).items():
        if name in (_built_in_columns() | {"loss"}) - REPLACEABLE:
            raise UserError(f"config: metric {address!r}: the tables have a column {name} already; rename the function")
    wanted = plan.config.latex.columns or []
    known = _built_in_columns() | {name for other in plan.config.tasks for name in plan.own_metrics(other)}
    for other, table in itertools.product([task, *plan.config.tasks], plan.config.tables):
        if known.issuperset(wanted):
            return
        known |= set(swept_columns(plan, other, table))
    for column in wanted:
        look_up(dict.fromkeys(sorted(known)), column, "column", "config: latex.columns")


def read_table(results: Results, table: str, rows: list[DecodeId] | None = None) -> list[Json]:
    """Read a table's rows from the results. A record made from other settings or data than the plan's is an error."""
    rows = results.rows(table) if rows is None else rows
    if table in OF_TEXTS:
        names = labels(results.plan, rows, without=["candidates"])
        samples = (sample | {LABEL: names[row]} for row in rows for sample in _samples(results, row))
        return sorted(samples, key=lambda sample: sample["id"])
    if table == RUNTIMES:
        return _runtimes(results, rows)
    names = labels(results.plan, rows)
    plan = results.plan
    # Rows that were decoded on a part of the split can only be compared on that part.
    shared = min((len(results.groups(row)) for row in rows), default=0)
    measured = _measured(results, table) if table in (MAIN, *PROBED) else {}
    own_metrics = plan.own_metrics(results.task)
    columns = columns_of(table, own_metrics)
    swept = {name: setting for name, setting in swept_columns(plan, results.task, table).items() if name not in columns}
    table_values = []
    for row in rows:
        seeds = seeds_of(plan, row, table)
        values = _over_seeds([_one_seed(results, seed, table, shared) for seed in seeds], columns)
        values |= measured.get(str(row), {}) | on_the_slides(results.task, table, row)
        if len(seeds) > 1:
            values["bleu_low"], values["bleu_high"] = interval(results.sentence_scores(seeds), results.groups(row))
        values |= {"system": row.system, "setting": row.setting, "split": row.split}
        values |= _main_score(results, seeds, shared)
        values |= {"shared_rows": shared, "family": results.family(row.system), OWN_METRICS: " ".join(own_metrics)}
        cells = {column: values.get(column) for column in columns}
        cells |= {name: value_of(results, seeds, setting) for name, setting in swept.items()}
        table_values.append(cells | {SWEPT: list(swept), LABEL: names[row]})
    return table_values


def _runtimes(results: Results, decodes: list[DecodeId]) -> list[Json]:
    """Speed-ups are over the first decode that CTranslate2 runs, at whichever precision is the faster."""
    probed = results.probed(RUNTIMES)
    names = labels(results.plan, decodes, without=["precision"])
    rows = [
        {"system": decode.system, "setting": decode.setting, LABEL: names[decode]} | timing
        for decode in decodes
        for timing in probed[str(decode)][RUNTIMES]
    ]
    if baseline := [row for row in rows if row["runtime"] == "CTranslate2"][:2]:
        latency = min(row["latency_ms"] for row in baseline)
        throughput = max(row["sentences_per_second"] for row in baseline)
        for row in rows:
            row["speed_up"] = latency / row["latency_ms"]
            row["batch_speed_up"] = row["sentences_per_second"] / throughput
            row["speed_up_over"] = f"{baseline[0]['system']}/{baseline[0]['setting']}"
    return rows


def _main_score(results: Results, seeds: list[DecodeId], shared: int) -> Json:
    """The main metric's mean over the seeds: on all rows with its interval, and on the first `shared` rows."""
    metric = results.metric
    statistics = results.statistics(seeds)
    score = estimate(metric, results.groups(seeds[0]), statistics)
    on_shared_rows = fmean(map(metric.value, statistics[:, :shared].sum(1)))
    return dict(zip(SCORE, [metric.name, score.mean, *score.interval, on_shared_rows], strict=True))


def _measured(results: Results, table: str) -> Json:
    """A probe's measurements by row. The `nar` table also gets speed-ups over its first row."""
    rows = results.probed(table)
    if table == NAR and rows:
        name = str(results.rows(table)[0])
        for values in rows.values():
            values["timed_on"] = values.pop("hardware")
            if first := rows.get(name):
                values["speed_up_over"] = name
                values["speed_up"] = first["latency_ms"] / values["latency_ms"]
                values["batch_speed_up"] = values["sentences_per_second"] / first["sentences_per_second"]
    return rows


def status(records: Sequence[AnyJob]) -> str | None:
    """Why the records cannot be shown ("not run" or "out of date"), or None if they can."""
    if not all(record.path.exists() for record in records):
        return "not run"
    return None if all(record.is_current() for record in records) else "out of date"


def row_status(results: Results, row: DecodeId, table: str = "") -> str | None:
    records: list[AnyJob] = [results.data]
    for seed in seeds_of(results.plan, row, table):
        records += [results.model(seed.system), results.decode(seed), *scorings(results.plan, seed, table)]
    is_probed = table not in PROBED or str(row) in results.probed(table)
    return status(records) or (
        None if is_probed and (results.scores(row).folder / "selected.jsonl").exists() else "not run"
    )


def _one_seed(results: Results, row: DecodeId, table: str, shared: int) -> Json:
    plan = results.plan
    scores, *others = (record.read() for record in scorings(results.plan, row, table))
    values = dict(results.model(row.system).read()) | dict(scores) | scores.settings
    for record in (scores, *others):
        values |= record.metrics
        values |= {
            f"{name}_shared": fmean(record.sentences[name][:shared]) for name in SHARED if name in record.sentences
        }
    values["data"] = "distilled" if plan.recipe(row.task, row.system).targets else "raw"
    values["nll"] = None if scores.best_score is None else -scores.best_score
    values["noise"] = values.get("noise") if values.get("search") == "npad" and values["candidates"] > 1 else None
    return values | {"size": plan.task(row.task).size, "data_note": results.data.read().note}


def _over_seeds(seeds: list[Json], columns: list[str]) -> Json:
    """Aggregate seeds into means and standard deviations. A tuned setting on which they disagree is left empty."""
    values: Json = {"seeds": len(seeds) if seeds[0].get("updates") else None}
    for column in set(columns) - set(values):
        cells = [seed.get(column) for seed in seeds]
        if all(value == cells[0] for value in cells):
            values[column] = cells[0]
        elif isinstance(cells[0], str):
            values[column] = "; ".join(dict.fromkeys(map(str, cells)))
        elif column not in seeds[0]["settings"]:
            mean = fmean(value for value in cells if value is not None)
            values[column] = round(mean) if column == "updates" else mean
    spread = [name for name in seeds[0] if len(seeds) > 1 and f"{name}_sd" in columns]
    return values | {f"{name}_sd": stdev(seed[name] for seed in seeds) for name in spread}


def _samples(results: Results, row: DecodeId) -> list[Json]:
    """The first candidates for the first sources, so that the samples are not cherry-picked."""
    results.scores(row).read()
    return [
        {"id": values["id"], "src": values["src"], "reference": values["references"][0]}
        | {"system": row.system, "setting": row.setting, "candidate": number}
        | {"iteration": iteration if "trace" in candidate else None, "text": text}
        for _, values in itertools.islice(read_jsonl(results.decode(row).folder / "selected.jsonl"), SAMPLE_SOURCES)
        for number, candidate in enumerate(values["candidates"][:SAMPLE_CANDIDATES], 1)
        for iteration, text in enumerate(candidate.get("trace", [candidate["text"]]), 1)
    ]
