"""The non-autoregressive family learns to reverse digits. `test_methods.py` has the other methods."""

import pytest

import fmseq
from helpers import read_rows, reversal_config, trained


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "steps", "model"),
    [
        pytest.param("nat", 500, {}, marks=pytest.mark.learning),
        ("cmlm", 300, {}),
        pytest.param("refinement", 500, {"train_passes": 2}, marks=pytest.mark.learning),
        pytest.param("lanmt", 250, {"posterior_layers": 1}, marks=pytest.mark.learning),
        pytest.param("latent-transformer", 700, {}, marks=pytest.mark.learning),
        pytest.param("latent-transformer", 900, {"bottleneck": "hashing"}, marks=pytest.mark.learning),
        pytest.param("flowseq-ma", 300, {}, marks=pytest.mark.learning),
        pytest.param("gaussian", 300, {}, marks=pytest.mark.learning),
        ("ctc", 250, {"split": 2}),
        pytest.param("nat-reg", 300, {}, marks=pytest.mark.learning),
        pytest.param("mdlm", 400, {}, marks=pytest.mark.learning),
    ],
)
def test_learns_to_reverse_digits(tmp_path, system, steps, model):
    train = {"steps": steps, "precision": "fp32", "clip": 1, "ema": 0.9}
    train |= {"optimizer": "muon", "learning_rate": 0.01, "betas": [0.9, 0.98]}
    config = reversal_config(tmp_path, rows=6000, model={"norm": "pre", "feed_forward": 64} | model, train=train)
    model = fmseq.load(trained(config, {"runtime": {"validations": 1}}, system=system))
    rows = read_rows(tmp_path / "test.jsonl")
    # NAT's fertilities often add up to one token too many. The bounds below are for outputs of at most six digits.
    outputs = model.generate([row["src"] for row in rows], **{"max_new_tokens": 6} if system == "nat" else {})
    wrong = [row["src"].split() for output, row in zip(outputs, rows, strict=True) if output != row["trg"]]
    if system == "nat":
        # Of two equal digits the aligner often gives one both links, and such fertilities are hard to predict.
        assert len(wrong) <= 0.25 * len(rows)
        wrong = [digits for digits in wrong if len(set(digits)) == len(digits)]
    assert len(wrong) <= (0.02 if system == "nat" else 0.1) * len(rows)
