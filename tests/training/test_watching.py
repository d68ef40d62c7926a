from statistics import fmean

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fmseq
from fmseq.data.batches import Batch, Tokens
from fmseq.methods.common.base import Context
from fmseq.nn.noise import Noise
from fmseq.training.engine import Engine
from helpers import CPU, read_rows, reversal_config, trained


def test_the_events_hold_the_log_once_although_the_run_was_interrupted(tmp_path, monkeypatch):
    config = reversal_config(tmp_path, train={"steps": 16, "precision": "fp32", "keep": "last"})
    config["runtime"], update, norms = {"validations": 2}, Engine.update, {}

    def crash_once(engine, rows, step, *others):
        losses, is_new = update(engine, rows, step, *others), step + 1 not in norms
        norms[step + 1] = float(torch.cat([each.grad.flatten() for each in engine.method.parameters()]).norm())
        if step == 11 and is_new:
            raise MemoryError
        return losses

    monkeypatch.setattr(Engine, "update", crash_once)
    with pytest.raises(MemoryError):
        trained(config, system="transformer")
    log = read_rows((folder := trained(config, system="transformer")) / "metrics.jsonl")
    (run,) = tmp_path.glob("results/reverse/runs/transformer/*/tensorboard")
    events = EventAccumulator(str(run)).Reload()
    for tag in ["train/smoothed_loss", "train/learning_rate", "train/gradient_norm", "valid/loss", "valid/chrf"]:
        key = tag.removeprefix("train/").replace("/", "_")
        expected = [(line["step"], pytest.approx(line[key], rel=1e-5)) for line in log if key in line]
        assert [(each.step, each.value) for each in events.Scalars(tag)] == expected != []
    lines, rows = [line for line in log if "loss" in line], read_rows(tmp_path / "valid.jsonl")
    assert {line["step"]: line["gradient_norm"] for line in lines} == pytest.approx(norms, rel=1e-4)
    assert lines[-1]["smoothed_loss"] == pytest.approx(fmean(line["loss"] for line in lines[-10:]))
    assert rows[0]["src"].encode() in events.Tensors("valid/samples/text_summary")[-1].tensor_proto.string_val[0]

    model, places = fmseq.load(folder).model, np.arange(len(rows))
    sides = (Tokens.of(model.tokenizer.encode([row[side] for row in rows]), CPU) for side in ("src", "trg"))
    loss = model.method.loss(Batch(places, *sides), Context(0, 1, Noise.for_training(0, 0, places, CPU)))
    assert log[-1]["valid_loss"] == pytest.approx(sum(loss.values()).mean().item(), rel=1e-4)


def test_epochs_count_whole_batches_of_the_training_set(tmp_path):
    config = reversal_config(tmp_path, rows=100, train={"epochs": 2, "batch_size": 32})
    assert fmseq.load(trained(config, {"runtime": {"validations": 0}})).model.config.updates == 6
    pairs, options = [(str(x), str(x)) for x in range(20)], {"runtime": {"validations": 0}}
    model = fmseq.train(pairs, tmp_path / "model", pairs[:2], train={"epochs": 1.5, "batch_size": 10}, **options)
    assert model.model.config.updates == 3
    assert list((tmp_path / "model/tensorboard").glob("events.*"))
