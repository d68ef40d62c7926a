"""The real Snakemake workflow at size `tiny`."""

import os
import random
import re
import shutil
import time

import pytest

from fmseq.core.settings import merge
from fmseq.experiment import targets
from fmseq.experiment.graph import model_job
from fmseq.reporting.tables import COLUMNS
from helpers import changed, jobs, plan_of, read_rows, read_table, reversal_config, snakemake

MAIN = "results/reverse/main.csv"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    # The name has what a shell would trip over.
    folder = tmp_path_factory.mktemp("workflow") / "it's a $folder"
    folder.mkdir()
    config = merge(
        reversal_config(folder, train={"keep": "last"}),
        {"systems": {"fmseq": {"sizes": {"tiny": {"decodes": {"single": {"tune": {"time_difference": [0.5]}}}}}}}},
        {"results": "results", "tables": {"main": ["copy/source", "fmseq/mbr"]}},
        {"tasks": {"reverse": {"data": {split: f"{split}.jsonl" for split in ("train", "valid", "test")}}}},
    )
    snakemake(folder, config, MAIN)
    return folder, config


@pytest.fixture
def built(first_run, tmp_path):
    """A copy of a finished run, and its config."""
    folder, config = first_run
    return shutil.copytree(folder, tmp_path / folder.name), config


@pytest.mark.slow
def test_a_bare_snakemake_builds_the_demo(tmp_path, cli):
    task = {"size": "tiny", "decodes": {"single": {"rows": 50}, "mbr": {"rows": 50}}}
    config = {"results": str(tmp_path / "my out"), "tasks": {"g2p": task}, "runtime": {"validations": 2}}
    snakemake(tmp_path, config)
    rows = {f"{row['system']}/{row['setting']}": row for row in read_table(tmp_path / "my out/g2p/main.csv")}
    copy, one_step, ten_steps = (rows[name] for name in ("copy/source", "fmseq/mbr+steps~1", "fmseq/mbr+steps~10"))
    assert list(copy) == [*COLUMNS, "latency_ms", "timed_on"]
    assert rows["fmseq-fast/single+steps~1"]["passes"] == "1"
    assert (copy["source_bleu"], copy["steps"], copy["updates"]) == ("1", "", "")
    assert (one_step["passes"], ten_steps["passes"], ten_steps["bertscore"]) == ("10", "100", "")
    assert (copy["rows"], ten_steps["rows"]) == ("1000", "50")
    assert 0 < float(ten_steps["bleu_low"]) < float(ten_steps["bleu"]) < float(ten_steps["bleu_high"])

    sweep = read_table(tmp_path / "my out/g2p/time_difference.csv")
    assert {row["split"] for row in sweep} == {"valid"}
    assert ten_steps["time_difference"] == max(sweep, key=lambda row: float(row["bleu"]))["time_difference"]

    first = read_rows(tmp_path / "my out/g2p/decodes/fmseq/test/mbr+steps~10/selected.jsonl")[0]
    assert set(first) == {"id", "src", "references", "candidates", "output"}
    report = (tmp_path / "my out/report.html").read_text()
    assert "data:image/png;base64" in report
    assert f"<td>{first['src']}</td>" in report
    assert "not run:" not in report
    assert "Watch a text form" in report

    printed = cli("show", "g2p", "--configfile", tmp_path / "config.yaml")[1]
    assert f"{float(ten_steps['bleu']):.3f}" in printed
    assert printed.rstrip().endswith("my out/report.html")
    brief = cli("show", "g2p", "--brief", "--configfile", tmp_path / "config.yaml")[1]
    assert all(text in brief for text in (first["src"], "FMSeq, 10 steps, best of 10", "fmseq generate"))
    assert "Nothing to be done" in snakemake(tmp_path, config, "demo")

    # By hand, the report also knows of the baselines. It keeps its figures, and does not pass for a whole target.
    assert cli("report", "--configfile", tmp_path / "config.yaml")[0] == 0
    assert (tmp_path / "my out/report.html").read_text().count("<img") == report.count("<img") == 5
    shutil.rmtree(tmp_path / ".snakemake")
    planned = jobs(snakemake(tmp_path, config | {"only": {"tasks": ["g2p"]}}, "-n", "laptop"))
    plan = plan_of(config, {"only": {"tasks": ["g2p"]}})
    untrained = [pair for pair in targets.trained_systems(plan, "laptop") if not model_job(plan, *pair).is_current()]
    assert planned["train"] == len(untrained) >= 6
    assert planned["tabulate"] >= 7


