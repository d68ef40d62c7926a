"""Systems that start from another's weights or learn from its outputs."""

import json

import numpy as np
import pytest
import torch
import yaml

import fmseq
from fmseq.data.batches import Batch
from fmseq.data.store import TokenStore
from fmseq.data.tokenizers import Tokenizer
from fmseq.experiment import targets
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import Costs, Decode, Prepare, Train, model_job
from fmseq.inference.model import Model
from fmseq.methods.common.base import Context
from fmseq.methods.fmseq import FMSeq
from fmseq.stages.shared.decoding import selected
from helpers import (
    CPU,
    InProcess,
    changed,
    jobs,
    plan_of,
    read_rows,
    reversal_config,
    snakemake,
    trained,
    write_config,
    write_rows,
)

SETTING = "single+rows~40+seed~7+steps~2+time_difference~0"
STAGES = f"""
systems:
  second: {{extends: fmseq, init: fmseq, targets: fmseq/{SETTING}, reflow: true}}
  third: {{extends: second, init: second, reflow: false}}
"""


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    work = InProcess(folder, changed(reversal_config(folder), STAGES) | {"runtime": {"validations": 0}})
    work.model("third")
    return work.plan


@pytest.mark.slow
def test_the_workflow_has_a_job_for_each_stage_and_each_point_of_a_grid(tmp_path):
    config = changed(changed(reversal_config(tmp_path), STAGES), "systems: {third: {tune: {train: {seed: [1, 2]}}}}")
    planned = jobs(snakemake(tmp_path, config, "-n", tmp_path / "results/reverse/models/third/config.json"))
    assert [planned[rule] for rule in ("train", "distil")] == [5, 3]  # The fifth picks the best.


def test_a_student_learns_the_teachers_outputs_for_the_decoded_rows(staged):
    folder = Train(staged, "reverse", "second").training_set.folder
    store, tokenizer = TokenStore(folder), Tokenizer.load(folder)
    rows = selected(Decode(staged, "reverse", "fmseq", "train", SETTING))
    learned = [[tokenizer.decode(side(row).tolist()) for side in (store.source, store.target)] for row in range(40)]
    assert (len(store), learned) == (40, [[row["src"], row["output"]] for row in rows])
    assert any(row["output"] not in row["references"] for row in rows)


def test_reflow_gets_the_noise_that_the_teacher_drew(staged, monkeypatch):
    drawn, generate = {}, FMSeq.generate

    def watched(self, sources, settings, noise):
        drawn.update(zip(sources.texts, noise.normal("state", 3).tolist(), strict=True))
        return generate(self, sources, settings, noise)

    monkeypatch.setattr(FMSeq, "generate", watched)
    sources = [row["src"] for row in read_rows(Prepare(staged, "reverse").folder / "train.jsonl")[:40]]
    fmseq.load(model_job(staged, "reverse", "fmseq").folder).generate(sources, seed=7, steps=1)
    rows = np.array([31, 0, 5])
    reflowed, plain = (
        Batch.of(TokenStore(Train(staged, "reverse", s).training_set.folder), rows, CPU) for s in ("second", "third")
    )
    start = Context(0, 0.0, None, start_keys=reflowed.noise_keys).start
    assert start.normal("state", 3).tolist() == [drawn[sources[row]] for row in rows]
    assert plain.noise_keys is None


def test_training_minutes_count_each_earlier_stage_once(staged):
    configs = [config_of(model_job(staged, "reverse", name).folder) for name in ("fmseq", "second", "third")]
    own = np.cumsum([config["own_minutes"] for config in configs])
    decoding = Decode.of_row(staged, DecodeId("reverse", "fmseq", "train", SETTING)).read().seconds / 60
    assert [config["train_minutes"] for config in configs] == pytest.approx(own + np.array([0, decoding, decoding]))


def test_a_folder_gives_weights_tokenizer_and_sizes(staged, tmp_path):
    start = model_job(staged, "reverse", "second").folder
    barely = {"steps": 1, "learning_rate": 1e-9}
    config = reversal_config(tmp_path, size="small", tokenizer={"size": 16}, train=barely, model={"dropout": 0.2})
    folder = trained(config, {"tasks": {"reverse": {"overrides": {"fmseq": {"init": str(start)}}}}})
    before, after = Model.load(start), Model.load(folder)
    assert (after.config.model["width"], after.config.model["dropout"]) == (32, 0.2)
    assert (folder / "tokenizer.json").read_text() == (start / "tokenizer.json").read_text()
    torch.testing.assert_close(list(after.method.parameters()), list(before.method.parameters()))
    assert after.config.train_minutes == pytest.approx(before.config.train_minutes + after.config.own_minutes)


