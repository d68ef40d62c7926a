"""`fmseq status` and `retrain`, and what an edit to the package's own code makes stale."""

import re
import shutil
import sys

import pytest

from fmseq.core.errors import UserError
from fmseq.experiment.graph import Report, best_of
from fmseq.stages import runner
from fmseq.training.engine import Engine
from helpers import ROOT, InProcess, changed, finish, reversal_config, start, trained, write_config


@pytest.fixture
def config(tmp_path):
    config = reversal_config(tmp_path, systems=["fmseq"], train={"steps": 10})
    return config | {"runtime": {"validations": 2, "validation_rows": 4}}


@pytest.fixture
def status(tmp_path, cli):
    def read(config):
        printed = cli("status", "reverse", "--configfile", write_config(tmp_path, config))[1]
        return re.search(r"^fmseq +(.*)|^not run: fmseq", printed, re.MULTILINE)[1] or "not run"

    return read


def test_status_says_done_or_stale_and_why(tmp_path, config, status):
    assert status(config) == "not run"
    trained(config)
    assert status(config) == "done"
    assert status(changed(config, "tasks: {reverse: {train: {steps: 11}}}")) == "stale: train.steps was 10, and is 11"
    (tmp_path / "train.jsonl").write_text('{"src": "1", "trg": "1"}\n')
    assert status(config) == f"stale: `{tmp_path / 'train.jsonl'}` has changed"


def test_status_shows_how_far_a_training_is(config, status, monkeypatch):
    seen, update = [], Engine.update

    def watched(engine, rows, step, *others):
        if step == 7:
            seen.append(status(config))
            raise UserError("stopped")
        return update(engine, rows, step, *others)

    monkeypatch.setattr(Engine, "update", watched)
    with pytest.raises(UserError, match="stopped"):
        trained(config)
    assert re.fullmatch(r"training: step 7, validation chrF [\d.]+, \d:\d\d:\d\d left", seen[0])
    assert status(config).startswith("stopped at step 7")


def test_a_model_of_other_code_is_marked_until_it_is_retrained(tmp_path, config, status, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fmseq.training.trainer.code_of", lambda method: "of last year")
        InProcess(tmp_path, config | {"tables": {"main": ["fmseq/mbr+steps~1+time_difference~0"]}}).table()
    assert cli("report", "--configfile", tmp_path / "config.yaml")[0] == 0
    assert "fmseq was trained by other code" in (tmp_path / "results/report.html").read_text()
    assert status(config) == "done, by other code; `fmseq retrain reverse fmseq` trains it again"
    assert cli("retrain", "reverse", "fmseq", "--configfile", tmp_path / "config.yaml")[0] == 0
    assert status(config) == "done"
    assert len(list(tmp_path.glob("results/reverse/runs/fmseq/*/model/config.json"))) == 2


WHAT_IS_STALE = """
from pathlib import Path
from fmseq.experiment.graph import Report, Tabulate
from fmseq.experiment.loading import read_config
from fmseq.experiment.plan import Plan
from fmseq.reporting.results import Results
results = Results(Plan(read_config([Path("config.yaml")])), "reverse")
(row,) = results.rows("main")
jobs = {"model": results.model("fmseq"), "decode": results.decode(row), "scores": results.scores(row)}
jobs["report"] = Report(results.plan)
print(*[name for name, job in jobs.items() if not job.is_current()], results.mark("fmseq") or "")
"""


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    config = reversal_config(folder, systems=["fmseq"], train={"steps": 2}) | {"runtime": {"validations": 0}}
    work = InProcess(folder, config | {"tables": {"main": ["fmseq/mbr+steps~1+time_difference~0"]}})
    work.table()
    runner.run(best_of(work.plan, "reverse"))
    runner.run(Report(work.plan))
    return folder


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("fmseq/nn/transformer.py", "import torch", "import torch  # a comment", ""),
        ("fmseq/nn/transformer.py", "import torch", "import torch, math", "by other code"),
        ("fmseq/methods/transformer.py", "import Tensor", "import Tensor, nn", ""),
        (
            "fmseq/training/settings.py",
            "= 1e-8",
            "= 1e-6",
            "by an earlier recipe (train.epsilon was 1e-08, and is 1e-06)",
        ),
        (
            "fmseq/methods/settings.py",
            "self_condition: bool = True",
            "self_condition: bool = False",
            "by an earlier recipe (model.self_condition was True, and is False)",
        ),
        ("config/systems.yaml", "ema: 0.99}", "ema: 0.9}", "by an earlier recipe (train.ema was 0.99, and is 0.9)"),
        ("fmseq/sampling/settings.py", "seed: Seed = 0", "seed: Seed = 1", "decode scores"),
        ("fmseq/metrics/chrf.py", "BETA = 2", "BETA = 1", "scores"),
        ("workflow/report.html.j2", "<title>", "<title>My ", "report"),
    ],
)
def test_an_edit_to_the_package_makes_stale_what_it_affects(scored, tmp_path, file, old, new, stale):
    for name in ("fmseq", "config", "workflow"):
        shutil.copytree(ROOT / name, tmp_path / name)
    text = (path := tmp_path / file).read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    printed = finish(start([sys.executable, "-c", WHAT_IS_STALE], scored, {"PYTHONPATH": str(tmp_path)}))
    assert printed.strip() == stale
