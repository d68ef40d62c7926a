"""A user's folder as the release 2832bcf left it.

It has every kind of model under `stored`, an unfinished run of the system `stopped`, and two folders of `fmseq.train`.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import fmseq
from fmseq.core.files import checksum
from fmseq.experiment.graph import Decode, model_job
from fmseq.experiment.loading import read_config
from fmseq.experiment.plan import Plan
from fmseq.experiment.tables import table_rows
from fmseq.upgrade.due import upgrade
from helpers import changed, jobs, read_rows, read_table, snakemake

TABLE = Path("stored/mine/main.csv")


@pytest.fixture
def expected(workdir):
    with tarfile.open(Path(__file__).with_name("2832bcf.tar.xz")) as archive:
        archive.extractall(workdir, filter="data")
    return json.loads((workdir / "expected.json").read_text())


def upgraded(change="{}"):
    plan = Plan(changed(read_config([Path("config.yaml")]), change))
    upgrade(plan)
    return plan


def stale_models(plan):
    systems = sorted(path.name for path in Path("stored/mine/models").iterdir())
    return [system for system in systems if not model_job(plan, "mine", system).is_done()]


@pytest.mark.slow
def test_the_results_need_no_training_and_no_decoding(expected, workdir):
    before = read_table(TABLE)
    assert set(jobs(snakemake(workdir, None, TABLE))) == {"score", "probe", "tabulate"}
    new_or_timed = dict.fromkeys(["broken_rate", "truncated_sources", "latency_ms", "timed_on"])
    assert [row | new_or_timed for row in read_table(TABLE)] == [row | new_or_timed for row in before]


def test_the_models_write_the_same_text(expected):
    assert stale_models(upgraded()) == []
    for folder, outputs in expected["outputs"].items():
        # That release ended an output at the length of the longest target, which these untrained models always reach.
        limit = {"max_new_tokens": 9} if "nat" in folder or "transformer" in folder else {}
        assert fmseq.load(folder).generate(expected["sources"], precision="fp32", **limit) == outputs, folder


def test_a_model_that_ignored_the_user_or_scaled_its_rate_is_marked(expected, cli):
    printed = cli("status", "--configfile", "config.yaml")[1]
    lines = {line.split()[0]: line for line in printed.splitlines() if line}
    assert "done, by an earlier recipe (train.batch_size was 128, and is 8; " in lines["fmseq-fast"]
    assert "done, by an earlier recipe (" in lines["further"]
    further = model_job(upgraded(), "mine", "further")
    assert further.run.changed_values(further.new_run())["train.learning_rate"] == (0.001, 0.03)
    assert "done, by other code" in lines["nat"]


def test_an_unfinished_run_resumes_with_the_settings_that_it_had(expected, cli):
    status, _, messages = cli("train", "mine", "stopped", "--configfile", "config.yaml")
    assert (status, "resuming after step 20" in messages) == (0, True)
    losses = [row["loss"] for row in read_rows(Path("stored/mine/models/stopped/metrics.jsonl")) if "loss" in row]
    assert losses == pytest.approx(expected["losses"], rel=1e-3)


def test_the_models_need_neither_their_runs_nor_their_tokens(expected):
    for folder in ("runs", "tokens"):
        shutil.rmtree(f"stored/mine/{folder}")
    assert stale_models(upgraded()) == []


@pytest.mark.parametrize(
    ("change", "models", "decodes"),
    [
        ("tasks: {mine: {overrides: {nat: {train: {steps: 4}}}}}", ["nat"], ["nat"]),
        ("systems: {nat: {decodes: {argmax: {temperature: 2}}}}", [], ["nat"]),
    ],
)
def test_what_the_user_has_changed_since_is_stale(expected, change, models, decodes):
    plan = upgraded(change)
    rows = [row for row in table_rows(plan, "mine", "main") if not Decode.of_row(plan, row).is_current()]
    assert (stale_models(plan), [row.system for row in rows]) == (models, decodes)


def test_a_value_that_the_user_has_since_removed_is_not_taken_for_a_built_in_one(expected):
    config = read_config([Path("config.yaml")])
    del config["tasks"]["mine"]["model"]["layers"]
    upgrade(plan := Plan(config))
    assert "fmseq-fast" in stale_models(plan)


def test_models_of_pairs_that_are_read_otherwise_today_are_stale(expected):
    """The stored record vouches for the file, as it did for one that an earlier reader misread."""
    pairs, record = Path("pairs.csv"), Path("stored/mine/data/data.json")
    text, (first, *_) = pairs.read_text(), read_rows(record.with_name("train.jsonl"))
    pairs.write_text(text.replace(f"\n{first['src']},{first['trg']}\n", f"\n{first['src']},0\n"))
    checksums = {"all": checksum(pairs)}
    record.write_text(json.dumps(json.loads(record.read_text()) | {"checksums": checksums}))
    assert "fmseq-fast" in stale_models(upgraded())
    assert read_rows(record.with_name("train.jsonl"))[0]["trg"] == "0"

    pairs.write_text(text)
    assert stale_models(upgraded()) == []


def test_the_same_call_opens_its_model_and_resumes_its_checkpoint(expected, caplog):
    caplog.set_level("INFO", "fmseq")
    for folder in ("called", "interrupted"):
        model = fmseq.train("pairs.csv", folder, **expected["options"])
        assert model.model.config.updates == 40
        assert model.model.config.train["learning_rate"] == 0.01  # That release's, also after resuming.
    assert (caplog.text.count("parameters"), caplog.text.count("resuming after step 20")) == (1, 1)


def test_a_checkpoint_that_was_imported_with_the_wrong_embeddings_is_refused(expected):
    path = Path("called/config.json")
    config = json.loads(path.read_text()) | {"imported": "ema.pt"}
    path.write_text(json.dumps(config))
    fmseq.load("called")
    del config["checksums"]  # 9b3f961 wrote none.
    path.write_text(json.dumps(config))
    with pytest.raises(fmseq.UserError, match=r"Run `fmseq import-checkpoint` on ema\.pt again"):
        fmseq.load("called")