def shuffle_times(folder, seed):
    """Up to a day into the past or the future."""
    generator = random.Random(seed)
    for path in sorted(folder.rglob("*")):
        os.utime(path, (moment := time.time() + generator.uniform(-86400, 86400), moment))


@pytest.mark.smoke
def test_a_second_run_does_nothing_whatever_the_files_times_and_without_snakemakes_memory(built):
    folder, config = built
    shuffle_times(folder, 0)
    assert "Nothing to be done" in snakemake(folder, changed(config, "runtime: {validations: 3}"), MAIN)
    shutil.rmtree(folder / ".snakemake")
    shuffle_times(folder, 1)
    assert "Nothing to be done" in snakemake(folder, config, MAIN)


@pytest.mark.slow
def test_new_candidates_are_scored_in_a_copy_whatever_the_files_times(built, cli, monkeypatch):
    folder, config = built
    decode, before = "results/reverse/decodes/fmseq/test/mbr+steps~1", read_table(folder / MAIN)[1]
    config = changed(config, "{systems: {fmseq: {method: 'ours:Right'}}, tables: {main: [fmseq/mbr+steps~1]}}")
    (folder / "ours.py").write_text(
        "import fmseq, fmseq.methods.fmseq as paper\n"
        "class Right(paper.FMSeq):\n"
        "    def generate(self, sources, settings, noise):\n"
        "        return [fmseq.Candidate(x[::-1], 0, 1) for x in sources.texts for _ in range(settings.candidates)]\n"
    )
    snakemake(folder, config, f"{decode}/candidates.jsonl")
    copy = shutil.copytree(folder, folder.with_name("copy"), copy_function=shutil.copy)
    shuffle_times(copy, 2)
    assert jobs(snakemake(copy, config, MAIN)) == {"score": 1, "probe": 1, "tabulate": 1}
    assert float(before["exact_match"]) < float(read_table(copy / MAIN)[0]["exact_match"]) == 1
    monkeypatch.chdir(copy)
    shown = cli("show", "reverse", "--configfile", "config.yaml")[1]
    assert "1 step, best of 10" in shown and "than copying" not in shown


@pytest.mark.slow
def test_one_more_step_count_adds_only_its_decode(built):
    folder, config = built
    config = changed(config, "systems: {fmseq: {decodes: {mbr: {grid: {steps: [1, 3, 10]}}}}}")
    assert jobs(snakemake(folder, config, MAIN)) == {"decode": 1, "score": 1, "probe": 1, "tabulate": 1}
    assert [row["steps"] for row in read_table(folder / MAIN)] == ["", "1", "3", "10"]


@pytest.mark.slow
def test_a_changed_learning_rate_retrains_that_model_and_changing_it_back_does_not(built):
    folder, config = built

    def untimed():
        return [row | {"latency_ms": None} for row in read_table(folder / MAIN)]

    before = untimed()
    printed = snakemake(folder, changed(config, "tasks: {reverse: {train: {learning_rate: 1e-2}}}"), MAIN)
    assert [jobs(printed)[rule] for rule in ("prepare", "tokenize", "train")] == [0, 0, 1]
    assert "system=copy" not in printed
    assert untimed() != before

    assert "already trained" in snakemake(folder, config, MAIN)
    assert untimed() == before
    assert "Nothing to be done" in snakemake(folder, config, MAIN)


@pytest.mark.slow
def test_a_back_dated_edit_of_the_data_is_noticed(built):
    folder, config = built
    path, key = folder / "train.jsonl", read_table(folder / MAIN)[-1]["key"]
    config = changed(config, "tables: {main: [fmseq/mbr+steps~10]}")
    path.write_text(path.read_text().replace("1", "2", 1))
    os.utime(path, (1e9, 1e9))
    shutil.rmtree(folder / ".snakemake")
    snakemake(folder, config, MAIN)
    assert read_table(folder / MAIN)[-1]["key"] != key


@pytest.mark.slow
def test_the_ablation_table_has_five_real_rows(built):
    folder, config = built
    assert jobs(snakemake(folder, config, "results/reverse/ablation.csv"))["train"] == 3
    rows = read_table(folder / "results/reverse/ablation.csv")
    assert [row["time_difference"] for row in rows] == ["0.5"] * 4 + ["0"]
    assert len({row["key"] for row in rows}) == 4
    assert len({row["bleu"] for row in rows}) == 5


