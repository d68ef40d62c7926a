"""Whatever a user writes, wherever they write it, is what the job runs with."""

import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fmseq.core.errors import UserError
from fmseq.core.settings import flatten, merge
from fmseq.experiment import targets
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import Decode, model_job
from fmseq.experiment.plan import Plan
from fmseq.experiment.tables import table_rows
from helpers import ROOT, plan_of

MINE = {"tasks": {"mine": {"data": "pairs.csv"}}}
# Each list has the built-in values of several layers, which once were taken for built-in wherever they stood.
VALUES = {
    "train.steps": [100, 1000, 1200, 2400, 3000, 5999, 6000, 50_000],
    "train.batch_size": [7, 64, 128, 1024],
    "train.learning_rate": [1e-4, 1e-3, 4e-3, 0.01, 0.5],
    "train.optimizer": ["adamw", "muon"],
    "train.ema": [0.5, 0.98, 0.995, 0.9999],
    "train.keep": ["best", "last"],
    "train.seed": [0, 1],
    "model.width": [48, 96, 192, 768],
    "model.layers": [1, 2, 3, 12],
    "model.dropout": [0, 0.1, 0.3],
    "model.norm": ["pre", "post"],
    "model.max_length": [40, 128, 200],
    "tokenizer.size": [100, 4000, 8000],
}
PARENTS = {"fmseq": None, "fmseq-fast": None, "fmseq-velocity": "fmseq", "transformer": None, "ctc-distilled": "ctc"}


def places(task, system):
    """From the earliest layer to the latest."""
    size = "paper" if task == "qqp" else "small"
    names = [name for name in (PARENTS[system], system) if name]
    systems = [f"systems.{name}{suffix}" for name in names for suffix in ("", f".sizes.{size}")]
    overrides = [f"tasks.{task}.overrides.{name}{suffix}" for name in names for suffix in ("", f".sizes.{size}")]
    return [f"sizes.{size}", *systems, f"tasks.{task}.sizes.{size}", f"tasks.{task}", *overrides]


def nested(key, value):
    first, _, rest = key.partition(".")
    return {first: nested(rest, value) if rest else value}


@st.composite
def writings(draw):
    """A task, a system, and values in some of its layers, earliest first. Some come by way of a preset."""
    task, system = draw(st.sampled_from(["g2p", "tatoeba", "qqp", "mine"])), draw(st.sampled_from(list(PARENTS)))
    key = draw(st.sampled_from(list(VALUES)))
    every_place = places(task, system)
    chosen = sorted(draw(st.sets(st.sampled_from(every_place), min_size=1, max_size=3)), key=every_place.index)
    config = {}
    for number, place in enumerate(chosen):
        value = draw(st.sampled_from(VALUES[key]))
        if place.startswith("sizes") and draw(st.booleans()):
            config = merge(config, nested(f"presets.p{number}.{key}", value), nested(f"{place}.preset", f"p{number}"))
        else:
            config = merge(config, nested(f"{place}.{key}", value))
    return task, system, key, value, config


def job_of(task, system, *configs):
    return model_job(Plan(merge(MINE, *configs)), task, system)


@settings(max_examples=120)
@given(writings())
def test_the_users_latest_value_is_in_force_and_the_hash_changes_exactly_when_a_value_does(writing):
    task, system, key, value, config = writing
    before, after = job_of(task, system), job_of(task, system, config)
    assert flatten(after.spec.model_dump())[key] == value
    assert key not in after.spec.auto
    assert key != "train.steps" or not (after.spec.cost_of or after.spec.train.minutes)

    was_in_force = flatten(before.spec.model_dump())[key] == value and key not in before.spec.auto
    was_in_force &= not (key == "train.steps" and (before.spec.cost_of or before.spec.train.minutes))
    if not was_in_force:
        assert after.hash != before.hash
    elif not (after.spec.cost_of or after.spec.targets):  # The value may be new to the system that it rests on.
        assert after.hash == before.hash


@pytest.mark.parametrize("steps", [5999, 6000, 6001])
def test_a_users_steps_are_not_scaled(steps):
    assert job_of("g2p", "fmseq").spec.train.steps == 3000
    assert job_of("g2p", "fmseq", nested("sizes.small.train.steps", steps)).spec.train.steps == steps


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("systems: {fmseq-fast: {train: {steps: 100}}}", True),
        ("runtime: {validations: 3}", True),
        ("runtime: {validation_rows: 7}", True),
        ("runtime: {validations: 10, checkpoint_minutes: 1, zero: 2, pass_positions: 9}", False),
        ("tasks: {mine: {model: {embedding: 8}, heads: {train: {steps: 5}}}}", False),
        ("tasks: {mine: {train: {learning_rate: '3e-2'}, model: {glancing: true}}}", False),
        ("tasks: {mine: {baselines: [ctc], decodes: {single: {grid: {steps: [3]}}}}}", False),
    ],
)
def test_only_what_can_change_the_weights_is_in_a_models_hash(text, changes):
    assert (job_of("mine", "fmseq-fast", yaml.safe_load(text)).hash != job_of("mine", "fmseq-fast").hash) == changes


