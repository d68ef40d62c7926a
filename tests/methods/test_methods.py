"""What every method with a network must do."""

import pytest
import torch

import fmseq
from fmseq.methods.settings import BUILT_IN
from helpers import batch_of, context_of, generated, read_rows, reversal_config, small_method, trained

METHODS = [name for name in BUILT_IN if name != "copy"]
PAIRS = [([7, 8, 9], [10, 11]), ([12] * 9, [13, 14, 15, 16, 17, 18, 19]), ([], [20]), ([21], [])]


@pytest.mark.parametrize("name", METHODS)
def test_a_rows_loss_does_not_depend_on_its_batch(name):
    method = small_method(name)
    together = method.loss(batch_of(PAIRS), context_of(range(len(PAIRS)), 0.9))
    for row, pair in enumerate(PAIRS):
        alone = method.loss(batch_of([pair]), context_of([row], 0.9))
        torch.testing.assert_close(alone, {term: values[row : row + 1] for term, values in together.items()})


@pytest.mark.parametrize("name", METHODS)
def test_every_pass_reaches_every_weight_as_zero_2_needs(name):
    method = small_method(name)
    for pair in [*PAIRS, ([7] * 99, [8] * 99)]:
        method.zero_grad()
        sum(method.loss(batch_of([pair]), context_of([0])).values()).sum().backward()
        assert all(each.grad is not None and each.grad.isfinite().all() for each in method.parameters())


@pytest.mark.parametrize("name", METHODS)
def test_a_rows_output_does_not_depend_on_its_batch(name):
    method = small_method(name)

    def generate(pairs):
        return [(each.output, each.passes) for each in generated(method, [source for source, _ in pairs], candidates=2)]

    assert generate(PAIRS) == [each for pair in PAIRS for each in generate([pair])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "train", "decode"),
    [
        ("fmseq-fast", {"steps": 400}, {}),
        pytest.param("diffuseq", {"steps": 1500}, {}, marks=pytest.mark.learning),
        pytest.param("flowseq-hu", {"steps": 1500}, {"steps": 1}, marks=pytest.mark.learning),
        ("transformer", {"steps": 600}, {}),
        pytest.param("gpt2", {"steps": 900}, {}, marks=pytest.mark.learning),
        pytest.param("levenshtein", {"steps": 900}, {}, marks=pytest.mark.learning),
    ],
)
def test_learns_to_reverse_digits(tmp_path, name, train, decode):
    train = train | {"precision": "fp32", "clip": 1, "betas": [0.9, 0.98]}
    config = reversal_config(tmp_path, rows=6000, model={"width": 48, "norm": "pre", "feed_forward": 96}, train=train)
    model = fmseq.load(trained(config, {"runtime": {"validations": 1}}, system=name))
    rows = read_rows(tmp_path / "test.jsonl")
    outputs = model.generate([row["src"] for row in rows], **decode)
    assert sum(output == row["trg"] for output, row in zip(outputs, rows, strict=True)) >= 0.95 * len(rows)
