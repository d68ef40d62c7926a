"""What a user's task gets when the config names only its data."""

import pytest
import yaml

from fmseq.cli.selftest.tasks import new_model
from fmseq.experiment import targets
from fmseq.experiment.graph import model_job
from fmseq.experiment.loading import built_in
from fmseq.experiment.plan import Plan
from fmseq.experiment.tables import table_rows
from fmseq.stages import runner
from fmseq.training.settings import steps_for
from helpers import changed, ensure_tokens, plan_of, reversal_config, write_rows


def mine(keys=""):
    return plan_of(yaml.safe_load(f"tasks: {{mine: {{data: pairs.csv, {keys}}}}}"))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", "copy fmseq-fast"),
        ("baselines: [fmseq, transformer]", "copy fmseq fmseq-fast transformer"),
        ("systems: [copy, fmseq]", "copy fmseq"),
    ],
)
def test_the_systems_that_are_shown_are_all_that_is_trained(keys, expected):
    plan = mine(keys)
    assert sorted({row.system for row in table_rows(plan, "mine", "main")} - {"best"}) == expected.split()
    assert sorted(system for _, system in targets.trained_systems(plan, "mine")) == expected.split()[1:]


@pytest.mark.parametrize(
    ("keys", "budgets"),
    [
        ("", ["fmseq-fast", "fmseq-fast"]),
        ("overrides: {fmseq-fast: {train: {steps: 9}}}", ["fmseq-fast", "fmseq-fast"]),
        ("overrides: {fmseq-fast: {train: {minutes: 3}}}", [3, 3]),
        ("overrides: {fmseq: {train: {steps: 9}}}", [None, "fmseq"]),
        ("systems: [fmseq, transformer]", [None, "fmseq"]),
    ],
)
def test_baselines_cost_what_the_system_beside_them_does(keys, budgets):
    trains = [mine(keys).recipe("mine", system).train for system in ("fmseq", "transformer")]
    assert [train.cost_of or train.minutes for train in trains] == budgets


def test_steps_follow_the_data_unless_set(tmp_path):
    assert [steps_for(1000, pairs) for pairs in (200, 100_000, 2_000_000)] == [126, 1000, 7368]
    config = reversal_config(tmp_path, rows=100, size="small", systems=["fmseq"]) | {"runtime": {"validations": 0}}
    defaults = changed(built_in(), "sizes: {small: {train: {steps: 30}}}")
    for change, updates in [
        ("{}", 3),
        ("sizes: {small: {train: {steps: 5}}}", 5),
        ("tasks: {reverse: {train: {steps: 4}}}", 4),
    ]:
        job = model_job(Plan(changed(config, change), defaults), "reverse", "fmseq")
        assert runner.build(job).read().updates == updates


@pytest.mark.parametrize(
    ("words", "system", "model", "expected"),
    [
        (5, "fmseq", {}, 128),
        (150, "fmseq", {}, 512),
        (3000, "fmseq", {}, 1024),
        (3000, "gpt2", {}, 256),
        (150, "fmseq", {"max_length": 40}, 40),
    ],
)
def test_lengths_follow_the_data_unless_set(tmp_path, words, system, model, expected):
    rows = [{"src": f"{number} " * words, "trg": "x " * words} for number in range(20)]
    data = str(write_rows(tmp_path / "pairs.jsonl", rows))
    task = {"data": data, "size": "tiny", "tokenizer": {"kind": "words"}, "model": model}
    plan = plan_of({"results": str(tmp_path), "tasks": {"mine": task}})
    ensure_tokens(plan, "mine", system)
    assert new_model(plan, "mine", system)[0].config.model["max_length"] == expected