@pytest.mark.parametrize(
    ("decode", "key", "value"),
    [("single", "time_difference", 0.3), ("mbr", "time_difference", 0.3), ("mbr", "steps", 7)],
)
def test_a_users_decode_setting_beats_a_built_in_grid_and_sweep(decode, key, value):
    plan = plan_of(nested(f"systems.fmseq.decodes.{decode}.{key}", value), {"tables": {"few": [f"fmseq/{decode}"]}})
    assert {Decode.of_row(plan, row).spec.settings[key] for row in table_rows(plan, "g2p", "few")} == {value}


@pytest.mark.parametrize(
    ("system", "tuner", "borrower", "key", "value"),
    [("fmseq-fast", "single", "mbr", "blank_penalty", 1), ("transformer", "verified", "relaxed", "draft", "source")],
)
def test_a_decode_that_takes_a_sweeps_choice_takes_the_users_value_in_its_place(system, tuner, borrower, key, value):
    plan = plan_of(nested(f"systems.{system}.decodes.{tuner}.{key}", value))
    assert Decode(plan, "g2p", system, "test", borrower).spec.settings[key] == value


def test_a_change_to_a_preset_reaches_all_that_name_it():
    plan = plan_of(nested("presets.narrow.sizes.small.model.width", 48), nested("presets.muon.train.clip", 2))
    for system in ("fmseq-fast", "transformer", "ctc"):
        assert (plan.recipe("g2p", system).model["width"], plan.recipe("g2p", system).train.clip) == (48, 2)


def test_a_table_shows_the_points_of_a_grid_that_it_names():
    systems = "systems: {ours: {extends: fmseq, tune: {model: {time_scale: [1, 2]}}}}"
    plan = plan_of(yaml.safe_load(systems), {"tables": {"sweep": ["ours.time_scale-2/single+steps~10"]}})
    assert table_rows(plan, "g2p", "sweep") == [DecodeId("g2p", "ours.time_scale-2", "test", "single+steps~10")]


@pytest.mark.parametrize("entry", [{"method": "faulty:Faulty"}, {"extends": "fmseq-fast"}])
@pytest.mark.parametrize("name", ["mdlm", "transformer"])
def test_a_users_system_with_a_built_in_name_is_trained_and_shown(name, entry):
    plan = plan_of(MINE, {"systems": {name: entry}})
    assert ("mine", name) in targets.trained_systems(plan, "mine")
    assert name in {row.system for row in table_rows(plan, "mine", "main")}
    assert plan.recipe("mine", name).method == entry.get("method", "fmseq-fast")


@pytest.mark.parametrize("data", ["pairs.csv", {"file": "pairs.csv"}, ["a.txt", "b.txt"]])
def test_a_users_task_with_a_built_in_name_is_their_own(data):
    plan = plan_of({"tasks": {name: {"data": data} for name in ("dialogue", "mine")}})
    assert plan.task("dialogue") == plan.task("mine")
    assert "dialogue" in targets.named_targets(plan)
    assert "dialogue" not in plan.config.targets["all"]


def test_files_in_place_of_a_whole_corpus_must_say_which_task_they_are():
    files = {"train": "a.csv", "test": "b.csv"}
    with pytest.raises(UserError, match=r"is a built-in task of size paper.*add `corpus: conversation`"):
        plan_of({"tasks": {"dialogue": {"data": files}}})
    assert plan_of({"tasks": {"dialogue": {"data": files | {"corpus": "conversation"}}}}).task("dialogue").benchmark


def test_explain_gives_each_value_and_its_place(tmp_path, cli):
    (tmp_path / "config.yaml").write_text("systems: {mine: {extends: fmseq-fast, model: {width: 192}}}")
    printed = cli("check", "--explain", "g2p", "mine", "--configfile", tmp_path / "config.yaml")[1]
    lines = {line.split()[0]: re.split(r"\s\s+", line.strip())[1:] for line in printed.splitlines()}
    assert lines["model.width"] == ["192", "systems.mine.model.width"]
    assert lines["model.heads"] == ["3", "presets.narrow.sizes.small.model.heads"]
    assert lines["model.max_length"] == ["40", "tasks.g2p.model.max_length"]
    assert lines["train.steps"] == ["1200", "systems.fmseq-fast.sizes.small.train.steps, times tasks.g2p.steps_share"]
    assert lines["train.seed"] == ["0", "the default"]


def test_no_config_file_has_an_alias_that_a_user_could_not_reach():
    for path in ROOT.glob("config/*.yaml"):
        assert not any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(path.read_text())), path
