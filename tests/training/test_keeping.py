"""Which weights and which decode become the model. The validation scores are made up."""

import pytest
import safetensors.torch
import torch

import fmseq
from fmseq.experiment.graph import model_job
from fmseq.inference.model_folder import read_config
from fmseq.training.validation import Validation
from helpers import changed, plan_of, read_rows, reversal_config, trained


@pytest.fixture
def script(monkeypatch):
    """The main metric at each validation, and then by a decode's steps. Records the weights that were validated."""

    def play(values, by_steps=()):
        seen, values = [], iter(values)

        def decode(self, generator, decode=None):
            if decode is None:
                seen.append({key: each.clone() for key, each in generator.model.method.state_dict().items()})
            steps = generator.decoding(decode or {}).steps
            value = next(values) if decode is None else dict(by_steps).get(steps, 0)
            return list(self.rows), {
                f"valid_{self.metric.name}": value,
                "valid_empty_rate": 0,
                "valid_passes": steps,
            }

        monkeypatch.setattr(Validation, "decode", decode)
        return seen

    return play


@pytest.mark.parametrize(
    ("task", "values", "kept"),
    [
        ({}, [10, 30, 20], 1),
        ({}, [30, 10, 20], 2),
        ({"metric": "wer"}, [30, 10, 20], 1),
        ({"benchmark": True}, [10, 30, 20], 2),
        ({"train": {"steps": 4, "keep": "last"}}, [10, 30, 20], 2),
    ],
)
def test_a_users_task_keeps_the_best_weights_and_a_benchmark_the_last(tmp_path, script, caplog, task, values, kept):
    seen = script(values)
    folder = trained(reversal_config(tmp_path, **{"train": {"steps": 4}} | task), {"runtime": {"validations": 2}})
    torch.testing.assert_close(safetensors.torch.load_file(folder / "model.safetensors"), seen[kept], rtol=0, atol=0)
    assert read_config(folder).kept_step == 2 * kept
    (run,) = tmp_path.glob("results/reverse/runs/fmseq/*")
    for name, number in {"last": 2, "best": 2 if values[0] == 30 and not task else 1}.items():
        model = fmseq.load(run / name).model
        torch.testing.assert_close(dict(model.method.state_dict()), seen[number], rtol=0, atol=0)
        assert (model.config.kept_step, (run / name).is_symlink()) == (2 * number, number == kept)
    assert [row["step"] for row in read_rows(folder / "metrics.jsonl") if "valid_passes" in row] == [0, 2, 4]
    assert ("training took the validation chrF from 30.000 to 20.000" in caplog.text) == (
        values == [30, 10, 20] and not task
    )


def test_a_call_keeps_the_last_weights_inside_its_folder(tmp_path, script):
    script([10, 30, 20])
    pairs = [("a", "b"), ("c", "d")]
    fmseq.train(pairs, tmp_path, pairs, train={"steps": 2}, model={"width": 8}, runtime={"validations": 2})
    assert [fmseq.load(folder).config.kept_step for folder in (tmp_path, tmp_path / "last")] == [1, 2]


@pytest.mark.parametrize(("learning_rate", "kept"), [(1, 0), (1e-6, 2)])
def test_further_training_is_kept_unless_it_clearly_harms_the_model(tmp_path, reverser, learning_rate, kept):
    train = {"steps": 2, "learning_rate": learning_rate, "ema": 0}
    config = reversal_config(tmp_path, train=train, overrides={"fmseq": {"init": str(reverser)}})
    further = read_config(trained(config | {"runtime": {"validations": 1}}))
    is_the_same = further.checksums["model.safetensors"] == read_config(reverser).checksums["model.safetensors"]
    assert (further.kept_step, is_the_same) == (kept, not kept)


@pytest.mark.parametrize(("by_steps", "steps"), [({1: 5, 4: 4}, 1), ({1: 5, 4: 5}, 1), ({1: 5, 4: 6}, 4)])
def test_the_default_decode_is_the_best_and_of_equals_the_fastest(tmp_path, script, by_steps, steps):
    script([0, 1], by_steps)
    folder = trained(
        reversal_config(tmp_path, train={"steps": 1}), {"runtime": {"validations": 1}}, system="fmseq-fast"
    )
    assert read_config(folder).decode["steps"] == steps


@pytest.mark.parametrize(
    ("system", "rates"),
    [
        ("{}", (0.03, 0.01)),
        ("{init: fmseq-fast}", (0.03, 0.01)),
        ("{init: fmseq-fast, train: {learning_rate: 0.02}}", (0.02, 0.01)),
        ("{init: fmseq-fast, preset: fine-tuning}", (0.001, 0.001)),
    ],
)
def test_fine_tuning_takes_the_rates_as_they_are_written(system, rates):
    config = {"tasks": {"mine": {"data": "pairs.csv"}}, "systems": {"next": {"extends": "fmseq-fast"}}}
    settings = model_job(plan_of(changed(config, f"systems: {{next: {system}}}")), "mine", "next").spec.train
    assert (settings.learning_rate, settings.muon_rate) == rates