def test_a_folder_is_fitted_to_the_new_data_and_what_it_cannot_write_is_said(tmp_path, caplog):
    config = reversal_config(tmp_path, train={"steps": 1, "learning_rate": 1e-9}) | {"runtime": {"validations": 0}}
    start = trained(config, system="fmseq-fast")
    write_rows(tmp_path / "train.jsonl", [{"src": "1 2 3", "trg": "new " + "4 5 " * size} for size in (8, 8, 8, 15)])
    again = {"results": str(tmp_path / "again"), "systems": {"fmseq-fast": {"init": str(start)}}}
    before, after = (Model.load(each).method for each in (start, trained(config, again, system="fmseq-fast")))
    assert after.positions(np.array([3])) - 3 >= 17 > before.positions(np.array([3]))
    torch.testing.assert_close(after.head.bias, before.head.bias)
    assert "1 of 4 training pairs are longer than 24 tokens, and are left out" in caplog.text
    assert "3 training tokens are not in the vocabulary" in caplog.text


def test_a_later_stage_inherits_no_grid_of_shapes(tmp_path, cli):
    grids = (
        "{tasks: {g2p: {tune: {model: {layers: [1, 2]}}}}, systems: {fmseq-reflow: {tune: {model: {dropout: [0]}}}}}"
    )
    assert cli("check", "--configfile", write_config(tmp_path, yaml.safe_load(grids)))[0] == 0
    assert list(plan_of(yaml.safe_load(grids)).recipe("g2p", "fmseq-reflow").trials) == ["fmseq-reflow.dropout-0"]


def test_a_plain_train_says_what_is_missing(tmp_path, cli):
    path = write_config(tmp_path, changed(reversal_config(tmp_path), STAGES))
    status, _, messages = cli("train", "reverse", "second", "--configfile", path)
    assert status == 1
    assert "models/fmseq/config.json, which is missing or out of date; `snakemake " in messages


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("fmseq: {train: {seed: 1}}", "fmseq second third"),
        ("fmseq: {decodes: {single: {precision: fp32}}}", "second third"),
        ("second: {reflow: false}", "second third"),
        ("third: {init: fmseq}", "third"),
        ("fmseq: {decodes: {mbr: {candidates: 3}}}", ""),
    ],
)
def test_a_change_reaches_the_later_stages_alone(change, expected):
    before, after = (plan_of(changed(yaml.safe_load(STAGES), f"systems: {{{text}}}")) for text in ("", change))
    names = ["fmseq", "second", "third"]
    assert [
        name for name in names if model_job(before, "g2p", name).hash != model_job(after, "g2p", name).hash
    ] == expected.split()


def test_each_seed_has_its_own_lineage_and_the_pilot_counts_it():
    narrowed = "{tasks: {g2p: {seeds: 2, systems: [third]}}, tables: {main: [third/single+steps~1]}}"
    plan = plan_of(changed(yaml.safe_load(STAGES), narrowed))
    assert plan.lineage("g2p", "third.seed1") == ["fmseq.seed1", "second.seed1", "third.seed1"]
    assert len(Costs(plan, "demo").needs()) == 6
    assert DecodeId("g2p", "fmseq.seed1", "train", SETTING) in targets.target_decodes(plan, "demo")


@pytest.mark.parametrize(
    ("systems", "message"),
    [
        ("a: {extends: fmseq, init: a}", "go round in a circle: a needs a"),
        ("a: {extends: fmseq, init: b}, b: {extends: fmseq, targets: a/single}", "go round in a circle"),
        ("a: {extends: fmseq, reflow: true}", "reflow: needs `targets`"),
        ("a: {extends: fmseq, targets: fmseq/mbr, reflow: true}", "fmseq/mbr has 10 candidates"),
        ("a: {extends: fmseq, targets: fmseq}", "expected a system and one of its decodes"),
        ("a: {extends: fmseq, targets: fmsq/mbr}", "targets: no system 'fmsq'"),
        ("a: {extends: fmseq, targets: fmseq/beam}", "no decode 'beam'"),
        ("a: {extends: fmseq, targets: fmseq/mbr+stpes~2}", "stpes: unknown key"),
        ("a: {extends: fmseq, init: fmsq}", "fmsq is neither a system nor a model folder"),
        ("a: {extends: fmseq, init: copy}", "copy has no weights"),
        ("a: {extends: fmseq, init: results/g2p/models/fmseq}", "name the system, not its folder"),
        ("a: {extends: fmseq, init: fmseq, model: {layers: 1}}", "init: fmseq is another network"),
    ],
)
def test_a_bad_stage_is_refused_before_any_job(tmp_path, cli, systems, message):
    (tmp_path / "bad.yaml").write_text(f"systems: {{{systems}}}")
    status, _, messages = cli("check", "--configfile", tmp_path / "bad.yaml")
    assert (status, messages.count("\n")) == (1, 1)
    assert message in messages