@pytest.mark.parametrize(("target", "of_the_paper"), [("results/qqp/ablation.csv", 4), ("laptop", 19), ("all", 33)])
@pytest.mark.slow
def test_a_dry_run_needs_neither_data_nor_a_gpu(tmp_path, target, of_the_paper):
    printed = snakemake(tmp_path, {}, "-n", target, environment={"FMSEQ_DATA_MIRROR": "", "CUDA_VISIBLE_DEVICES": ""})
    plan = plan_of()
    pairs = re.findall(r"^(?:local)?rule train:.*?wildcards: task=(\S+), system=(\S+)", printed, re.M | re.S)
    recipes = [plan.recipe(*pair) for pair in pairs]
    trained = [recipe for recipe in recipes if recipe.is_trained_here and not recipe.trials]
    trainings = len(targets.trained_systems(plan, target)) if target in plan.config.targets else of_the_paper
    assert len(trained) == trainings >= of_the_paper
    assert {path.name for path in tmp_path.iterdir()} <= {"config.yaml", ".snakemake"}


@pytest.mark.parametrize(
    ("change", "target", "message"),
    [
        ("tasks: {reverse: {trian: {}}}", MAIN, "tasks.reverse.trian: unknown key; did you mean 'train'?"),
        ("tasks: {reverse: {model: {layres: 2}}}", MAIN, "layres: unknown key; did you mean 'layers'?"),
        ("tasks: {reverse: {data: {valid: nowhere.jsonl}}}", MAIN, "there is no data file nowhere.jsonl"),
        ("tasks: {reverse: {data: {test: bad.jsonl}}}", MAIN, "bad.jsonl:2: no field 'trg'"),
        ("{}", "results/reverse/mian.csv", "no table or figure 'mian'; did you mean 'main'?"),
        ("{}", "results/qqp/main.csv", "this machine has no GPU"),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_named_before_any_training(tmp_path, change, target, message):
    (tmp_path / "bad.jsonl").write_text('{"src": "1", "trg": "1"}\n{"src": "2"}\n')
    config = changed(reversal_config(tmp_path) | {"results": "results"}, change)
    bare = {"FMSEQ_DATA_MIRROR": "", "CUDA_VISIBLE_DEVICES": ""}
    printed = snakemake(tmp_path, config, target, succeeds=False, environment=bare)
    assert message in printed
    assert "Traceback" not in printed
    assert not list(tmp_path.glob("results/*/runs"))


@pytest.mark.slow
def test_a_mistake_in_the_data_destroys_no_results(built):
    folder, config = built
    before, clean = (folder / MAIN).read_text(), (folder / "train.jsonl").read_text()
    (folder / "train.jsonl").write_text(clean + "oops\n")
    assert "train.jsonl:301: not valid JSON" in snakemake(folder, config, MAIN, succeeds=False)
    assert (folder / MAIN).read_text() == before
    (folder / "train.jsonl").write_text(clean)
    assert "parameters" not in snakemake(folder, config, "results/reverse/models/fmseq/config.json")
    assert len(list(folder.glob("results/reverse/runs/fmseq/*"))) == 1


@pytest.mark.slow
def test_a_damaged_model_is_restored_and_nothing_else_runs(built):
    folder, config = built
    sound = (weights := folder / "results/reverse/models/fmseq/model.safetensors").read_bytes()
    weights.write_bytes(sound[:-100])
    assert jobs(snakemake(folder, config, MAIN)) == {"train": 1}
    assert weights.read_bytes() == sound


@pytest.mark.slow
def test_a_patch_whose_target_has_moved_stops_the_workflow(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import snakemake.api\ndel snakemake.jobs.Job.restart_times")
    printed = snakemake(tmp_path, {}, "-n", succeeds=False, environment={"PYTHONPATH": str(tmp_path)})
    assert "Job.restart_times is gone" in printed


@pytest.mark.slow
def test_a_users_files_beside_a_model_outlast_its_job_and_a_new_test_row_trains_nothing(built):
    folder, config = built
    model = folder / "results/reverse/models/fmseq"
    weights = (model / "model.safetensors").read_bytes()
    (model / "export").mkdir()
    for name in ("notes.txt", "export/model.onnx"):
        (model / name).write_text("mine")
    shutil.rmtree(folder / "results/reverse/runs")
    with (folder / "test.jsonl").open("a") as file:
        file.write('{"src": "1", "trg": "1"}\n')
    assert "already trained" in snakemake(folder, config, "results/reverse/models/fmseq")
    assert (model / "model.safetensors").read_bytes() == weights
    assert [(model / name).read_text() for name in ("notes.txt", "export/model.onnx")] == ["mine"] * 2


@pytest.mark.slow
def test_forcerun_reaches_a_rule_and_what_rests_on_it_whatever_the_files_times(built):
    folder, config = built
    shuffle_times(folder, 3)
    assert jobs(snakemake(folder, config, MAIN, "-n", "--forcerun", "score")) == {"score": 3, "tabulate": 1}
