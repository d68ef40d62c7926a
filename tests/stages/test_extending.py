"""A user's own method, grids of training settings, and outputs that were made elsewhere."""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from functools import partial, reduce
from pathlib import Path
from statistics import fmean

import pytest
import yaml
from matplotlib.text import Text

import fmseq
from fmseq.experiment.graph import Score, Tune, model_job
from fmseq.experiment.tables import rows_of, table_rows
from fmseq.reporting.figures import draw
from fmseq.reporting.results import Results
from helpers import (
    InProcess,
    build,
    changed,
    code_in,
    compile_latex,
    plan_of,
    read_rows,
    read_table,
    reversal_config,
    write_config,
    write_rows,
)

documented = partial(code_in, "extending.md", after="## A new method")


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The results of doing what docs/extending.md says, on a task of reversing three digits."""
    folder, (metric,), entries = (
        tmp_path_factory.mktemp("extending"),
        *map(documented, ("python", "yaml")),
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(documented("sh")[0], shell=True, cwd=folder, check=True, env=os.environ | {"PATH": path})
    (folder / "my_metric.py").write_text(metric)
    sources = map(" ".join, itertools.product("0123456789", repeat=3))
    write_rows(folder / "pairs.jsonl", [{"src": source, "trg": source[::-1]} for source in sources])
    task = {"data": "pairs.jsonl", "size": "tiny", "tokenizer": {"kind": "words"}}
    task["overrides"] = {"ours": {"train": {"steps": 150, "precision": "fp32"}}, "fmseq-fast": {"train": {"steps": 2}}}
    config = {"tasks": {"mine": task}, "runtime": {"validations": 1}, "tables": {"best": ["ours", "copy"]}}
    config = reduce(changed, entries, config)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr("fmseq.benchmarks.speed.LEAST_SECONDS", 1e-9)
        InProcess(folder, config, "mine").table("speed")
        build(config, folder, "mine")
    yield folder, config
    del sys.modules["my_method"], sys.modules["my_metric"]


@pytest.fixture
def work(followed, monkeypatch):
    monkeypatch.chdir(followed[0])
    return InProcess(*followed, "mine")


@pytest.mark.slow
def test_the_documented_method_learns_and_is_tuned(work):
    assert float(work.table()["ours/single+steps~4"]["exact_match"]) > 0.8
    assert Tune(work.plan, "mine", "ours", "single").read().values == {"temperature": 0}
    assert model_job(work.plan, "mine", "ours").read().tuned["values"] == {"train": {"learning_rate": 0.01}}
    assert {path.name for path in Path().glob("results/mine/decodes/ours.*/*")} == {"valid", "tuned"}
    assert fmseq.load(work.model("ours")).generate(["1 2 3"]) == ["3 2 1"]


@pytest.mark.slow
def test_the_method_and_the_metric_are_in_every_table_and_figure(work):
    tables = {path.stem: read_table(path) for path in Path("results/mine").glob("*.csv")}
    assert set(tables) == {"main", "samples", "steps", "speed", "best"}
    for name, rows in tables.items():
        assert {row["setting"] for row in rows if row["system"] == "ours"} == {"single+steps~1", "single+steps~4"}
        assert name == "samples" or {row["metric"] for row in rows} == {"misplaced"}
    copies = read_rows(Path("results/mine/data/test.jsonl"))
    expected = fmean(2 / 3 * (row["src"] != row["trg"]) for row in copies)
    for name in ("main", "steps", "best"):
        (row,) = (row for row in tables[name] if row["system"] == "copy")
        assert [float(row["misplaced"]), float(row["score"])] == pytest.approx([expected] * 2)
        assert "misplaced" in Path(f"results/mine/{name}.md").read_text()
    assert [row["system"] for row in tables["main"] if not row["latency_ms"]] == ["copy"]
    assert {path.stem for path in Path("results/mine/figures").iterdir()} == {"steps", "training", "best"}
    for name in ("steps", "training", "best", "speed"):
        figure = draw(Results(work.plan, "mine"), name)
        figure.draw_without_rendering()
        texts = " ".join(text.get_text() for text in figure.findobj(Text))
        assert "ours" in texts and "Misplaced words" in texts
    page = Path("results/report.html").read_text()
    assert page.count("<img") == 4
    assert re.search("Use results/mine/models/best|By misplaced, the task&#39;s main metric, &#34;ours", page)


@pytest.mark.slow
def test_the_documented_comparison_goes_by_the_metric(work, cli):
    status, printed, _ = cli(*shlex.split(documented("sh")[1])[1:], "--configfile", work.path)
    assert status == 0
    assert printed.count("By misplaced, A is better.") == printed.count("\nsacrebleu") == 2


@pytest.mark.slow
def test_the_documented_table_is_marked_and_compiles(work):
    header, _, copy, *rows = Path("results/mine/main.tex").read_text().partition("\\toprule\n")[2].splitlines()[:-2]
    assert header == r" System & Misplaced words & sacreBLEU & Passes & ms for one \\"
    assert re.fullmatch(r" Copying & 0\.\d+ & .* & 0 &  \\\\", copy)
    assert re.match(r" Ours & \\textbf\{0\.0\d+\}\$\^\{\*\}\$ & ", rows[-1])
    assert "$^{\\dagger}$" in rows[0]
    compile_latex(Path("results/mine/main.tex"))


@pytest.mark.parametrize(
    ("file", "stale"), [("my_method.py", [True, True, False]), ("my_metric.py", [True, True, True])]
)
@pytest.mark.slow
def test_an_edit_rebuilds_only_what_rests_on_it(work, followed, file, stale):
    source = Path(file).read_text()
    try:
        Path(file).write_text(f"{source}\nEDITED = True\n")
        plan = plan_of(followed[1])
        points = [model_job(plan, "mine", name) for name in ("ours.learning_rate-0.01", "fmseq-fast")]
        assert [not job.is_current() for job in points] == [file == "my_method.py", False]
        jobs = (
            model_job(plan, "mine", "ours"),
            Tune(plan, "mine", "ours", "single"),
            Score(plan, "mine", "copy", "test", "source"),
        )
        assert [not job.is_current() for job in jobs] == stale
    finally:
        Path(file).write_text(source)


def test_planning_a_method_in_a_package_runs_none_of_its_code(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").write_text("import torch")
    (tmp_path / "lab/ours.py").write_text("import torch")
    code = (
        "import sys; from fmseq.methods.registry import users_code_of as version\n"
        "assert version('lab.ours:Ours') == version('lab/ours.py:Ours') and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-P", "-c", code], cwd=tmp_path, check=True)


def test_an_added_system_joins_the_main_table_with_its_parents_rows():
    plan = plan_of(yaml.safe_load("systems: {deep: {extends: fmseq, decodes: {odd: {grid: {steps: [3]}}}}}"))
    rows = table_rows(plan, "g2p", "main")
    ours, theirs = ([row.setting for row in rows if row.system == name] for name in ("deep", "fmseq"))
    assert ours == [*theirs, "odd+steps~3"]


def test_an_added_system_joins_each_table_that_applies_to_it():
    plan = plan_of(
        yaml.safe_load("""
        systems: {new: {method: cmlm}, given: {outputs: {g2p: a.txt}}, deep: {extends: transformer}}
        tables: {few: [new]}
        """)
    )

    def joined(system):
        return {
            name
            for name in [*plan.config.tables, *plan.config.figures]
            if system in " ".join(map(str, rows_of(plan, "g2p", name)))
        }

    assert joined("new") == {"main", "samples", "speed", "nar", "drafts", "runtimes", "training", "few"}
    assert joined("given") == {"main", "samples"}
    assert [row.setting for row in table_rows(plan, "g2p", "speed") if row.system == "deep"] == ["beam", "beam+beam~1"]


def test_a_longer_grid_keeps_the_points_that_it_had():
    short, long = (
        plan_of(yaml.safe_load(f"tasks: {{g2p: {{seeds: 2, tune: {{train: {{learning_rate: {rates}}}}}}}}}"))
        for rates in ("[1e-3]", "[0.1, 0.001]")
    )
    name = "fmseq.learning_rate-0.001.seed1"
    assert [row.system for row in long.grid_decodes("g2p", "fmseq.seed1")] == ["fmseq.learning_rate-0.1.seed1", name]
    assert model_job(short, "g2p", name).hash == model_job(long, "g2p", name).hash
    assert model_job(short, "g2p", "fmseq").hash != model_job(long, "g2p", "fmseq").hash


def with_outputs(folder, name):
    """Two of the five test pairs share a source."""
    pairs = [("Who is it?", "A b"), ("Where?", "c"), ("Who is it?", "d"), ("Not today", "e"), ("Seven", "f")]
    config = reversal_config(folder, systems=["theirs"], normalizer="bert")
    write_rows(folder / "test.jsonl", [{"src": source, "trg": target} for source, target in pairs])
    return config | {"systems": {"theirs": {"outputs": str(folder / name)}}}


def diffuseq(sources, outputs):
    rows = zip(sources, outputs, strict=True)
    return "".join(
        json.dumps({"source": f"[CLS] {source} [SEP] [SEP]", "reference": "?", "recover": f"[CLS] {output} [SEP]"})
        + "\n"
        for source, output in rows
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rows.txt", "A B\nc\n\nx\n"),
        ("pairs.txt", "\ufeffA B\r\nc\r\nignored\r\n\r\nx"),
        ("seed.json", diffuseq(["who is it ?", "where ?", "not", "seven"], ["a b", "c", "", "x"])),
    ],
)
def test_a_file_of_outputs_is_scored_as_a_system(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    config = with_outputs(tmp_path, name)
    row = InProcess(tmp_path, config).table()["theirs/given"]
    selected = read_rows(tmp_path / "results/reverse/decodes/theirs/test/given/selected.jsonl")
    assert [each["output"] for each in selected] == ["a b", "c", "", "x"]
    assert [row[key] for key in ("exact_match", "passes", "parameters", "train_minutes")] == ["0.5", "", "", ""]
    (tmp_path / name).write_text(text.replace("x", "f"))
    assert not model_job(plan_of(config), "reverse", "theirs").is_current()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("short.txt", "a\nb\nc\n", "short.txt: has 3 outputs, but"),
        ("mixed.json", diffuseq(["who is it", "seven", "not today", "where"], "abcd"), "mixed.json:2: this row and 1"),
    ],
)
def test_outputs_that_do_not_line_up_are_refused(tmp_path, cli, name, text, message):
    (tmp_path / name).write_text(text)
    path = write_config(tmp_path, with_outputs(tmp_path, name))
    status, _, messages = cli("train", "reverse", "theirs", "--configfile", path)
    assert status == 1
    assert message in messages


def test_outputs_are_shown_only_on_their_tasks():
    plan = plan_of(yaml.safe_load("{tasks: {mine: {data: a}}, systems: {a: {outputs: a}, b: {outputs: {qqp: b}}}}"))
    assert [{"a", "b"} & set(plan.systems(task)) for task in ("mine", "qqp", "g2p")] == [{"a"}, {"b"}, set()]
