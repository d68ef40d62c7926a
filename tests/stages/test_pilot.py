import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from fmseq import Method
from fmseq.benchmarks.pilot import largest_micro_batch
from fmseq.core.hardware import Hardware
from fmseq.data.batches import Batch, epoch_batches
from fmseq.data.grouping import micro_batches
from fmseq.data.store import TokenStore
from fmseq.experiment.graph import Pilot, Train
from fmseq.stages.shared.networks import hardware_for
from fmseq.training.engine import Engine
from fmseq.training.settings import TrainSettings
from helpers import CPU, changed, ensure_tokens, jobs, plan_of, read_table, reversal_config, snakemake, write_config
from simulated_device import simulated


@pytest.fixture
def config(tmp_path):
    only_reverse = "{targets: {all: {reverse: [main]}}, only: {tasks: [reverse]}}"
    return changed(
        changed(reversal_config(tmp_path, systems=["copy", "fmseq"]), only_reverse),
        "systems: {fmseq: {method: 'faulty:Faulty'}}",
    )


@pytest.mark.slow
def test_the_pilot_prices_all_from_what_it_measured_and_trains_nothing(tmp_path, config):
    printed = snakemake(tmp_path, config, "pilot")
    assert set(jobs(printed)) == {"prepare", "tokenize", "pilot_model", "pilot"}
    assert " CPU-" in printed
    assert "gpu" not in printed.lower().partition("train_hours")[2]
    assert not (tmp_path / "results/reverse/runs").exists()

    measured = json.loads((tmp_path / "results/pilot/reverse/fmseq.json").read_text())
    (row,) = read_table(tmp_path / "results/pilot/costs.csv")
    assert float(row["train_cpu_hours"]) == pytest.approx(60 * measured["seconds_per_step"] / 3600, rel=1e-4)
    assert float(row["peak_memory_gb"]) > 0.1
    # 30 rows in each split. Two tuning runs and a test run of 10 steps, then 10 candidates at 1 step and at 10.
    single, mbr = (measured["seconds_per_pass"][name] for name in ("single", "mbr"))
    seconds = 30 * (3 * 10 * single + (10 * 1 + 10 * 10) * mbr)
    assert float(row["decode_cpu_hours"]) == pytest.approx(seconds / 3600, rel=1e-4)


@pytest.mark.slow
def test_training_takes_the_pass_that_the_pilot_found_to_fit(tmp_path, config, cli, monkeypatch):
    monkeypatch.setenv("ROWS_THAT_FIT", "20")
    config["runtime"] = {"validation_rows": 2}
    arguments = "reverse", "fmseq", "--configfile", write_config(tmp_path, config)
    ensure_tokens(plan_of(config), "reverse", "fmseq")
    assert cli("_job", "Pilot", *arguments)[0] == 0
    # The shortest rows fill 13 positions, so 20 of them fill 260, and 256 would leave no headroom.
    assert hardware_for(Train(plan_of(config), "reverse", "fmseq")).pass_positions == 128
    status, _, messages = cli("train", *arguments)
    assert (status, "out of memory" in messages) == (0, False)

    # An earlier release's record may name a size that was never run.
    pilot = Pilot(plan_of(config), "reverse", "fmseq")
    record = json.loads(pilot.path.read_text())
    record["stamp"] = record.pop("hash")
    pilot.path.write_text(json.dumps(record | {"pass_positions": 65536}))
    assert hardware_for(Train(plan_of(config), "reverse", "fmseq")).pass_positions == 4096
    assert not pilot.is_current()


class Padded(Method):
    """No network, but the memory of one that holds `padded(batch)` positions and has room for `room`."""

    def __init__(self, room, padded):
        super().__init__(None, None)
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.room, self.padded, self.largest = room, padded, 0

    def loss(self, batch, context):
        if self.padded(batch) > self.room:
            raise torch.OutOfMemoryError
        self.largest = max(self.largest, self.padded(batch))
        return {"loss": self.weight.expand(len(batch.rows))}


def on_one_canvas(batch):
    return len(batch.rows) * int((batch.source.lengths + batch.target.lengths).max())


def side_by_side(batch):
    return batch.source.ids.numel() + batch.target.ids.numel()


def with_logits(batch):
    return 4 * batch.target.ids.numel()


def with_a_long_tail(random, count):
    return np.exp(random.normal(2.4, 0.3, (count, 1)) + random.normal(0, 0.17, (count, 2))).astype(int)


def with_opposite_sides(random, count):
    """A long source has a short target, and the longest row has the shortest."""
    sources = random.integers(1, 30, count)
    return np.array([[32, 1], *zip(sources, 30 - sources, strict=True)])


@pytest.mark.parametrize(
    ("lengths", "padded", "approved"),
    [
        (with_a_long_tail, on_one_canvas, 2048),
        (with_opposite_sides, side_by_side, 1024),
        (with_opposite_sides, with_logits, 512),
    ],
)
def test_the_pilot_approves_a_size_that_it_ran_and_that_holds_every_real_micro_batch(
    tmp_path, lengths, padded, approved
):
    ends = lengths(np.random.default_rng(0), 9000).cumsum()
    np.array([0, *ends], "<i8").tofile(tmp_path / "ends.bin")
    np.zeros(ends[-1], "<i4").tofile(tmp_path / "ids.bin")
    method, store = Padded(3900, padded), TokenStore(tmp_path)
    engine = Engine(method, store, TrainSettings(batch_size=512), Hardware(CPU, "fp32", 8192))
    limit = largest_micro_batch(engine, ranks=4, may_grow=False)
    assert method.largest >= limit == approved
    for rows in epoch_batches(engine.positions, 512, seed=0, epoch=1):
        for part in micro_batches(engine.positions[rows], limit, ranks=4):
            assert padded(Batch.of(store, rows[part[::4]], CPU)) <= method.room


@pytest.mark.parametrize(("rows_that_fit", "positions"), [(20, 128), (1000, 1024)])
@pytest.mark.slow
def test_on_a_gpu_the_pilot_raises_the_micro_batch_while_it_fits_and_helps(
    tmp_path, config, cli, monkeypatch, rows_that_fit, positions
):
    monkeypatch.setenv("ROWS_THAT_FIT", str(rows_that_fit))
    monkeypatch.setattr("fmseq.benchmarks.timing.seconds_per_update", lambda engine, count: 1.0)
    ensure_tokens(plan_of(config), "reverse", "fmseq")
    with simulated(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Hardware, "detect", lambda *each, detect=Hardware.detect: replace(detect(*each), pass_positions=64)
        )
        assert cli("_job", "Pilot", "reverse", "fmseq", "--configfile", write_config(tmp_path, config))[0] == 0
        # A whole batch of 32 rows takes 608 positions.
        assert hardware_for(Train(plan_of(config), "reverse", "fmseq")).pass_positions == positions


def test_a_training_asks_for_the_gpus_that_it_can_keep_busy():
    systems = ["fmseq-fast", "transformer", "gpt2", "fmseq", "diffuseq"]
    assert [plan_of().gpus("qqp", system) for system in systems] == [1, 1, 1, 2, 16]
    assert plan_of().gpus("g2p", "diffuseq") == 1
