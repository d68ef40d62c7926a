"""`fmseq cost`, and a task that is added at the paper's size."""

import json
import re

import pytest
import yaml
from torch.utils.flop_counter import FlopCounterMode

from fmseq.core.hardware import Hardware
from fmseq.data.batches import epoch_batches
from fmseq.experiment import targets
from fmseq.experiment.graph import Costs, Train
from fmseq.reporting.costs import PriceList
from fmseq.stages import runner
from fmseq.stages.shared.networks import engine_to_time
from fmseq.training.process_group import ProcessGroup
from helpers import ROOT, plan_of, write_config, write_rows


@pytest.fixture
def cost(workdir, cli, monkeypatch):
    monkeypatch.delenv("FMSEQ_DATA_MIRROR", raising=False)

    def run(target, config=(), *flags):
        status, printed, messages = cli(
            "cost", target, "--json", *flags, "--configfile", write_config(workdir, dict(config))
        )
        assert status == 0, messages
        return json.loads(printed)

    return run


def counted_by_torch(job, batches, batch_size):
    """The operations for one pair in real updates, padding included."""
    runner.build(job.tokens)
    _, engine = engine_to_time(job, ProcessGroup(), Hardware.detect("fp32"))
    drawn = list(epoch_batches(engine.positions, batch_size, seed=0, epoch=0))[:batches]
    engine._optimizer.step = lambda *_, **__: None  # Muon multiplies matrices too, whatever the batch.
    with FlopCounterMode(display=False) as counter:
        for step, rows in enumerate(drawn):
            engine.update(rows, step)
    return counter.get_total_flops() / sum(map(len, drawn))


@pytest.fixture(scope="module")
def laptop(tmp_path_factory):
    with_heads = {"tasks": {"g2p": {"main": ["transformer/verified"]}}}
    plan = plan_of({"results": str(tmp_path_factory.mktemp("costs"))}, with_heads)
    return plan, {(cost.task, cost.system): cost for cost in PriceList(plan, "laptop").costs}


@pytest.mark.parametrize(
    "system", ["fmseq", "fmseq-fast", "diffuseq", "flowseq-hu", "transformer", "transformer.heads", "levenshtein"]
)
@pytest.mark.slow
def test_the_operation_counts_are_torchs(laptop, system):
    plan, costs = laptop
    assert costs["g2p", system].flops_per_pair == pytest.approx(
        counted_by_torch(Train(plan, "g2p", system), 8, 16), rel=0.2
    )


def test_the_paper_is_priced_with_no_corpus_and_nothing_is_written(cost, workdir):
    prices = cost("all")
    rows = {(row["task"], row["system"]): row for row in prices["rows"]}
    assert set(rows) == set(targets.trained_systems(plan_of(), "all"))
    assert {(row["device"], row["source"]) for row in rows.values()} == {("gpu", "operation counts")}
    fmseq = rows["qqp", "fmseq"]
    assert fmseq["train_hours"] == pytest.approx(50_000 * 1024 * fmseq["flops_per_pair"] / 125e12 / 3600)
    assert cost("all", {}, "--tflops", 250)["gpu_hours"] == pytest.approx(prices["gpu_hours"] / 2)
    assert [path.name for path in workdir.iterdir()] == ["config.yaml"]


def test_a_part_of_the_paper_costs_what_its_systems_do(cost):
    whole = {(row["task"], row["system"]): row["train_hours"] for row in cost("all")["rows"]}

    def trained(*arguments):
        return {(row["task"], row["system"]): row["train_hours"] for row in cost(*arguments)["rows"]}

    assert trained("qqp") == {pair: hours for pair, hours in whole.items() if pair[0] == "qqp"}
    assert len(trained("results/qqp/ablation.csv")) == 4
    without = yaml.safe_load((ROOT / "config/without-diffuseq.yaml").read_text())
    assert trained("all", without) == {pair: hours for pair, hours in whole.items() if pair[1] != "diffuseq"}
    imported = {"systems": {"fmseq": {"folder": "imported"}}, "only": {"systems": ["fmseq"]}}
    assert trained("results/qqp/main.csv", imported) == {("qqp", "fmseq"): 0}


def test_every_task_is_a_target_with_a_price(cost):
    assert all(cost(task)["rows"] for task in plan_of().config.tasks)


def test_a_task_at_the_papers_size_joins_it_with_steps_that_follow_its_data(cost, workdir):
    steps = []
    config = {"tasks": {"mine": {"data": {"train": "a.jsonl", "valid": "b.jsonl", "test": "b.jsonl"}, "size": "paper"}}}
    write_rows(workdir / "b.jsonl", [{"src": "a", "trg": "b"}])
    for pairs in (100, 800):
        write_rows(workdir / "a.jsonl", [{"src": f"number {number}", "trg": "b"} for number in range(pairs)])
        steps += [
            row["steps"] for row in cost("all", config)["rows"] if (row["task"], row["system"]) == ("mine", "fmseq")
        ]
    assert steps == [4200, 8400]
    assert ("mine", "fmseq") in [(job.task, job.system) for job in Costs(plan_of(config), "all").needs()]


@pytest.mark.parametrize("task", ["qqp", "quasar-t", "wiki-auto", "dialogue"])
def test_those_steps_are_near_the_published_ones_on_the_papers_corpora(task):
    plan = plan_of({"tasks": {"mine": {"data": {"corpus": plan_of().task(task).data.corpus}, "size": "paper"}}})
    (steps,) = (cost.steps for cost in PriceList(plan, "mine").costs if cost.system == "fmseq")
    assert steps == pytest.approx(plan.recipe(task, "fmseq").train.steps, rel=0.12)


def test_at_the_papers_size_the_baselines_that_overfit_keep_their_best_weights():
    keeps = {
        system: plan_of().recipe("qqp", system).train.keep for system in ("transformer", "levenshtein", "gpt2", "fmseq")
    }
    assert keeps == {"transformer": "best", "levenshtein": "best", "gpt2": "best", "fmseq": "last"}


def test_the_menu_has_todays_prices(cost):
    rows = re.findall(
        r"^\|.*\| `(\S+)(?: --configfile (\S+))?` \| (\d+) \| (\d+) \|$", (ROOT / "docs/cluster.md").read_text(), re.M
    )
    assert len(rows) == 4
    for target, file, *printed in rows:
        prices = cost(target, yaml.safe_load((ROOT / file).read_text()) if file else {})
        assert printed == [f"{prices[key]:.0f}" for key in ("gpu_hours", "disk_gb")], target


def test_the_demos_price_has_only_what_the_demo_trains(cli):
    rows = json.loads(cli("cost", "demo", "--json")[1])["rows"]
    assert {row["system"] for row in rows} == {"fmseq", "fmseq-fast"}
